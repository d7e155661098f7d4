"""A process tree on Linux and macOS."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO

from dsh_host.processes import _procfs

# Popen cannot renumber a descriptor without running Python in a forked child, which is slow and
# unsafe beside threads. So the report's pipe arrives as stdin, and sh moves it.
_OPEN_REPORT = 'exec "$@" 3>&0 <{stdin}'


class Tree:
    """A command that leads its own session, and its descendants."""

    def __init__(
        self,
        program: str,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        piped: Sequence[bool],
    ) -> None:
        """`piped` says which of descriptors 0 to 3 get a pipe."""
        self.pipes: dict[int, IO[bytes]] = {}
        with ExitStack() as ours, ExitStack() as theirs:
            ends = [subprocess.DEVNULL] * 4
            for number in (number for number, wanted in enumerate(piped) if wanted):
                read, write = os.pipe()
                near, ends[number] = (read, write) if number else (write, read)
                theirs.callback(os.close, ends[number])
                mode = "rb" if number else "wb"
                self.pipes[number] = ours.enter_context(open(near, mode, buffering=0))
            self._leader = _start(program, argv, cwd, {**env, "PWD": cwd}, ends)
            ours.pop_all()
        self.pid = self._leader.pid
        self._descendants = (
            _procfs.Descendants(self.pid, env[_procfs.MARK]) if _procfs.available() else None
        )

    def wait_for_leader(self) -> tuple[int | None, str | None]:
        """Block until the command ends, and give its exit code or signal."""
        if self._descendants is None:
            code = self._leader.wait()
            return (code, None) if code >= 0 else (None, _signal_name(-code))
        ended = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        assert ended is not None
        if ended.si_code == os.CLD_EXITED:
            return ended.si_status, None
        return None, _signal_name(ended.si_status)

    def alive(self) -> bool:
        return bool(self._descendants.alive()) if self._descendants else self._signal_group(0)

    def ask_to_end(self) -> None:
        # A stopped process sees TERM only once it continues.
        self._signal(signal.SIGTERM, signal.SIGCONT)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def release(self) -> None:
        """Give up the leader's number. Nothing may be signalled after this."""
        self._signal_group(signal.SIGKILL)
        self._leader.poll()

    def _signal(self, *numbers: int) -> None:
        # Look first: a parent that dies takes the evidence of its children's descent with it.
        members = self._descendants.alive() if self._descendants else []
        for number in numbers:
            self._signal_group(number)
            for pid in (member.pid for member in members if member.group != self.pid):
                with suppress(OSError):
                    os.kill(pid, number)

    def _signal_group(self, number: int) -> bool:
        # A number is not reused while its group has members. So once the leader is reaped, a
        # process with that number shows that the group is no longer ours.
        if self._leader.returncode is not None and _exists(self.pid):
            return False
        try:
            os.killpg(self.pid, number)
        except OSError:
            return False
        return True


def _start(
    program: str, argv: Sequence[str], cwd: str, env: Mapping[str, str], ends: Sequence[int]
) -> subprocess.Popen[bytes]:
    stdin, stdout, stderr, report = ends
    inherited = []
    if report != subprocess.DEVNULL:
        inherited = [] if stdin == subprocess.DEVNULL else [stdin]
        script = _OPEN_REPORT.format(stdin=f"/dev/fd/{stdin}" if inherited else "/dev/null")
        if stdin == 3:
            script = 'exec 4<&3; exec "$@" 3>&0 <&4 4<&-'
        program, argv, stdin = "/bin/sh", ["sh", "-c", script, "sh", program, *argv[1:]], report
    return subprocess.Popen(
        argv,
        executable=program,
        cwd=cwd,
        env=env,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        pass_fds=inherited,
        start_new_session=True,
    )


def _exists(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"
