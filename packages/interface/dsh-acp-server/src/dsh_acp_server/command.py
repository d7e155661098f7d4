"""Serve the Agent Client Protocol on stdin and stdout, for an editor."""

from argparse import ArgumentParser, Namespace

from dsh_stdio_server import add_server_options, serve


def add_arguments(parser: ArgumentParser) -> None:
    add_server_options(parser, profile="default")
    parser.add_argument("--model", metavar="PROVIDER/MODEL", help="override the profile's model")


def main(options: Namespace) -> int:
    from dsh_acp_server._server import AcpServer  # The protocol's schema is slow to import.

    return serve(lambda connection: AcpServer(connection, options).methods())
