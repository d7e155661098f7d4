"""One HTTP/1.1 connection, with h11 for the protocol.

A general client would add a tenth to every launch and to every step, for features that a
stream of POSTs to one address never uses.
"""

import selectors
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress

import anyio
import h11
from anyio.abc import ByteStream, SocketAttribute


class Connection:
    def __init__(self, stream: ByteStream) -> None:
        self.stream = stream
        self._state = h11.Connection(h11.CLIENT)
        self._idle_since = 0.0

    async def request(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes = b""
    ) -> h11.Response:
        """Send a request, and wait for the head of its response."""
        sized = {**headers, "content-length": str(len(body))} if body else headers
        head = h11.Request(method=method, target=target, headers=list(sized.items()))
        events = (head, h11.Data(data=body), h11.EndOfMessage())
        # A server may refuse a large body and hang up before it is sent. Its answer says why.
        with suppress(anyio.BrokenResourceError):
            for data in filter(None, map(self._state.send, events)):
                await self.stream.send(data)
        while not isinstance(event := await self._next_event(), h11.Response):
            pass
        return event

    async def body(self) -> AsyncGenerator[bytes]:
        while isinstance(event := await self._next_event(), h11.Data):
            yield bytes(event.data)

    def rest(self) -> bool:
        """Get ready for another request, if the last response was read to its end."""
        if (self._state.our_state, self._state.their_state) != (h11.DONE, h11.DONE):
            return False
        self._state.start_next_cycle()
        self._idle_since = anyio.current_time()
        return not self._state.trailing_data[0]

    def is_fresh(self, max_idle_seconds: float) -> bool:
        """An idle connection has something to read only when the server has closed it."""
        descriptor = self.stream.extra(SocketAttribute.raw_socket).fileno()
        if descriptor < 0 or anyio.current_time() - self._idle_since > max_idle_seconds:
            return False
        with selectors.DefaultSelector() as selector:
            selector.register(descriptor, selectors.EVENT_READ)
            return not selector.select(0)

    async def aclose(self) -> None:
        await anyio.aclose_forcefully(self.stream)

    async def _next_event(self) -> object:
        while (event := self._state.next_event()) is h11.NEED_DATA:
            try:
                self._state.receive_data(await self.stream.receive())
            except anyio.EndOfStream:
                if self._state.their_state is h11.SEND_RESPONSE:
                    raise ConnectionError("it was closed before any answer") from None
                self._state.receive_data(b"")
        return event
