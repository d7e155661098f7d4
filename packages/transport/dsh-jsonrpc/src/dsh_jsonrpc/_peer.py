import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import NamedTuple

import anyio
import anyio.lowlevel
from anyio.abc import ByteReceiveStream, ByteSendStream, TaskGroup
from pydantic import JsonValue

from dsh_jsonrpc._errors import INTERNAL_ERROR, ConnectionLostError, RpcError
from dsh_jsonrpc._framing import STREAM_ENDED, FrameReader, Framing, frame
from dsh_jsonrpc._messages import (
    Id,
    Malformed,
    Notification,
    Request,
    Response,
    call,
    failure,
    parse,
    serialise,
)
from dsh_kernel import DshError, describe, task_group, unpacks_first

RequestHandler = Callable[[str, JsonValue], Awaitable[JsonValue]]
"""Takes a method and its params, in a task of its own. What it raises becomes an error reply."""

NotificationHandler = Callable[[str, JsonValue], Awaitable[None]]
"""Nothing later is read until it returns, so it may notify but not wait for a reply."""

_log = logging.getLogger("dsh")


@unpacks_first(5)
class Dialect(NamedTuple):
    framing: Framing
    max_bytes: int
    """A larger incoming message ends the connection."""
    require_version: bool = True
    """Whether incoming messages must say `"jsonrpc": "2.0"`. Outgoing ones always do."""
    cancel_method: str | None = None
    """The notification, with `{"id": ...}`, that tells the other end of a cancelled request."""
    max_incoming: int = 256
    """Requests being answered at once. Any more are refused."""
    cancel_key: str = "id"
    """What `cancel_method` calls the request's id."""


class _Pending:
    def __init__(self) -> None:
        self.settled = anyio.Event()
        self.outcome: JsonValue | DshError = None

    def settle(self, outcome: JsonValue | DshError) -> None:
        if not self.settled.is_set():
            self.outcome = outcome
            self.settled.set()


class Peer:
    """One end of a connection, made by `connect`. It has no deadlines: use cancel scopes."""

    def __init__(
        self,
        dialect: Dialect,
        tasks: TaskGroup,
        on_request: RequestHandler,
        on_notification: NotificationHandler,
    ) -> None:
        self._dialect = dialect
        self._tasks = tasks
        self._on_request = on_request
        self._on_notification = on_notification
        self._ids = count(1)
        self._pending: dict[Id, _Pending] = {}
        self._answering: set[anyio.Event] = set()
        self._outbox, self._unsent = anyio.create_memory_object_stream[tuple[bytes, _Pending]](
            math.inf
        )
        self._closed = anyio.Event()
        self._reader_id: int | None = None
        self._lost: ConnectionLostError | None = None

    @property
    def lost(self) -> ConnectionLostError | None:
        """Why no more requests can be made, once that is so."""
        return self._lost

    async def request(self, method: str, params: JsonValue = None) -> JsonValue:
        """The result, or `RpcError`, or `ConnectionLostError`.

        Every notification that came before the reply has been handled when this returns.
        """
        if anyio.get_current_task().id == self._reader_id:
            raise RuntimeError("A notification handler cannot wait for a reply. Start a task.")
        if self._lost:
            raise _fresh(self._lost)
        id_ = next(self._ids)
        body = serialise({"id": id_, **call(method, params)})
        pending = self._pending[id_] = _Pending()
        try:
            # Not waiting for the write lets a dead reader fail a call that is stuck in a full pipe.
            self._queue(body)
            await pending.settled.wait()
        finally:
            del self._pending[id_]
            if not pending.settled.is_set() and (cancel := self._dialect.cancel_method):
                self._queue(serialise(call(cancel, {self._dialect.cancel_key: id_})))
        if isinstance(pending.outcome, DshError):
            raise pending.outcome
        return pending.outcome

    async def notify(self, method: str, params: JsonValue = None) -> None:
        """Return once it is written. Messages go out whole, in the order of the calls."""
        await self._send(serialise(call(method, params)))

    async def wait_closed(self) -> ConnectionLostError:
        """Wait for the connection to end. Replies can still go out if only the input has."""
        await self._closed.wait()
        assert self._lost
        return self._lost

    async def drain(self) -> None:
        """Wait until every request received so far has been answered."""
        for answered in list(self._answering):
            await answered.wait()

    def _queue(self, body: bytes) -> _Pending:
        written = _Pending()
        try:
            self._outbox.send_nowait((frame(body, self._dialect.framing), written))
        except STREAM_ENDED:
            written.settle(_closed())
        return written

    async def _send(self, body: bytes) -> None:
        written = self._queue(body)
        await written.settled.wait()
        if isinstance(written.outcome, DshError):
            raise written.outcome

    async def _reply(self, body: bytes) -> None:
        with suppress(ConnectionLostError):
            await self._send(body)

    async def _write(self, stream: ByteSendStream) -> None:
        """One task writes, so that a cancelled caller cannot leave half a frame behind."""
        async for data, written in self._unsent:
            try:
                await stream.send(data)
                written.settle(None)
            except STREAM_ENDED:
                self._lose(_closed())
            finally:
                written.settle(_closed())

    async def _read(self, stream: ByteReceiveStream) -> None:
        self._reader_id = anyio.get_current_task().id
        frames = FrameReader(stream, self._dialect.framing, self._dialect.max_bytes)
        while True:
            try:
                body = await frames.read()
            except ConnectionLostError as error:
                return self._lose(error)
            await self._dispatch(parse(body, self._dialect.require_version))
            # Lets a request's handler start before the next message, and a flood be cancelled.
            await anyio.lowlevel.checkpoint()

    async def _dispatch(self, message: Request | Notification | Response | Malformed) -> None:
        match message:
            case Response(id_, outcome):
                if pending := self._pending.get(id_):
                    pending.settle(outcome)
            case Notification(method, params):
                try:
                    await self._on_notification(method, params)
                except Exception as error:
                    _log.error("The notification %.80r failed: %s", method, describe(error))
            case Malformed(id_, refusal):
                await self._reply(serialise(failure(id_, refusal)))
            case Request(id_) if len(self._answering) >= self._dialect.max_incoming:
                busy = RpcError(INTERNAL_ERROR, "Too many requests at once. Wait for some replies.")
                await self._reply(serialise(failure(id_, busy)))
            case Request():
                self._answering.add(answered := anyio.Event())
                self._tasks.start_soon(self._answer, message, answered)

    async def _answer(self, request: Request, answered: anyio.Event) -> None:
        try:
            try:
                result = await self._on_request(request.method, request.params)
                body = serialise({"id": request.id, "result": result})
            except Exception as error:
                body = serialise(failure(request.id, _as_reply(error)))
            await self._reply(body)
        finally:
            self._answering.remove(answered)
            answered.set()

    def _lose(self, error: ConnectionLostError) -> None:
        self._lost = self._lost or error
        self._closed.set()
        for pending in self._pending.values():
            pending.settle(_fresh(self._lost))

    def _close(self) -> None:
        self._lose(_closed())
        with self._outbox, self._unsent, suppress(anyio.WouldBlock):
            while True:
                _, written = self._unsent.receive_nowait()
                written.settle(_closed())


def _closed() -> ConnectionLostError:
    return ConnectionLostError("RPC_CLOSED", "The connection is closed.")


def _fresh(error: ConnectionLostError) -> ConnectionLostError:
    """Raising one exception many times would grow its traceback."""
    return ConnectionLostError(error.code, str(error))


def _as_reply(error: Exception) -> RpcError:
    if isinstance(error, RpcError):
        return error
    data: JsonValue = {"code": error.code} if isinstance(error, DshError) else None
    return RpcError(INTERNAL_ERROR, describe(error), data)


async def _refuse(method: str, params: JsonValue) -> JsonValue:
    raise RpcError.no_method(method)


async def _ignore(method: str, params: JsonValue) -> None:
    pass


@asynccontextmanager
async def connect(
    incoming: ByteReceiveStream,
    outgoing: ByteSendStream,
    dialect: Dialect,
    *,
    on_request: RequestHandler = _refuse,
    on_notification: NotificationHandler = _ignore,
) -> AsyncIterator[Peer]:
    """Talk over two streams, which stay the caller's to close.

    No handler runs before the block's first `await`. Leaving the block cancels the handlers and
    fails the pending calls.
    """
    peer = None
    try:
        async with task_group() as tasks:
            peer = Peer(dialect, tasks, on_request, on_notification)
            tasks.start_soon(peer._write, outgoing)
            tasks.start_soon(peer._read, incoming)
            yield peer
    finally:
        if peer:
            peer._close()
