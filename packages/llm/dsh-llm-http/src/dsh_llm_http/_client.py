"""One request, from its bytes to its reply."""

from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import contextmanager

import anyio
from pydantic_core import from_json

from dsh_kernel import describe
from dsh_llm import LlmError, OnDelta, Reply, Request, TextDelta
from dsh_llm_http._connections import Connections, Response
from dsh_llm_http._endpoint import Endpoint
from dsh_llm_http._failures import refusal, stream_failure
from dsh_llm_http._history import EncodedHistory
from dsh_llm_http._settings import EndpointConfig
from dsh_llm_http._sse import EventParser
from dsh_llm_http.wire import Draft, Encoded, Json, Wire, dump

_HEADERS = {
    "content-type": "application/json",
    "accept": "text/event-stream",
    "accept-encoding": "identity",
    "user-agent": "dsh",
}
_MAX_ERROR_BYTES = 64 * 1024
_ERROR_SECONDS = 5
_USAGE_SECONDS = 5
"""How long a finished answer waits for the token counts that may trail it."""
_DRAIN_SECONDS = 0.25
"""How long the last event waits for the end of the body, without which a connection is lost."""


class Client:
    def __init__(self, wire: Wire, config: EndpointConfig, slot: str) -> None:
        self._wire = wire
        self._config = config
        self._slot = slot
        self._history = EncodedHistory(wire.encode)
        self._connections = Connections()

    async def ask(self, endpoint: Endpoint, request: Request, on_delta: OnDelta) -> Reply:
        history = self._history.encode(request)
        path = self._wire.path(endpoint.url.path.rstrip("/"))
        headers = _HEADERS | self._wire.headers(endpoint.key) | endpoint.headers
        body = self._body(request, history.encoded)
        draft = Draft()
        patience = self._config.progress_timeout
        receiver = _Receiver(endpoint, draft, self._wire.reader(draft), on_delta, patience)
        try:
            with receiver.deadline:
                async with self._connections.post(endpoint, path, headers, body) as response:
                    await receiver.receive(response)
        except LlmError as error:
            if not (error.code == "TRANSPORT" and draft.ending):
                raise
        if receiver.deadline.cancelled_caught and not draft.ending:
            message = f"{endpoint.address} made no progress for {patience:g} s."
            remedy = f"If the model is just slow, raise [{self._slot}] progress_timeout."
            raise LlmError.of("TIMEOUT", f"{message} {remedy}")
        reply, held_text = draft.finish(history.call_ids)
        if held_text:
            on_delta(TextDelta(held_text))
        return reply

    async def aclose(self) -> None:
        await self._connections.aclose()

    def _body(self, request: Request, history: Sequence[Encoded]) -> bytes:
        """The messages come last, so that each request starts with the bytes of the one before."""
        fields = self._wire.fields(request) | self._config.extra_body
        head = dump({name: value for name, value in fields.items() if value is not None})
        messages = self._wire.messages(request, history)
        return b"".join((head[:-1], b',"messages":[', *messages, b"]}"))


class _Receiver:
    """Reads one response into a draft. Only progress moves the deadline: keep-alives do not."""

    def __init__(
        self,
        endpoint: Endpoint,
        draft: Draft,
        read_event: Callable[[Json], None],
        on_delta: OnDelta,
        patience: float,
    ) -> None:
        self.deadline = anyio.move_on_after(patience)
        self._endpoint = endpoint
        self._draft = draft
        self._read_event = read_event
        self._on_delta = on_delta
        self._patience = patience
        self._parser = EventParser()
        self._has_events = False

    async def receive(self, response: Response) -> None:
        status, headers, chunks = response
        if status != 200:
            raise refusal(self._endpoint, status, headers, await _error_body(chunks))
        start = bytearray()
        async for chunk in chunks:
            if not self._has_events and len(start) < _MAX_ERROR_BYTES:
                start += chunk
            self._feed(chunk)
        self._feed_unterminated_event()
        is_labelled = "event-stream" in headers.get("content-type", "")
        if not self._has_events and (start.lstrip().startswith(b"{") or not is_labelled):
            raise refusal(self._endpoint, 200, headers, bytes(start))

    def _feed(self, chunk: bytes) -> None:
        draft = self._draft
        before = (draft.size, draft.ending, draft.is_over)
        with self._blaming_the_server():
            for data in self._parser.feed(chunk):
                self._has_events = True
                if draft.is_over or draft.error is not None:
                    break
                self._read(data)
            deltas = draft.take_deltas()
        for delta in deltas:
            self._on_delta(delta)
        if draft.error is not None:
            raise stream_failure(self._endpoint, draft.error)
        if before != (draft.size, draft.ending, draft.is_over):
            wait = _DRAIN_SECONDS if draft.is_over else _USAGE_SECONDS if draft.ending else None
            wait = min(wait or self._patience, self._patience)
            self.deadline.deadline = anyio.current_time() + wait

    def _feed_unterminated_event(self) -> None:
        """Some servers leave out the last blank line. Half an event only means a cut stream."""
        try:
            self._feed(b"\n\n")
        except LlmError as error:
            if error.code != "MALFORMED_RESPONSE":
                raise

    def _read(self, data: bytes) -> None:
        try:
            event = from_json(data)
        except ValueError:
            if data.strip() == b"[DONE]":
                self._draft.ending = self._draft.ending or "stop"
                self._draft.is_over = True
                return
            if not data.strip():
                return
            # Slower, but it takes broken UTF-8 and a character that is split between events.
            import json

            event = json.loads(data.decode(errors="replace"))
        self._read_event(event)

    @contextmanager
    def _blaming_the_server(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            why = self._endpoint.quote(describe(error))
            message = f"{self._endpoint.address} sent a stream that cannot be read ({why})."
            raise LlmError.of("MALFORMED_RESPONSE", f"{message} Try again.") from None


async def _error_body(chunks: AsyncGenerator[bytes]) -> bytes:
    body = bytearray()
    with anyio.move_on_after(_ERROR_SECONDS):
        async for chunk in chunks:
            body += chunk
            if len(body) > _MAX_ERROR_BYTES:
                break
    return bytes(body)
