"""Go on with a session in the chat. With no ID, choose one."""

from argparse import ArgumentParser, Namespace

from dsh_chat import command


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("session", nargs="?", metavar="ID", help="its unique start or end will do")
    parser.add_argument("--last", dest="latest", action="store_true", help="as --continue")
    command.add_arguments(parser)


def main(options: Namespace) -> int:
    is_a_task = options.latest or len((options.session or "").split()) > 1
    if options.session and is_a_task and options.task is None:
        options.session, options.task = None, options.session
    options.resume = options.session or options.resume
    options.picks_a_session = not (options.resume or options.latest)
    return command.main(options)
