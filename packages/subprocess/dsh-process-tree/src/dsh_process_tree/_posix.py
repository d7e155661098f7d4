"""A process tree on Linux and macOS."""

from __future__ import annotations

import os
import shlex
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import IO

from dsh_process_tree import _procfs
from dsh_process_tree._launch import Launch
from dsh_process_tree._signals import signal_reset
from dsh_process_tree._terminal import Foreground, Pty, Size


class Tree:
    """A command that leads its own session, and its descendants."""

    def __init__(self, launch: Launch) -> None:
        self.pipes: dict[int, IO[bytes]] = {}
        """Our ends, by the child's descriptor."""
        self._pty: Pty | None = None
        ends = [subprocess.DEVNULL] * 4
        with ExitStack() as undo, ExitStack() as theirs:
            if launch.terminal:
                pty = self._pty = Pty()
                undo.callback(pty.close)
                theirs.callback(os.close, pty.slave)
                pty.resize(launch.terminal)
                ends[:3] = [pty.slave] * 3
            for number in launch.piped:
                if self._pty and number < 3:
                    near = os.dup(self._pty.master)
                else:
                    read, write = _both_ways() if number == 3 and launch.is_runner else os.pipe()
                    near, ends[number] = (read, write) if number else (write, read)
                    theirs.callback(os.close, ends[number])
                mode = "rb" if number else "wb"
                self.pipes[number] = undo.enter_context(open(near, mode, buffering=0))
            self._leader = _start(launch, ends, self._pty)
            undo.pop_all()
        self.pid = self._leader.pid
        self._ends_with_its_session = launch.is_runner
        mark = launch.env[_procfs.MARK]
        self._descendants = _procfs.Descendants(self.pid, mark) if _procfs.available() else None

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
        if self._descendants is None:
            return self._signal_group(0)
        if self._ends_with_its_session:
            return self._descendants.any_in_session()
        return bool(self._descendants.alive())

    def ask_to_end(self) -> None:
        # An interactive shell ignores TERM. A stopped process sees a signal only once it continues.
        hang_up = [signal.SIGHUP] if self._pty else []
        self._signal(*hang_up, signal.SIGTERM, signal.SIGCONT)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def release(self) -> None:
        """Give up the leader's number. Nothing may be signalled after this."""
        self._signal_group(signal.SIGKILL)
        self._leader.poll()
        if self._pty:
            self._pty.close()
            self._pty = None

    def resize(self, size: Size) -> None:
        if self._pty:
            self._pty.resize(size)

    def foreground(self) -> Foreground | None:
        if self._pty is None or (group := self._pty.foreground_group()) <= 1:
            return None
        # A terminal remembers a group that has ended, and its number may be a stranger's by now.
        if self._descendants is None:
            with suppress(OSError):
                return Foreground(group, False) if os.getsid(group) == self.pid else None
            return None
        members = [each.pid for each in self._descendants.alive() if each.group == group]
        return Foreground(group, self._pty.awaited_by(members)) if members else None

    def signal_foreground(self, name: str) -> bool:
        number = signal.Signals[name]
        with suppress(OSError):
            if foreground := self.foreground():
                os.killpg(foreground.group, number)
                return True
        return False

    def _signal(self, *numbers: int) -> None:
        self._ends_with_its_session = False  # The others may take a moment to follow.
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


def _start(launch: Launch, ends: Sequence[int], pty: Pty | None) -> subprocess.Popen[bytes]:
    # Popen cannot renumber a descriptor, or take a controlling terminal, without running Python in
    # a forked child, which is slow and unsafe beside threads. So sh does both, then becomes the
    # command. The report's pipe reaches it as stdin, because sh cannot name descriptors above 9.
    stdin, stdout, stderr, report = ends
    moves, inherited = [], []
    if report != subprocess.DEVNULL:
        if stdin == subprocess.DEVNULL or pty:
            moves = ["3>&0 </dev/null"]
        else:
            inherited = [stdin]
            moves = ["4<&3 3>&0 <&4 4<&-" if stdin == 3 else f"3>&0 </dev/fd/{stdin}"]
        stdin = report
    if pty:
        moves.append(f"<>{shlex.quote(pty.path)}")
    program, argv = launch.program, list(launch.argv)
    if moves and os.path.basename(program) == "sh" and argv[1:2] == ["-c"] and argv[2:]:
        # A sandbox's runner starts with an sh of its own, which spares each step one exec.
        argv = [*argv[:2], f"exec {' '.join(moves)}; {argv[2]}", *argv[3:]]
    elif moves:
        script = " ".join(['exec "$@"', *moves])
        program, argv = "/bin/sh", ["sh", "-c", script, "sh", program, *argv[1:]]
    return subprocess.Popen(
        argv,
        executable=program,
        cwd=launch.cwd,
        env={**launch.env, "PWD": launch.cwd},
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        pass_fds=inherited,
        start_new_session=True,
        preexec_fn=signal_reset(is_runner=launch.is_runner),
    )


def _both_ways() -> tuple[int, int]:
    """For a runner's report and its command. sh could not close one more descriptor."""
    ours, theirs = socket.socketpair()
    return ours.detach(), theirs.detach()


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
