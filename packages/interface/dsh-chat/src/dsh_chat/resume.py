"""Go on with a session in the chat. With no ID, choose one."""

from argparse import ArgumentParser, Namespace

from dsh_chat import command


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("session", nargs="?", metavar="ID", help="its unique start or end will do")
    parser.add_argument("--last", dest="latest", action="store_true", help="as --continue")
    command.add_arguments(parser)


def main(options: Namespace) -> int:
    options.resume = options.session or options.resume
    options.picks_a_session = not (options.resume or options.latest)
    return command.main(options)
