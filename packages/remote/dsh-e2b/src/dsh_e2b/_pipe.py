"""A shell in the sandbox, as one long command of the SDK."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from e2b import AsyncCommandHandle, AsyncSandbox
from typing_extensions import override

from dsh_e2b._sandbox import said
from dsh_kernel import task_group
from dsh_remote import RemoteError
from dsh_remote_channel import SHELL, Pipe, printable

_STDERR_CHARS = 4096
_HANG_UP_SECONDS = 2.0


@asynccontextmanager
async def open_pipe(sandbox: AsyncSandbox) -> AsyncIterator[Pipe]:
    pipe = _CommandPipe(f"E2B sandbox {sandbox.sandbox_id}")
    with pipe.incoming, pipe.heard:
        await pipe.start(sandbox)
        try:
            async with task_group() as tasks:
                tasks.start_soon(pipe.watch)
                yield pipe
        finally:
            await pipe.hang_up()


class _CommandPipe(Pipe):
    carries_bytes = False  # The SDK decodes output as UTF-8.
    _command: AsyncCommandHandle[None]

    def __init__(self, name: str) -> None:
        self._name = name
        self._stderr = ""
        self.incoming, self.heard = anyio.create_memory_object_stream[str](16)

    async def start(self, sandbox: AsyncSandbox) -> None:
        try:
            self._command = await sandbox.commands.run(
                f"exec {SHELL}",
                background=True,
                stdin=True,
                timeout=0,
                on_stdout=self.incoming.send,
                on_stderr=self._note,
                retain_output=False,
                shell=[SHELL, "-c"],  # The default would run the login profile.
            )
        except Exception as error:
            self._note(said(error))
            raise await self.failure() from None

    async def watch(self) -> None:
        with self.incoming:
            try:
                await self._command.wait()
            except Exception as error:
                self._note(f" {said(error)}")

    async def hang_up(self) -> None:
        # With its input closed, the helper need not wait for its lease to end.
        with anyio.move_on_after(_HANG_UP_SECONDS, shield=True), suppress(Exception):
            await self._command.close_stdin()
        with anyio.move_on_after(_HANG_UP_SECONDS, shield=True):
            await self._command.disconnect()

    @override
    async def send(self, data: bytes) -> None:
        try:
            await self._command.send_stdin(data)
        except Exception as error:
            # Part of a frame may be missing now, so nothing more can be sent.
            self._note(said(error))
            self.incoming.close()
            raise BrokenPipeError from None

    @override
    async def receive(self) -> bytes:
        with suppress(anyio.EndOfStream):
            return (await self.heard.receive()).encode()
        return b""

    @override
    async def failure(self) -> RemoteError:
        cause = printable(self._stderr) or "it ended without a word"
        message = f"{self._name} runs no command: {cause}. If it has ended, restart dsh."
        return RemoteError("E2B_UNAVAILABLE", message)

    def _note(self, text: str) -> None:
        self._stderr = (self._stderr + text)[-_STDERR_CHARS:]
