"""Passing a command's streams through to a caller's own."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream

from dsh_kernel import task_group
from dsh_shell import Output, Relay
from dsh_subprocess import Collected, Process, Spawn

_KEPT_BYTES = 64 << 10
_CLOSED = (anyio.BrokenResourceError, anyio.ClosedResourceError)


def piped(spawn: Spawn, relay: Relay) -> Spawn:
    return replace(
        spawn, stdin="pipe" if relay.stdin else spawn.stdin, stdout="pipe", stderr="pipe"
    )


class Relaying:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._tails = [b"", b""]
        self._ended = [anyio.Event(), anyio.Event()]

    async def finish(self) -> Output:
        """The end of each stream, once all of it has been passed on."""
        await self._process.terminate()  # A descendant may hold the pipes.
        for ended in self._ended:
            await ended.wait()
        return Output(*(Collected(x.decode(errors="replace"), 0, "", len(x)) for x in self._tails))

    async def pass_on(self, index: int, source: ByteReceiveStream, target: ByteSendStream) -> None:
        try:
            async for data in source:
                self._tails[index] = (self._tails[index] + data)[-_KEPT_BYTES:]
                await target.send(data)
        except _CLOSED:  # Nobody reads any more, which ends a command in a pipeline too.
            await self._process.terminate()
        self._ended[index].set()


@asynccontextmanager
async def relaying(process: Process, relay: Relay) -> AsyncIterator[Relaying]:
    state = Relaying(process)
    async with task_group() as tasks:
        tasks.start_soon(state.pass_on, 0, process.stdout, relay.stdout)
        tasks.start_soon(state.pass_on, 1, process.stderr, relay.stderr)
        if relay.stdin:
            tasks.start_soon(_feed, relay.stdin, process.stdin)
        yield state


async def _feed(source: ByteReceiveStream, target: ByteSendStream) -> None:
    with suppress(*_CLOSED):
        async with target:
            async for data in source:
                await target.send(data)
