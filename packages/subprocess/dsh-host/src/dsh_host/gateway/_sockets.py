"""Sockets that belong to a session's network, though this process holds them.

A socket stays in the network where it was made. So a brief process makes some in there and hands
them out, and nothing of ours is left inside for a command to tamper with.
"""

from __future__ import annotations

import array
import asyncio
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Callable, Sequence

_TABLES = ("/proc/self/net/tcp", "/proc/self/net/tcp6")
_EACH_FAMILY = 8
_SECONDS = 10.0
# The C modules alone start in half the time.
_MAKER = f"""
import _socket as socket, posix, sys
tables, made = [], []
for table, family in zip({_TABLES}, (socket.AF_INET, socket.AF_INET6)):
    try:
        made += [socket.socket(family).detach() for _ in range(int(sys.argv[1]))]
        tables.append(posix.open(table, 0))
    except OSError:
        pass
numbers = b"".join(number.to_bytes(4, sys.byteorder) for number in tables + made)
rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, numbers)]
socket.socket(fileno=0).sendmsg([bytes([len(tables)])], rights)
"""


class SessionSockets:
    """Its methods block, and any thread may call them."""

    def __init__(self, python: Sequence[str]) -> None:
        self._python = python
        self._lock = threading.Lock()
        self._spare: list[socket.socket] = []
        self._tables: list[int] = []
        self._closed = False

    def new(self, family: int) -> socket.socket:
        with self._lock:
            if not any(each.family == family for each in self._spare):
                self._make_more()
            for each in self._spare:
                if each.family == family:
                    self._spare.remove(each)
                    return each
        raise OSError("the session's network has no such addresses")

    def listening(self) -> set[int]:
        with self._lock:
            return {port for table in self._tables for port in _listed_in(table)}

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._drop()

    def _make_more(self) -> None:
        if self._closed:
            raise OSError("the session has ended")
        # Most sessions need only the proxy's, and a batch has hundreds of sessions.
        count = _EACH_FAMILY if self._tables else 1
        self._drop()
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                self._run_maker(theirs, count)
            numbers = array.array("i")
            room = socket.CMSG_SPACE(numbers.itemsize * (_EACH_FAMILY + 1) * len(_TABLES))
            data, extras, _, _ = ours.recvmsg(1, room, getattr(socket, "MSG_CMSG_CLOEXEC", 0))
        for _, _, rights in extras:
            numbers.frombytes(rights)
        tables = int.from_bytes(data, sys.byteorder)
        self._tables = list(numbers[:tables])
        self._spare = [socket.socket(fileno=number) for number in numbers[tables:]]

    def _run_maker(self, channel: socket.socket, count: int) -> None:
        argv = [*self._python, "-IS", "-c", _MAKER, str(count)]
        try:
            done = subprocess.run(
                argv, stdin=channel.fileno(), capture_output=True, env={}, cwd="/", timeout=_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise OSError(f"{argv[0]} did not answer") from None
        if done.returncode:
            raise OSError(done.stderr.decode(errors="replace").strip()[-300:])

    def _drop(self) -> None:
        while self._spare:
            self._spare.pop().close()
        while self._tables:
            os.close(self._tables.pop())


async def made_in_a_thread(make: Callable[[], socket.socket]) -> socket.socket:
    """A thread cannot be cancelled, so if this is, the socket is closed when it comes."""
    making = asyncio.get_running_loop().run_in_executor(None, make)
    try:
        return await asyncio.shield(making)
    except asyncio.CancelledError:
        making.add_done_callback(_close_unwanted)
        raise


def _close_unwanted(making: asyncio.Future[socket.socket]) -> None:
    if not making.exception():
        making.result().close()


def listening_on_the_machine() -> set[int]:
    ports: set[int] = set()
    for path in _TABLES:
        with suppress(OSError), open(path, "rb") as table:
            ports |= _listed_in(table.fileno())
    return ports


def _listed_in(table: int) -> set[int]:
    """The kernel lists the listeners first, and takes long over the rest."""
    os.lseek(table, 0, os.SEEK_SET)
    text = b""
    while part := os.read(table, 4096):
        text += part
        if re.search(rb":[0-9A-F]{4} 0[^A] ", part):
            break
    return {int(port, 16) for port in re.findall(rb":([0-9A-F]{4}) \S+ 0A ", text)}
