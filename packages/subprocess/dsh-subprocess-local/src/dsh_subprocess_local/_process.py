"""The host's process and pipes, in the seam's types."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream
from typing_extensions import override

import dsh_process_tree as host
from dsh_kernel import DshError
from dsh_portable.errors import HostError
from dsh_subprocess import Collected, Exit, Foreground, Process, Stream, Terminal, TerminalSignal


@contextmanager
def seam_errors() -> Iterator[None]:
    try:
        yield
    except HostError as error:
        raise DshError(error.code, str(error)) from None


class LocalProcess(Process):
    def __init__(self, process: host.Process, *, has_stdin: bool) -> None:
        self._process = process
        self._stdin = _Input(process.stdin) if has_stdin else None
        self._outputs = {name: _Output(reader) for name, reader in process.readers.items()}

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
        with seam_errors():
            return Exit(*await self._process.wait())

    @override
    async def terminate(self) -> None:
        await self._process.terminate()

    @override
    async def collected(self, stream: Stream, offset: int = 0) -> Collected:
        with seam_errors():
            return Collected(*self._process.collected(stream, offset))


class LocalTerminal(LocalProcess, Terminal):
    @override
    async def resize(self, rows: int, columns: int) -> None:
        with seam_errors():
            self._process.resize(host.Size(rows, columns))

    @override
    async def foreground(self) -> Foreground | None:
        found = self._process.foreground()
        return Foreground(*found) if found else None

    @override
    async def signal_foreground(self, signal: TerminalSignal) -> bool:
        return self._process.signal_foreground(signal)


def _not_piped(stream: str) -> NoReturn:
    raise DshError("NOT_PIPED", f"The spawn did not ask for a pipe on {stream}.")


class _Input(ByteSendStream):
    def __init__(self, writer: host.Writer) -> None:
        self._writer = writer
        self._closed = False

    @override
    async def send(self, item: bytes) -> None:
        await anyio.lowlevel.checkpoint()
        if self._closed:
            raise anyio.ClosedResourceError
        try:
            await self._writer.write(item)
        except BrokenPipeError:
            raise anyio.BrokenResourceError from None

    @override
    async def aclose(self) -> None:
        self._closed = True
        self._writer.finish()


class _Output(ByteReceiveStream):
    def __init__(self, reader: host.Reader) -> None:
        self._reader = reader

    @override
    async def receive(self, max_bytes: int = 65536) -> bytes:
        await anyio.lowlevel.checkpoint()
        if data := await self._reader.read(max_bytes):
            return data
        raise anyio.EndOfStream

    @override
    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._reader.close()
