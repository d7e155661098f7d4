"""One response, from its bytes to a draft."""

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager

import anyio
from pydantic_core import from_json

from dsh_http import Response
from dsh_kernel import describe
from dsh_llm import LlmError, OnDelta
from dsh_llm_http._endpoint import Endpoint
from dsh_llm_http._failures import refusal, stream_failure
from dsh_llm_http._sse import EventParser
from dsh_llm_http.wire import Draft, Json

_MAX_ERROR_BYTES = 64 * 1024
_ERROR_SECONDS = 5
_USAGE_SECONDS = 5
"""How long a finished answer waits for the token counts that may trail it."""
_DRAIN_SECONDS = 0.25
"""How long the last event waits for the end of the body, without which a connection is lost."""
_THINKING_SECONDS = 3600
"""How long signs of life alone can keep a call going."""


class Receiver:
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
        self._progressed_at = anyio.current_time()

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
        before, pulses = (draft.size, draft.ending, draft.is_over), draft.pulses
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
        now = anyio.current_time()
        if has_progressed := before != (draft.size, draft.ending, draft.is_over):
            self._progressed_at = now
        is_thinking = draft.pulses > pulses and now < self._progressed_at + _THINKING_SECONDS
        if has_progressed or is_thinking:
            wait = _DRAIN_SECONDS if draft.is_over else _USAGE_SECONDS if draft.ending else None
            self.deadline.deadline = now + min(wait or self._patience, self._patience)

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
