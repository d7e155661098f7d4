"""What the servers on stdin and stdout share."""

from dsh_stdio_server._connection import MAX_MESSAGE_BYTES, Connection, serve
from dsh_stdio_server._methods import Method, as_json, invalid
from dsh_stdio_server._models import with_effort
from dsh_stdio_server._options import add_server_options, blueprint_for, start_agent, version
from dsh_stdio_server._prompts import user_message

__all__ = [
    "MAX_MESSAGE_BYTES",
    "Connection",
    "Method",
    "add_server_options",
    "as_json",
    "blueprint_for",
    "invalid",
    "serve",
    "start_agent",
    "user_message",
    "version",
    "with_effort",
]
