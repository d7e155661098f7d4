"""Serve the SDK protocol on stdin and stdout."""

from argparse import ArgumentParser, Namespace

from dsh_sdk_server._server import SdkServer
from dsh_stdio_server import add_server_options, serve


def add_arguments(parser: ArgumentParser) -> None:
    add_server_options(parser, profile="sdk")


def main(options: Namespace) -> int:
    return serve(lambda connection: SdkServer(connection, options).methods())
