from collections.abc import Collection
from contextlib import suppress
from typing import Any, NoReturn

from anyio.abc import ByteReceiveStream, ByteSendStream
from typing_extensions import override

from dsh_kernel import DshError
from dsh_remote import LOST, RemoteError
from dsh_remote_world._calls import answer
from dsh_remote_world._streams import Address, Input, Output
from dsh_subprocess import Collected, Exit, Foreground, Stream, Terminal, TerminalSignal


class RemoteProcess(Terminal):
    def __init__(self, address: Address, piped: Collection[str], grace: float) -> None:
        self._address = address
        self._grace = grace
        self._stdin = Input(address) if "stdin" in piped else None
        self._outputs = {name: Output(address, name) for name in piped if name != "stdin"}
        # Asked for at once, so that a quick command costs one round trip in all.
        self._exit = address.request("wait")
        self._final: dict[str, list[Any]] | None = None

    @property
    @override
    def stdin(self) -> ByteSendStream:
        return self._stdin or _not_piped("stdin")

    @property
    @override
    def stdout(self) -> ByteReceiveStream:
        return self._outputs.get("stdout") or _not_piped("stdout")

    @property
    @override
    def stderr(self) -> ByteReceiveStream:
        return self._outputs.get("stderr") or _not_piped("stderr")

    @override
    async def wait(self) -> Exit:
        ended: Any = await self._exit.result()
        self._final = ended["final"]
        return Exit(ended["code"], ended["signal"], bytes.fromhex(ended["report"]))

    @override
    async def terminate(self) -> None:
        if self._final is None:
            try:
                await answer(self._address.request("terminate"), extra_seconds=self._grace)
            except RemoteError as error:
                if error.code != LOST:  # Without its connection, the helper ends everything.
                    raise

    async def close(self) -> None:
        if self._final is None:
            with suppress(RemoteError):
                await answer(self._address.request("close"), extra_seconds=self._grace, shield=True)

    @override
    async def collected(self, stream: Stream, offset: int = 0) -> Collected:
        if self._final and stream in self._final and offset == 0:
            return Collected(*self._final[stream])
        reply = self._address.request("collected", stream=stream, offset=offset)
        return Collected(*await answer(reply))

    @override
    async def resize(self, rows: int, columns: int) -> None:
        await answer(self._address.request("resize", rows=rows, columns=columns))

    @override
    async def foreground(self) -> Foreground | None:
        found = await answer(self._address.request("foreground"))
        return Foreground(*found) if found else None

    @override
    async def signal_foreground(self, signal: TerminalSignal) -> bool:
        return bool(await answer(self._address.request("signal_foreground", name=signal)))


def _not_piped(stream: str) -> NoReturn:
    raise DshError("NOT_PIPED", f"The spawn did not ask for a pipe on {stream}.")
