"""One session's use of one server: a queue, a deadline, and a new process when one is needed."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
from pydantic import ValidationError

from dsh_jsonrpc import METHOD_NOT_FOUND, ConnectionLostError, RpcError
from dsh_lsp import Answer, LspError
from dsh_lsp_stdio._client import Client
from dsh_lsp_stdio._server import Server
from dsh_sandbox import anew_if_outdated

T = TypeVar("T")
Question = Callable[[Client], Awaitable[Answer[T]]]

_CONTENT_MODIFIED, _SERVER_CANCELLED = -32801, -32802
_BUSY = "The server is still loading or indexing, so this may be incomplete."
_UNWATCHED = "The workspace is too large to follow: changes to other files may have been missed."


class Connection:
    def __init__(self, name: str, start: Callable[[], Server], timeout: float) -> None:
        self._name = name
        self._start = start
        self._timeout = timeout
        self._turn = anyio.Lock()
        self._closed = False
        self.server: Server | None = None

    def close(self) -> None:
        self._closed = True
        if self.server:
            self.server.stop()

    async def ask(self, question: Question[T]) -> Answer[T]:
        try:
            return await self._within_deadline(question)
        except LspError as error:
            code, what = error.code, str(error)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"][:6]))
            code, what = (
                "LSP_MALFORMED_RESPONSE",
                f"gave a malformed answer: {field} {first['msg']}",
            )
        except RpcError as error:
            code, what = "LSP_REQUEST_FAILED", f"refused: {error!s:.1000}"
            if error.number == METHOD_NOT_FOUND:
                code = "LSP_UNSUPPORTED_OPERATION"
            elif error.number in (_CONTENT_MODIFIED, _SERVER_CANCELLED):
                code, what = "LSP_NOT_READY", "is not ready: it is still loading. Ask again."
        raise LspError(code, f"The language server {self._name} {what}")

    async def _within_deadline(self, question: Question[T]) -> Answer[T]:
        with anyio.move_on_after(self._timeout):
            async with self._turn:
                try:
                    return await self._with_one_retry(question)
                finally:
                    if self.server:
                        self.server.rest()
        stopped = self.server and await self.server.stop_unless_it_responds()
        outlook = "It was stopped, and the next call starts it again" if stopped else "It is busy"
        message = (
            f"gave no answer in {self._timeout:g} seconds. {outlook}; search the text instead."
        )
        raise LspError("LSP_TIMEOUT", message)

    async def _with_one_retry(self, question: Question[T]) -> Answer[T]:
        """A process that was running may have died of something else. A new one gets no retry."""
        if (server := self.server) and server.usable:
            try:
                client = await server.client()
                changes = await server.tree.look()
                if not changes.packages:
                    await client.report_changes(changes.files)
                    return _qualified(await question(client), server, client)
            except ConnectionLostError:
                pass
            server.stop()
        server, client = await anew_if_outdated(self._started)
        try:
            return _qualified(await question(client), server, client)
        except ConnectionLostError:
            raise await server.failure() from None

    async def _started(self) -> tuple[Server, Client]:
        if self._closed:
            raise LspError("LSP_SERVER_FAILED", "was stopped, as its session changed. Ask again.")
        server = self.server = self._start()
        return server, await server.client()


def _qualified(answer: Answer[T], server: Server, client: Client) -> Answer[T]:
    doubts = {_BUSY: client.busy, _UNWATCHED: not server.tree.complete}
    return Answer(answer.items, (*answer.doubts, *(text for text, so in doubts.items() if so)))
