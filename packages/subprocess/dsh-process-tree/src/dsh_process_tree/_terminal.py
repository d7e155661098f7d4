"""The controlling side of a pseudo-terminal, on Linux and macOS."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable
from typing import NamedTuple

from dsh_portable.errors import HostError
from dsh_process_tree import _procfs

# Linux's numbers for read and readv, and for the select, poll and epoll families.
_SYSTEM_CALLS = {
    "x86_64": ({0, 19}, {7, 23, 232, 270, 271, 281, 441}),
    "aarch64": ({63, 65}, {22, 72, 73, 441}),
}


class Size(NamedTuple):
    rows: int
    columns: int


class Foreground(NamedTuple):
    group: int
    input_waiting: bool


class Pty:
    def __init__(self) -> None:
        self.master, self.slave = os.openpty()
        """The caller closes `slave` once the child has it."""
        self.path = os.ttyname(self.slave)
        self._devices = (os.fstat(self.slave).st_rdev, os.makedev(5, 0))  # and /dev/tty

    def resize(self, size: Size) -> None:
        import fcntl
        import termios

        if not all(0 < length < 2**16 for length in size):
            message = f"A terminal cannot be {size.rows} by {size.columns}. Use 1 to 65535."
            raise HostError("INVALID_SIZE", message)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))

    def foreground_group(self) -> int:
        """Or 0."""
        try:
            return os.tcgetpgrp(self.master)
        except OSError:
            return 0

    def awaited_by(self, pids: Iterable[int]) -> bool:
        """Whether one of `pids` is seen to wait for this terminal's input. Only Linux shows it."""
        import termios

        reading, polling = _SYSTEM_CALLS.get(os.uname().machine, (set(), set()))
        # A poll does not show what it waits for. But a line editor leaves canonical mode first.
        editing = not termios.tcgetattr(self.master)[3] & termios.ICANON
        for pid in pids:
            if call := _procfs.blocked_in(pid):
                number, first_argument = call
                if number in polling and editing:
                    return True
                if number in reading and _procfs.device_of(pid, first_argument) in self._devices:
                    return True
        return False

    def close(self) -> None:
        os.close(self.master)
