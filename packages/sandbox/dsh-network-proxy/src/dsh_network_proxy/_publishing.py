"""One port of a session, served on the loopback of the machine that runs the harness."""

import socket
from contextlib import suppress
from typing import Self

import anyio
from anyio.abc import ByteStream, SocketAttribute, SocketListener, TaskGroup

from dsh_kernel import DshError, task_group
from dsh_sandbox import Gateway

_CHUNK_BYTES = 96 << 10
_MAX_CONNECTIONS = 128
_BROKEN = (anyio.BrokenResourceError, anyio.ClosedResourceError, DshError, OSError)


class Publication:
    def __init__(self, listener: SocketListener, gateway: Gateway, port: int) -> None:
        self.local_port = listener.extra(SocketAttribute.local_port)
        self._listener = listener
        self._gateway = gateway
        self._port = port
        self._room = anyio.Semaphore(_MAX_CONNECTIONS)

    @classmethod
    async def open(cls, tasks: TaskGroup, gateway: Gateway, port: int, local_port: int) -> Self:
        """Raises `OSError` if `local_port` is taken. With 0, any free one is used."""
        listener = await SocketListener.from_socket(socket.create_server(("127.0.0.1", local_port)))
        publication = cls(listener, gateway, port)
        tasks.start_soon(publication._accept, tasks)
        return publication

    async def close(self) -> None:
        """Connections that are open go on until one of their ends closes."""
        await self._listener.aclose()

    async def _accept(self, tasks: TaskGroup) -> None:
        async with self._listener:
            with suppress(*_BROKEN):
                while True:
                    await self._room.acquire()
                    tasks.start_soon(self._serve, await self._listener.accept())

    async def _serve(self, caller: ByteStream) -> None:
        try:
            with suppress(*_BROKEN):
                async with caller:
                    if server := await self._gateway.connect(self._port):
                        async with server, task_group() as both:
                            both.start_soon(_copy, caller, server)
                            await _copy(server, caller)
        finally:
            self._room.release()


async def _copy(source: ByteStream, target: ByteStream) -> None:
    with suppress(*_BROKEN), suppress(anyio.EndOfStream):
        while True:
            await target.send(await source.receive(_CHUNK_BYTES))
    with suppress(*_BROKEN):
        await target.send_eof()
