"""The shell seam: run one script in a fresh shell."""

from dsh_shell._service import COMMAND_STARTED, CommandStarted, Running, Shell
from dsh_shell._values import (
    Command,
    Confinement,
    Denial,
    Finished,
    Output,
    Relay,
    Request,
    ShellConfig,
)

__all__ = [
    "COMMAND_STARTED",
    "Command",
    "CommandStarted",
    "Confinement",
    "Denial",
    "Finished",
    "Output",
    "Relay",
    "Request",
    "Running",
    "Shell",
    "ShellConfig",
]
