"""The earlier name of `dsh_process_tree`."""

from dsh_process_tree import (
    Collect,
    Excerpt,
    Exit,
    Foreground,
    Process,
    Reader,
    Size,
    Spawn,
    Supervisor,
    Writer,
    find_executable,
)
from dsh_secrets import child_environment

__all__ = [
    "Collect",
    "Excerpt",
    "Exit",
    "Foreground",
    "Process",
    "Reader",
    "Size",
    "Spawn",
    "Supervisor",
    "Writer",
    "child_environment",
    "find_executable",
]
