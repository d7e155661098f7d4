"""A remote process's pipes. Each has a window of its own, so none can hold up another."""

from collections import deque
from dataclasses import dataclass
from typing import cast

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream
from typing_extensions import override

from dsh_remote import Channel, RemoteError, Reply

_CHUNK_BYTES = 96 << 10
_WINDOW = 16
"""How many chunks of one stream can be on their way."""


@dataclass(frozen=True)
class Address:
    """A process belongs to the channel that started it, and never to a later one."""

    channel: Channel
    number: int

    def request(self, operation: str, body: bytes = b"", /, **arguments: object) -> Reply:
        arguments["number"] = self.number
        return self.channel.request(f"processes.{operation}", arguments, body)

    def close_stream(self, stream: str) -> None:
        self.channel.tell("processes.close_stream", {"number": self.number, "stream": stream})


class Input(ByteSendStream):
    def __init__(self, address: Address) -> None:
        self._address = address
        self._unconfirmed: deque[Reply] = deque()
        self._turn = anyio.Lock()
        self._closed = False

    @override
    async def send(self, item: bytes) -> None:
        async with self._turn:
            if self._closed:
                raise anyio.ClosedResourceError
            for start in range(0, len(item), _CHUNK_BYTES):
                await self._confirm_all_but(_WINDOW - 1)
                chunk = item[start : start + _CHUNK_BYTES]
                self._unconfirmed.append(self._address.request("write", chunk))
            await self._confirm_all_but(0)

    @override
    async def aclose(self) -> None:
        self._closed = True
        self._address.close_stream("stdin")

    async def _confirm_all_but(self, count: int) -> None:
        while len(self._unconfirmed) > count:
            if not await _outcome(self._unconfirmed[0]):
                raise anyio.BrokenResourceError
            self._unconfirmed.popleft()


class Output(ByteReceiveStream):
    def __init__(self, address: Address, name: str) -> None:
        self._address = address
        self._name = name
        self._asked: deque[Reply] = deque()
        self._unread = b""
        self._turn = anyio.Lock()

    @override
    async def receive(self, max_bytes: int = 65536) -> bytes:
        async with self._turn:
            if not self._unread:
                self._unread = await self._next_chunk()
            data, self._unread = self._unread[:max_bytes], self._unread[max_bytes:]
            return data

    @override
    async def aclose(self) -> None:
        self._address.close_stream(self._name)

    async def _next_chunk(self) -> bytes:
        while len(self._asked) < _WINDOW:
            reply = self._address.request("read", stream=self._name, max_bytes=_CHUNK_BYTES)
            self._asked.append(reply)
        if not (chunk := cast("bytes", await _outcome(self._asked[0]))):
            raise anyio.EndOfStream
        self._asked.popleft()
        return chunk


class _BrokenStreamError(RemoteError, anyio.BrokenResourceError):
    """Those who know only streams can catch it, and it still says what happened."""


async def _outcome(reply: Reply) -> object:
    try:
        return await reply.result()
    except RemoteError as error:
        raise _BrokenStreamError(error.code, str(error)) from None
