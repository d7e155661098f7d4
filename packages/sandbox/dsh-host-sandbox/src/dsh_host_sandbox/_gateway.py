"""A `Gateway` over the operations of `dsh_host.gateway.Gateways`."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import ByteStream
from typing_extensions import override

from dsh_sandbox import Arrival, Gateway, SandboxUnavailableError

Ask = Callable[..., Awaitable[Any]]
"""Calls an operation by name, with keyword arguments. It raises `SandboxUnavailableError`."""

_GOODBYE_SECONDS = 2.0


@asynccontextmanager
async def open_gateway(
    ask: Ask, python: Sequence[str] | None, gap: str | None
) -> AsyncIterator[Gateway]:
    name = _new_name()

    def call(operation: str, **arguments: object) -> Awaitable[Any]:
        return ask(f"gateway.{operation}", name=name, **arguments)

    try:
        opened = await call("open", python=python)
        yield _HostGateway(call, opened["port"], opened["env"], python is not None, gap)
    finally:
        await _in_parting(call("close"))


class _HostGateway(Gateway):
    def __init__(
        self, call: Ask, port: int, env: Mapping[str, str], own_loopback: bool, gap: str | None
    ) -> None:
        self._call = call
        self.port, self.env, self.own_loopback, self.gap = port, env, own_loopback, gap

    @override
    async def arrival(self) -> Arrival:
        return Arrival(*await self._call("arrival"))

    @override
    async def is_waiting(self, arrival: Arrival) -> bool:
        return bool(await self._call("is_waiting", ticket=arrival.ticket))

    @override
    async def resolve(self, host: str) -> Sequence[str]:
        return list(await self._call("resolve", host=host))

    @override
    async def admit(self, arrival: Arrival, host: str, addresses: Sequence[str]) -> str | None:
        failure: str | None = await self._call(
            "admit", ticket=arrival.ticket, host=host, port=arrival.port, addresses=list(addresses)
        )
        return failure

    @override
    async def refuse(self, arrival: Arrival, reason: str) -> None:
        await self._call("refuse", ticket=arrival.ticket, reason=reason)

    @override
    async def cut(self) -> None:
        await self._call("cut")

    @override
    async def forward(self, host: str, port: int) -> bool:
        return bool(await self._call("forward", host=host, port=port))

    @override
    async def stop_forwarding(self, host: str, port: int) -> None:
        await self._call("stop_forwarding", host=host, port=port)

    @override
    async def listening(self, *, outside: bool = False) -> frozenset[int]:
        return frozenset(await self._call("listening", outside=outside))

    @override
    async def connect(self, port: int) -> ByteStream | None:
        name = _new_name()
        with anyio.CancelScope(shield=True):  # Or nobody would hang up.
            answered = await self._call("connect", call=name, port=port)
        return _Call(self._call, name) if answered else None


class _Call(ByteStream):
    def __init__(self, call: Ask, name: str) -> None:
        self._call = call
        self._name = name
        self._unread = b""

    @override
    async def receive(self, max_bytes: int = 65536) -> bytes:
        self._unread = self._unread or await self._call("receive", call=self._name)
        if not self._unread:
            raise anyio.EndOfStream
        data, self._unread = self._unread[:max_bytes], self._unread[max_bytes:]
        return data

    @override
    async def send(self, item: bytes) -> None:
        if item and not await self._call("send", call=self._name, body=item):
            raise anyio.BrokenResourceError

    @override
    async def send_eof(self) -> None:
        await self._call("send", call=self._name)

    @override
    async def aclose(self) -> None:
        await _in_parting(self._call("hang_up", call=self._name))


async def _in_parting(request: Awaitable[object]) -> None:
    """A world that is out of reach has ended it anyway."""
    with anyio.move_on_after(_GOODBYE_SECONDS, shield=True), suppress(SandboxUnavailableError):
        await request


def _new_name() -> str:
    return os.urandom(8).hex()
