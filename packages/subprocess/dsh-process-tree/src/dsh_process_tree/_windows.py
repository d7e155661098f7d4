"""A process tree on Windows: a Job object, which also ends when its owner dies. Untested."""

from __future__ import annotations

import ctypes
import subprocess
import sys
from contextlib import ExitStack

from dsh_process_tree._launch import Launch
from dsh_process_tree._terminal import Foreground, Size

_CREATE_SUSPENDED = 0x4
_KILL_ON_JOB_CLOSE = 0x2000
_BASIC_ACCOUNTING, _EXTENDED_LIMITS = 1, 9


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", ctypes.c_uint32),
        ("working_set", ctypes.c_size_t * 2),
        ("process_limit", ctypes.c_uint32),
        ("affinity", ctypes.c_size_t),
        ("classes", ctypes.c_uint32 * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class _Accounting(ctypes.Structure):
    """JOBOBJECT_BASIC_ACCOUNTING_INFORMATION."""

    _fields_ = (
        ("times", ctypes.c_int64 * 4),
        ("page_faults", ctypes.c_uint32),
        ("total", ctypes.c_uint32),
        ("active", ctypes.c_uint32),
        ("terminated", ctypes.c_uint32),
    )


if sys.platform == "win32":
    from asyncio import windows_utils

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateJobObjectW.restype = ctypes.c_void_p

    def _checked(result: int | None) -> int:
        if not result:
            raise ctypes.WinError(ctypes.get_last_error())
        return result

    def _start_suspended(launch: Launch) -> subprocess.Popen[bytes]:
        if launch.terminal or 3 in launch.piped:
            raise OSError("Windows has neither pseudo-terminals nor a descriptor 3")
        is_batch = launch.program.lower().endswith((".bat", ".cmd"))
        if is_batch and set("".join(launch.argv[1:])) & set('"%&<>^|\r\n'):
            raise ValueError("cmd.exe would run part of a batch file's arguments")
        ends = [subprocess.PIPE if n in launch.piped else subprocess.DEVNULL for n in range(3)]
        return windows_utils.Popen(
            [launch.program, *launch.argv[1:]],
            stdin=ends[0],
            stdout=ends[1],
            stderr=ends[2],
            cwd=launch.cwd,
            env=launch.env,
            creationflags=_CREATE_SUSPENDED | subprocess.CREATE_NO_WINDOW,
        )

    class Tree:
        def __init__(self, launch: Launch) -> None:
            with ExitStack() as undo:
                self._job = ctypes.c_void_p(_checked(_kernel.CreateJobObjectW(None, None)))
                undo.callback(self.release)
                limits = _Limits(flags=_KILL_ON_JOB_CLOSE)
                details = (_EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
                _checked(_kernel.SetInformationJobObject(self._job, *details))
                # It starts suspended, so that it has no child before it is in the job.
                self._leader = _start_suspended(launch)
                undo.callback(self._leader.kill)
                handle = ctypes.c_void_p(int(self._leader._handle))  # type: ignore[attr-defined]
                _checked(_kernel.AssignProcessToJobObject(self._job, handle))
                if status := ctypes.WinDLL("ntdll").NtResumeProcess(handle):
                    raise OSError(f"it could not be resumed (status {status & 0xFFFFFFFF:#x})")
                undo.pop_all()
            self.pid = self._leader.pid
            standard = (self._leader.stdin, self._leader.stdout, self._leader.stderr)
            self.pipes = {number: pipe for number, pipe in enumerate(standard) if pipe}

        def wait_for_leader(self) -> tuple[int | None, str | None]:
            return self._leader.wait(), None

        def alive(self) -> bool:
            counts = _Accounting()
            details = (_BASIC_ACCOUNTING, ctypes.byref(counts), ctypes.sizeof(counts), None)
            _checked(_kernel.QueryInformationJobObject(self._job, *details))
            return bool(counts.active)

        def ask_to_end(self) -> None:
            """Windows has no way to ask a process that shares no console with us."""
            self.kill()

        def kill(self) -> None:
            _checked(_kernel.TerminateJobObject(self._job, 1))

        def release(self) -> None:
            _kernel.CloseHandle(self._job)

        def resize(self, size: Size) -> None:
            """There is never a terminal."""

        def foreground(self) -> Foreground | None:
            return None

        def signal_foreground(self, name: str) -> bool:
            return False
