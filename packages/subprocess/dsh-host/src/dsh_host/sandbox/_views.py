"""A mount namespace that is made once, and entered by every command under one policy."""

from __future__ import annotations

import os
import re
from typing import Callable, Sequence

from dsh_host.sandbox._backend import UnusableError, waiting_in
from dsh_host.sandbox._mounts import Mount, mount_arguments

_ATTEMPTS = 4


class HeldView:
    def __init__(self) -> None:
        self._namespace: int | None = None
        self._table: int | None = None
        self._state: tuple[Sequence[Mount], bytes, bytes] | None = None
        self._outlook: object = None
        self.name = ""
        """Each namespace that is made gets a new one."""

    def current(
        self, runner: Sequence[str], sh: str, plan: Callable[[], Sequence[Mount]], outlook: object
    ) -> int:
        """The namespace's descriptor. It is made anew if the plan or any mount has changed.

        The kernel drops a mount whose file is replaced from outside, as `git config` does, and the
        namespace's own table shows that. While `outlook` stays the same, so does the plan.
        """
        known = self._state[0] if self._state and outlook == self._outlook else None
        mounts = known or plan()
        if self._table is None or self._state != (mounts, _machines_table(), _read(self._table)):
            self._state = None
            for attempt in range(_ATTEMPTS):
                try:
                    self._make(runner, sh, plan() if known or attempt else mounts)
                    break
                except UnusableError:  # A path may have gone since it was planned.
                    if attempt == _ATTEMPTS - 1:
                        raise
        self._outlook = outlook
        assert self._namespace is not None
        return self._namespace

    def close(self) -> None:
        for descriptor in (self._namespace, self._table):
            if descriptor is not None:
                os.close(descriptor)
        self._namespace = self._table = None

    def _make(self, runner: Sequence[str], sh: str, mounts: Sequence[Mount]) -> None:
        machine, self.name = _machines_table(), os.urandom(8).hex()
        with waiting_in([*runner, *mount_arguments(mounts)], sh) as process:
            if os.path.samefile(f"{process}/ns/mnt", "/proc/self/ns/mnt"):
                raise UnusableError("it did not make a mount namespace")
            self._table = _reopened(self._table, f"{process}/mountinfo")
            table = _read(self._table)
            _verify(mounts, table, f"{process}/root")
            self._namespace = _reopened(self._namespace, f"{process}/ns/mnt")
        self._state = mounts, machine, table


def _reopened(descriptor: int | None, path: str) -> int:
    """The number stays, since a command that is about to start may have been given it."""
    opened = os.open(path, os.O_RDONLY)
    if descriptor is None:
        return opened
    os.dup2(opened, descriptor, inheritable=False)
    os.close(opened)
    return descriptor


def _verify(mounts: Sequence[Mount], table: bytes, root: str) -> None:
    """A running command could have moved a mount point while the runner worked through them."""
    points = {os.fsdecode(_unescaped(line.split(b" ")[4])) for line in table.splitlines()}
    for option, source, path in mounts:
        # An entry that is only shown guards nothing, and may have been removed meanwhile.
        if option == "--symlink" or (option == "--ro-bind-try" and not os.path.lexists(source)):
            continue
        try:
            found = os.lstat(root + path)
            if source:
                is_right = os.path.samestat(found, os.lstat(source))
            else:
                is_right = found.st_dev != os.lstat(os.path.dirname(root + path)).st_dev
        except OSError:
            is_right = False
        if not (is_right and path in points):
            raise UnusableError(f"{path} changed while the sandbox was set up. Try again.")


def _unescaped(field: bytes) -> bytes:
    return re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), field)


def _machines_table() -> bytes:
    with open("/proc/self/mountinfo", "rb", buffering=0) as file:
        return _read(file.fileno())


def _read(table: int) -> bytes:
    os.lseek(table, 0, os.SEEK_SET)
    return b"".join(iter(lambda: os.read(table, 1 << 16), b""))
