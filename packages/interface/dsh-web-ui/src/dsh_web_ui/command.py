"""Chat in the browser. The page is served on loopback, to whoever has the printed link."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from dsh_command import add_agent_options, run_until_signal


def add_arguments(parser: ArgumentParser) -> None:
    add_agent_options(parser)
    parser.add_argument("--port", type=_port, default=0, metavar="N", help="by default, a free one")
    parser.add_argument("--no-open", action="store_true", help="do not open a browser")


def main(options: Namespace) -> int:
    from dsh_web_ui._server import serve  # Slow to import, and --help has no need of it.

    return run_until_signal(lambda: serve(options))


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)
