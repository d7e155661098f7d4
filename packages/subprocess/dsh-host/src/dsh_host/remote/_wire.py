"""The helper's end of the connection."""

from __future__ import annotations

import asyncio
import binascii
import os
import select
from collections import deque
from typing import Callable, Mapping

from dsh_host.remote.frames import FRAME_BYTES, Message, Outbox, Parser
from dsh_host.remote.packets import Packer
from dsh_portable.errors import HostError


class Wire:
    """Takes over stdin and stdout. They may be one socket, which asyncio's pipes cannot share."""

    def __init__(self, on_message: Callable[[Message], None], *, as_text: bool, mark: str) -> None:
        self._on_message = on_message
        self._as_text = as_text
        self._loop = asyncio.get_running_loop()
        self._input, self._output = _take_private(0), _take_private(1)
        self._parser, self._outbox = Parser(), Outbox()
        self._packer = Packer(mark.encode(), select.PIPE_BUF)
        self._unsent: deque[bytes] = deque()
        self._blocked = False
        self.heard_at = self._loop.time()
        self.ended = asyncio.Event()
        self._loop.add_reader(self._input, self._read)

    def send(self, head: Mapping[str, object], body: bytes = b"") -> None:
        self._outbox.put(head, body)
        if not self._blocked:
            self._write()

    def end(self) -> None:
        """Take no more requests."""
        self._loop.remove_reader(self._input)
        self.ended.set()

    def close(self) -> None:
        """Say that nothing more will come."""
        self._unsent.append(self._packer.last())
        self._write()

    def _read(self) -> None:
        try:
            data = os.read(self._input, 2 * FRAME_BYTES)
            messages = self._parser.feed(data)
        except BlockingIOError:
            return
        except (OSError, HostError):
            data, messages = b"", []
        if not data:
            self.end()
        self.heard_at = self._loop.time()
        for message in messages:
            self._on_message(message)

    def _write(self) -> None:
        try:
            while self._unsent or self._refill():
                written = os.write(self._output, self._unsent[0])
                if rest := self._unsent.popleft()[written:]:
                    self._unsent.appendleft(rest)
        except BlockingIOError:
            if not self._blocked:
                self._loop.add_writer(self._output, self._write)
            self._blocked = True
            return
        except OSError:
            self.end()
        if self._blocked:
            self._loop.remove_writer(self._output)
        self._blocked = False

    def _refill(self) -> bool:
        data = self._outbox.take()
        self._unsent += self._packer.pack(
            binascii.b2a_base64(data) if data and self._as_text else data
        )
        return bool(data)


def _take_private(standard: int) -> int:
    """Move a stream to where no child inherits it, and no stray `print` can reach it."""
    private = os.dup(standard)
    os.set_blocking(private, False)
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, standard)
    os.close(null)
    return private
