"""Where a child's program is found."""

from __future__ import annotations

import os
from collections.abc import Mapping

from dsh_portable.errors import HostError

SEARCH_VARIABLES = ("PATH", "PATHEXT")
"""All that `find_executable` reads of an environment."""


def find_executable(command: str, env: Mapping[str, str]) -> str:
    """An absolute path, or a bare name on PATH.

    Relative entries of PATH are skipped: they would let a workspace supply the program.
    """
    if os.path.isabs(command):
        places = [command]
    elif os.path.dirname(command):
        message = f"{command} is a relative path. Give an absolute path or a bare name."
        raise HostError("INVALID_EXECUTABLE", message)
    else:
        directories = env.get("PATH", os.defpath).split(os.pathsep)
        places = [os.path.join(entry, command) for entry in directories if os.path.isabs(entry)]
    suffixes = [""]
    if os.name == "nt":
        known = env.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").upper().split(";")
        suffixes = [""] if command.upper().endswith(tuple(filter(None, known))) else known
    for path in (place + suffix for place in places for suffix in suffixes):
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    message = f"{command} was not found. Install it, or put it on PATH."
    raise HostError("EXECUTABLE_NOT_FOUND", message)
