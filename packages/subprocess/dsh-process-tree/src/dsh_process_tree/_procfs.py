"""Finds a command's descendants through Linux's /proc, also those that left its session."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

MARK = "DSH_PROCESS_TREE"
"""Holds a random value that only one command's descendants inherit."""

_EXITING, _KERNEL_THREAD = 0x4, 0x200000
_PIDS_CANNOT_WRAP_SECONDS = 0.5
_INHERITED = re.compile(rb"\n((?:Umask|[UG]id|Groups|Cap|NoNewPrivs|Seccomp|Cpus_allowed:).*)")


class Status(NamedTuple):
    pid: int
    state: bytes
    parent: int
    group: int
    session: int
    started: int
    is_exiting: bool


def available() -> bool:
    """Whether /proc numbers processes as `kill` does. It may be another PID namespace's."""
    try:
        return sys.platform == "linux" and os.readlink("/proc/self") == str(os.getpid())
    except OSError:
        return False


class Descendants:
    """Whatever has the leader's session or mark, or a parent that has.

    The leader must stay unreaped meanwhile, so that its number cannot pass to a stranger.
    """

    def __init__(self, leader: int, mark: str) -> None:
        self._leader = leader
        self._mark = f"{MARK}={mark}".encode()
        self._born = time.monotonic()
        self._known: set[tuple[int, int]] = set()

    def alive(self) -> list[Status]:
        leader = _status(self._leader)
        if leader is None:
            return []
        newest = _newest_pid()
        found = self._among(self._candidates(newest), leader)
        # A process may have forked and left while we looked.
        for _ in range(3):
            before, newest = newest, _newest_pid()
            if found or before == newest:
                break
            found = self._among(_pids(before, newest), leader)
        return found

    def any_in_session(self) -> bool:
        """Far quicker than `alive`. One that has begun to exit does not count.

        A sandbox's first process takes milliseconds over that, as the kernel undoes its mounts.
        """
        members = filter(self._may_be_in_session, self._candidates(_newest_pid()))
        return any(
            status and status.session == self._leader and not status.is_exiting
            for status in map(_status, members)
        )

    def _may_be_in_session(self, pid: int) -> bool:
        try:
            return os.getsid(pid) == self._leader
        except OSError as error:
            return not isinstance(error, ProcessLookupError)

    def _candidates(self, newest: int) -> Iterator[int]:
        # A quick command is the common case, and spares us most of /proc.
        quick = time.monotonic() - self._born < _PIDS_CANNOT_WRAP_SECONDS
        return _pids(self._leader if quick else 0, newest)

    def _among(self, pids: Iterable[int], leader: Status) -> list[Status]:
        younger = [
            status
            for status in map(_status, pids)
            if status and status.started >= leader.started and status.state not in b"ZX"
        ]
        found = [status for status in younger if self._belongs(status)]
        for member in found:
            found += [each for each in younger if each.parent == member.pid and each not in found]
        self._known.update((status.pid, status.started) for status in found)
        return found

    def _belongs(self, status: Status) -> bool:
        return (
            status.session == self._leader
            or (status.pid, status.started) in self._known
            or self._mark in _environment(status)
        )


def inheritance() -> object:
    """What a child of this thread gets beside its environment, such as its user and its limits."""
    status = _INHERITED.findall(_read("/proc/thread-self/status") or b"")
    return status, _read("/proc/self/limits"), _read("/proc/self/cgroup"), os.nice(0)


def blocked_in(pid: int) -> tuple[int, int] | None:
    """The number and first argument of the system call in which a process sleeps."""
    fields = (_read(f"/proc/{pid}/syscall") or b"").split()
    return (int(fields[0]), int(fields[1], 16)) if len(fields) > 3 else None


def device_of(pid: int, descriptor: int) -> int | None:
    try:
        return os.stat(f"/proc/{pid}/fd/{descriptor}").st_rdev
    except OSError:
        return None


def _pids(first: int, last: int) -> Iterator[int]:
    """Every process that may have been numbered from `first` to `last`."""
    if first and 0 <= last - first < 16:
        return iter(range(first, last + 1))
    listed = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return (pid for pid in listed if pid >= first or last < first)


def _newest_pid() -> int:
    """Or -1, where the kernel does not say."""
    return int(_read("/proc/sys/kernel/ns_last_pid") or -1)


def _status(pid: int) -> Status | None:
    fields = (_read(f"/proc/{pid}/stat") or b"").rpartition(b")")[2].split()
    # /proc answers for threads too, though it does not list them. They have no exit signal.
    if len(fields) < 36 or int(fields[6]) & _KERNEL_THREAD or fields[35] == b"-1":
        return None
    parent, group, session, flags, started = (int(fields[index]) for index in (1, 2, 3, 6, 19))
    return Status(pid, fields[0], parent, group, session, started, bool(flags & _EXITING))


def _environment(status: Status) -> list[bytes]:
    latest: Status | None = status
    for _ in range(20):
        data = _read(f"/proc/{status.pid}/environ")
        # It reads as empty for a moment during an exec.
        if data != b"" or latest is None or latest.state not in b"RD":
            break
        time.sleep(0.0005)
        latest = _status(status.pid)
    return (data or b"").split(b"\0")


def _read(path: str) -> bytes | None:
    try:
        file = os.open(path, os.O_RDONLY)  # A file object would double the system calls.
        try:
            return b"".join(iter(lambda: os.read(file, 1 << 14), b""))
        finally:
            os.close(file)
    except OSError:
        return None
