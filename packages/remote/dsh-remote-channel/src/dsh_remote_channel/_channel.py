"""Many calls on one pipe, and the heartbeat that shows when it has died."""

import binascii
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count

import anyio
from typing_extensions import override

from dsh_host.remote.frames import FRAME_BYTES, Message, Outbox, Parser
from dsh_kernel import task_group
from dsh_portable.errors import HostError
from dsh_remote import LOST, Channel, RemoteError, Reply
from dsh_remote_channel._pipe import Pipe, printable

_GREETING = 0


class _Pending(Reply):
    def __init__(self) -> None:
        self._settled = anyio.Event()
        self._outcome: object = None

    def settle(self, outcome: object) -> None:
        self._outcome = outcome
        self._settled.set()

    @override
    async def result(self) -> object:
        await self._settled.wait()
        if isinstance(self._outcome, RemoteError):
            raise RemoteError(self._outcome.code, str(self._outcome))
        return self._outcome


class PipeChannel(Channel):
    def __init__(self, pipe: Pipe, name: str, lease: float, warn: Callable[[str], None]) -> None:
        self._pipe = pipe
        self._name = name
        self._lease = lease
        self._warn = warn
        self._outbox = Outbox()
        self._wanted = anyio.Event()
        self._numbers = count(_GREETING + 1)
        self._heard = True
        self._loss: RemoteError | None = None
        self.greeting = _Pending()
        self._pending = {_GREETING: self.greeting}
        self.ended = anyio.Event()

    @override
    def request(self, operation: str, arguments: Mapping[str, object], body: bytes = b"") -> Reply:
        reply, number = _Pending(), next(self._numbers)
        if self._loss:
            reply.settle(self._loss)
            return reply
        try:
            self._send({"id": number, "operation": operation, "arguments": arguments}, body)
        except HostError as error:
            raise RemoteError(error.code, str(error)) from None
        self._pending[number] = reply
        return reply

    @override
    def tell(self, operation: str, arguments: Mapping[str, object]) -> None:
        if not self._loss:
            self._send({"operation": operation, "arguments": arguments})

    async def run(self) -> None:
        """Carry messages until the connection is lost."""
        try:
            async with task_group() as tasks:
                tasks.start_soon(self._write)
                tasks.start_soon(self._read)
                tasks.start_soon(self._beat)
                await self.ended.wait()
        finally:
            self._lose("dsh closed it")

    def _send(self, head: Mapping[str, object], body: bytes = b"") -> None:
        self._outbox.put(head, body)
        self._wanted.set()

    async def _write(self) -> None:
        # If this fails, the reader hears why, or else the heartbeat stops.
        with suppress(OSError):
            while True:
                while data := self._outbox.take():
                    await self._pipe.send(data)
                self._wanted = anyio.Event()
                await self._wanted.wait()

    async def _read(self) -> None:
        parser = Parser()
        decode = bytes if self._pipe.carries_bytes else _Base64Lines().feed
        try:
            while data := await self._pipe.receive():
                self._heard = True
                for message in parser.feed(decode(data)):
                    self._deliver(message)
        except (HostError, OSError) as error:
            self._lose(str(error))
        self._lose("it was closed")

    async def _beat(self) -> None:
        # Beats are counted, not seconds: a pause of this process is not the far side's silence.
        missed = 0
        while missed < 3:
            self._heard = False
            await anyio.sleep(self._lease / 3)
            self._send({})
            missed = 0 if self._heard else missed + 1
        self._lose(f"nothing came for {self._lease:g} s")

    def _deliver(self, message: Message) -> None:
        head, number = message.head, message.head.get("id")
        if "notice" in head:
            self._warn(f"On {self._name}: {printable(str(head['notice']))}")
        elif isinstance(number, int) and (reply := self._pending.pop(number, None)):
            if "code" in head:
                reply.settle(RemoteError(str(head["code"]), str(head.get("message"))))
            else:
                reply.settle(head.get("value", message.body))

    def _lose(self, why: str) -> None:
        if self._loss:
            return
        self._loss = RemoteError(
            LOST,
            f"The connection to {self._name} was lost ({why}), so the outcome is unknown. "
            "Whatever ran there is being ended. The next call reconnects: "
            "check what was done before you repeat it.",
        )
        while self._pending:
            self._pending.popitem()[1].settle(self._loss)
        self.ended.set()


class _Base64Lines:
    def __init__(self) -> None:
        self._partial = b""

    def feed(self, text: bytes) -> bytes:
        *lines, self._partial = (self._partial + text).split(b"\n")
        if len(self._partial) <= 8 * FRAME_BYTES:
            with suppress(binascii.Error):
                return b"".join(binascii.a2b_base64(line, strict_mode=True) for line in lines)
        raise HostError("REMOTE_PROTOCOL", "it sent text that is not the helper's")
