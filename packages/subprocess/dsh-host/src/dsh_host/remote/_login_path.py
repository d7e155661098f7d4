"""The PATH that the user has after logging in. A remote command is not given it.

Only commands get it. The helper's own PATH, on which it looks for a sandbox, stays as it was.
"""

from __future__ import annotations

import asyncio
import os
import re
from contextlib import suppress
from typing import Callable, Sequence

from dsh_host.sandbox._path_policy import inside_any
from dsh_portable.errors import HostError
from dsh_process_tree import Process, Spawn, Supervisor

# The profile runs unconfined, and a variable such as BASH_ENV or PYTHONPATH could lead it into the
# workspace. So it starts with as little as a real login does.
_KEPT = ("HOME", "USER", "LOGNAME", "SHELL", "PATH", "LANG", "TMPDIR", "SSH_CONNECTION")
# sh, csh and fish all read this alike. A shell that echoes it does not print what it prints.
_PRINT_PATH = """exec /bin/sh -c 'printf "<%s>%s</%s>" {mark} "$PATH" {mark}'"""
_PATH_BYTES = 128 << 10
_GRACE_SECONDS = 0.2


def login_shell() -> str:
    import pwd

    shell = os.environ.get("SHELL", "")
    with suppress(KeyError):  # A container's user may have no entry.
        shell = shell or pwd.getpwuid(os.getuid()).pw_shell
    usable = os.path.isabs(shell) and os.path.basename(shell) not in ("nologin", "false")
    return shell if usable and os.access(shell, os.X_OK) else "/bin/sh"


class LoginPath:
    """Asks the login shell once, in the background. Only what needs the answer waits for it."""

    def __init__(self, supervisor: Supervisor, seconds: float, warn: Callable[[str], None]) -> None:
        self._supervisor = supervisor
        self._seconds = seconds
        self._warn = warn
        self._variables: dict[str, str] = {}
        self._added: list[str] = []
        self._decided = asyncio.Event()

    def start(self, workspace: str) -> None:
        self._task = asyncio.ensure_future(self._find(workspace))

    async def variables(self) -> dict[str, str]:
        """For a command: PATH, or nothing if the shell did not tell."""
        await self._decided.wait()
        return self._variables

    async def added(self) -> list[str]:
        """The directories that the profile put on PATH. It reads relative ones from the home."""
        await self._decided.wait()
        return [os.path.join(_home(), each) for each in self._added]

    async def _find(self, workspace: str) -> None:
        shell, process = login_shell(), None
        inherited = os.environ.get("PATH", os.defpath).split(":")
        try:
            if not self._seconds:
                return
            if not is_outside(shell, [workspace]):
                self._give_up(f"{shell} is in the workspace", "Choose another workspace")
                return
            mark = os.urandom(8).hex()
            trusted = [each for each in inherited if is_outside(each, [workspace])]
            process = await self._supervisor.spawn(_login(shell, trusted, mark))
            found = await asyncio.wait_for(_between(mark, process), self._seconds)
            self._variables = {"PATH": ":".join(_merged(found.split(":"), inherited))}
            self._added = [each for each in found.split(":") if each and each not in trusted]
        except asyncio.TimeoutError:
            cause = f"`{shell} -l` took more than {self._seconds:g} s"
            self._give_up(cause, "Make its profile quicker, raise login_timeout")
        except (EOFError, HostError):
            self._give_up(f"`{shell} -l` ended before it ran a command", "Check its profile")
        finally:
            self._decided.set()
            if process:
                await process.close()

    def _give_up(self, cause: str, remedy: str) -> None:
        self._warn(
            f"Commands lack the login PATH, because {cause}. "
            f"{remedy}, or set login_timeout = 0 to do without."
        )


def is_outside(path: str, roots: Sequence[str]) -> bool:
    """Whether no step of the way to `path` is in one of `roots`."""
    if not os.path.isabs(path):
        return False
    while not inside_any(os.path.realpath(path), roots):
        if path == (path := os.path.dirname(path)):
            return True
    return False


def _home() -> str:
    home = os.path.expanduser("~")
    return home if os.path.isdir(home) and os.access(home, os.X_OK) else "/"


def _login(shell: str, path: Sequence[str], mark: str) -> Spawn:
    command = _PRINT_PATH.format(mark=mark)
    # csh takes -l only on its own. The command is on stdin for it, and for a shell that a profile
    # puts in its own place with `exec`.
    options = ["-l"] if shell.endswith("csh") else ["-l", "-c", command]
    # The supervisor finds a command's descendants by a variable of dsh's own.
    unset = [f"-u{name}" for name in os.environ if name not in _KEPT and name[:4] != "DSH_"]
    return Spawn(
        ["/usr/bin/env", *unset, shell, *options],
        _home(),
        _GRACE_SECONDS,
        stdin=f"{command}\n".encode(),
        stdout="pipe",
        env={"PATH": ":".join(path) or "/usr/bin:/bin"},
    )


async def _between(mark: str, process: Process) -> str:
    pattern, heard = re.compile(f"<{mark}>([^\0]*?)</{mark}>".encode()), b""
    while not (found := pattern.search(heard)):
        if not (data := await process.readers["stdout"].read(_PATH_BYTES)):
            raise EOFError
        heard = heard[-_PATH_BYTES:] + data
    return os.fsdecode(found[1])


def _merged(login: Sequence[str], inherited: Sequence[str]) -> list[str]:
    """Debian's profile starts PATH afresh, which would lose what a container's image put there.

    So a directory that was dropped comes back, ahead of all that it used to be ahead of.
    """
    merged = list(dict.fromkeys(filter(None, login)))
    for number, directory in enumerate(inherited):
        if directory and directory not in merged:
            later = [merged.index(each) for each in inherited[number:] if each in merged]
            merged.insert(min(later, default=len(merged)), directory)
    return merged
