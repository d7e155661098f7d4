"""The operations. The harness names each gateway and each call to a session's server."""

from __future__ import annotations

import asyncio
import socket
from contextlib import suppress
from functools import partial
from typing import Mapping, Sequence

from dsh_host.gateway._connection import RefusedError
from dsh_host.gateway._dialing import Route, addresses_of
from dsh_host.gateway._gateway import Gateway
from dsh_host.gateway._sockets import SessionSockets, listening_on_the_machine, made_in_a_thread
from dsh_host.gateway._variables import proxy_variables
from dsh_portable.errors import HostError

_LOOPBACK = ("127.0.0.1", "::1")
_CHUNK_BYTES = 512 << 10
_CONNECT_SECONDS = 5.0


class Gateways:
    """Each public coroutine is an operation, whose arguments and result are JSON or bytes."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        """`environment` is what commands inherit from, if that is not this process's."""
        self._environment = environment
        self._open: dict[str, Gateway] = {}
        self._calls: dict[str, tuple[asyncio.StreamReader, asyncio.StreamWriter]] = {}

    async def open(self, name: str, python: Sequence[str] | None) -> dict[str, object]:
        """`python` is from `SandboxHost.network_entry`."""
        gateway = self._open[name] = Gateway(SessionSockets(python) if python else None)
        try:
            port = await gateway.listen(_LOOPBACK[0], 0, None)
        except OSError as error:
            await self.close(name)
            raise HostError("SANDBOX_UNAVAILABLE", f"The proxy cannot start: {error}") from None
        env = proxy_variables(port, own_loopback=bool(python), environment=self._environment)
        return {"port": port, "env": env}

    async def close(self, name: str) -> None:
        if gateway := self._open.pop(name, None):
            gateway.close()

    async def arrival(self, name: str) -> object:
        """The ticket, host and port of the next connection. It waits for as long as that takes."""
        if arrival := await self._get(name).arrivals.get():
            return arrival
        raise _stopped()

    async def is_waiting(self, name: str, ticket: int) -> bool:
        return self._get(name).is_waiting(ticket)

    async def resolve(self, name: str, host: str) -> list[str]:
        return await asyncio.get_running_loop().run_in_executor(None, addresses_of, host)

    async def admit(
        self, name: str, ticket: int, host: str, port: int, addresses: Sequence[str]
    ) -> str | None:
        """Why the host could not be reached, if it could not."""
        connection = self._get(name).decide(ticket, Route(host, port, addresses))
        return await asyncio.wrap_future(connection.dialled) if connection else None

    async def refuse(self, name: str, ticket: int, reason: str) -> None:
        self._get(name).decide(ticket, RefusedError(reason))

    async def cut(self, name: str) -> None:
        self._get(name).cut_all()

    async def forward(self, name: str, host: str, port: int) -> bool:
        """Whether the session now has a listener at that address."""
        gateway, opened = self._get(name), False
        for address in _addresses(host):
            with suppress(OSError):
                await gateway.listen(address, port, host)
                opened = True
        return opened

    async def stop_forwarding(self, name: str, host: str, port: int) -> None:
        for address in _addresses(host):
            with suppress(KeyError):
                self._get(name).stop_listening(address, port)

    async def listening(self, name: str, outside: bool) -> list[int]:
        gateway, loop = self._get(name), asyncio.get_running_loop()
        if outside:
            return sorted(await loop.run_in_executor(None, listening_on_the_machine))
        if gateway.sockets is None:
            return []
        ports = await loop.run_in_executor(None, gateway.sockets.listening)
        return sorted(ports - {port for _, port in gateway.listeners})

    async def connect(self, name: str, call: str, port: int) -> bool:
        """Whether a server of the session answered."""
        gateway = self._get(name)
        for address in _LOOPBACK:
            with suppress(OSError):
                server = await made_in_a_thread(partial(_connect, gateway, address, port))
                self._calls[call] = await asyncio.open_connection(sock=server, limit=_CHUNK_BYTES)
                return True
        return False

    async def receive(self, name: str, call: str) -> bytes:
        """Empty at the end."""
        with suppress(KeyError, OSError):
            return await self._calls[call][0].read(_CHUNK_BYTES)
        return b""

    async def send(self, name: str, call: str, body: bytes = b"") -> bool:
        """Whether the server still reads. An empty body is the end."""
        with suppress(KeyError, OSError):
            writer = self._calls[call][1]
            writer.write(body) if body else writer.write_eof()
            await writer.drain()
            return True
        return False

    async def hang_up(self, name: str, call: str) -> None:
        if streams := self._calls.pop(call, None):
            streams[1].close()

    def _get(self, name: str) -> Gateway:
        if name not in self._open:
            raise _stopped()
        return self._open[name]


def _addresses(host: str) -> Sequence[str]:
    return _LOOPBACK if host == "localhost" else [host]


def _connect(gateway: Gateway, address: str, port: int) -> socket.socket:
    server = gateway.new_socket(address)
    try:
        server.settimeout(_CONNECT_SECONDS)
        server.connect((address, port))
    except OSError:
        server.close()
        raise
    return server


def _stopped() -> HostError:
    return HostError("SANDBOX_UNAVAILABLE", "The session's proxy has stopped.")
