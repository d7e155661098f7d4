"""What a provider knows, and finds out, while its program works at one task."""

import json
import math
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

import anyio
from anyio.abc import ByteReceiveStream
from pydantic import JsonValue
from typing_extensions import override

from dsh_jsonrpc import Dialect, Peer, RequestHandler, RpcError, connect
from dsh_jsonrpc import NotificationHandler as Listener
from dsh_kernel import DshError
from dsh_llm import Usage
from dsh_sandbox import SandboxMode
from dsh_subagent import Result, StopReason, Task
from dsh_subprocess import Process

MAX_MESSAGE_BYTES = 16 * 2**20

_DIALECT = Dialect("lines", MAX_MESSAGE_BYTES, require_version=False)


class Stdout(ByteReceiveStream):
    """Remembers an opening that is not JSON, which is often the only clue to a wrong command."""

    def __init__(self, stream: ByteReceiveStream) -> None:
        self._stream = stream
        self.stray: bytes | None = None

    @override
    async def receive(self, max_bytes: int = 65536) -> bytes:
        data = await self._stream.receive(max_bytes)
        if self.stray is None:
            self.stray = b"" if data.startswith(b"{") else data
        return data

    @override
    async def aclose(self) -> None:
        await self._stream.aclose()


async def _refuse(method: str, params: JsonValue) -> JsonValue:
    raise RpcError.no_method(method)


@dataclass
class Run:
    task: Task
    cwd: str
    home: str
    """An empty directory, for the program's own files."""
    own_mode: SandboxMode
    """What the program should enforce itself: nothing inside our sandbox, as two do not nest."""
    env: Mapping[str, str]
    """The slot's, revealed."""
    output: str = ""
    """Keep this and `usage` current, so that a failure still reports them."""
    usage: Usage | None = None
    process: Process = field(init=False)
    stdout: Stdout = field(init=False)
    starting: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    _verdict: tuple[StopReason, str | None] | None = None
    _waiting: anyio.CancelScope = field(default_factory=anyio.CancelScope)

    def connect(
        self, on_notification: Listener, on_request: RequestHandler = _refuse
    ) -> AbstractAsyncContextManager[Peer]:
        """Speak JSON-RPC with the program, one message a line."""
        return connect(
            self.stdout,
            self.process.stdin,
            _DIALECT,
            on_request=on_request,
            on_notification=on_notification,
        )

    def started(self) -> None:
        """The program speaks the protocol, so `start_timeout` no longer applies."""
        self.starting.deadline = math.inf

    def result(self, stop_reason: StopReason, diagnostic: str | None = None) -> Result:
        return Result(stop_reason, self.output, diagnostic, usage=self.usage)

    def finish(self, stop_reason: StopReason, diagnostic: str | None = None) -> None:
        """For a notification that ends the task. The first call counts."""
        self._verdict = self._verdict or (stop_reason, diagnostic)
        self._waiting.cancel()

    async def finished(self, peer: Peer) -> Result:
        """Wait for `finish`, which may already have been called."""
        with self._waiting:
            await peer.wait_closed()
        if self._verdict is None:
            raise await peer.wait_closed()
        return self.result(*self._verdict)


def unexpected(method: str, reply: JsonValue) -> DshError:
    return DshError("BAD_REPLY", f"Its answer to {method} makes no sense: {json.dumps(reply)}")


def usage_of(counts: JsonValue, **keys: str) -> Usage | None:
    """Read a program's token counts. `keys` gives its name for each field of `Usage`."""
    if not isinstance(counts, dict):
        return None
    found = {name: counts.get(key) for name, key in keys.items()}
    return Usage(**{name: n for name, n in found.items() if type(n) is int and 0 <= n < 10**12})


def text_of(content: JsonValue) -> str:
    """The text blocks of a message's content, or "" if they are blank."""
    blocks = content if isinstance(content, list) else ()
    texts = (b.get("text") for b in blocks if isinstance(b, dict) and b.get("type") == "text")
    text = "".join(each for each in texts if isinstance(each, str))
    return text if text.strip() else ""
