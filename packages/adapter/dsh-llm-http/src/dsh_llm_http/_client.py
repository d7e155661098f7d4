"""One request, in a form that its server takes."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import anyio
from pydantic_core import from_json

import dsh_http
from dsh_llm import LlmError, ModelInfo, OnDelta, Reply, Request, TextDelta
from dsh_llm_http._endpoint import Endpoint
from dsh_llm_http._failures import Complaint, RefusedError
from dsh_llm_http._history import EncodedHistory, Transcript
from dsh_llm_http._receiver import Receiver
from dsh_llm_http._settings import EndpointConfig
from dsh_llm_http.state import bound
from dsh_llm_http.wire import Draft, Json, Wire, dump

_HEADERS = {
    "content-type": "application/json",
    "accept": "text/event-stream",
    "accept-encoding": "identity",
}
_MOST_FORMS = 6
_MAX_LOOKUP_BYTES = 16 << 20
_ABOUT_STATE = (
    r"signature|encrypted.content|different conversation|reasoning_details|thinking.? block"
    r"|without its required|item with id"
)


class _Dialect(NamedTuple):
    wire: Wire
    history: EncodedHistory

    @classmethod
    def of(cls, wire: Wire) -> "_Dialect":
        # A subclass that overrides only `messages` expects one `Encoded` for each message.
        owner = next(kind for kind in type(wire).__mro__ if "messages" in vars(kind))
        merge = wire.merged if "merged" in vars(owner) else lambda _: None
        return cls(wire, EncodedHistory(wire.encode, binds=wire.binds, merge=merge))


class _Form(NamedTuple):
    """A request as one dialect writes it."""

    dialect: _Dialect
    transcript: Transcript
    path: str
    body: bytes


class Client:
    def __init__(self, wire: Wire, config: EndpointConfig, slot: str) -> None:
        self._wire = wire
        self._config = config
        self._slot = slot
        self._dialects: dict[tuple[str, str], _Dialect] = {}
        """By address and model, the last that got an answer."""
        self._http = dsh_http.Client()

    async def ask(
        self, endpoint: Endpoint, request: Request, on_delta: OnDelta, info: ModelInfo
    ) -> Reply:
        key = (endpoint.address, request.config.route)
        dialect = self._dialects.get(key) or _Dialect.of(self._wire.for_model(info))
        form, refusals = self._write(dialect, endpoint, request), list[RefusedError]()
        tried = []
        while True:
            tried.append((form.path, form.body))
            try:
                reply = await self._send(form, endpoint, on_delta)
            except RefusedError as refused:
                refusals.append(refused)
                forms = (
                    self._write(each, endpoint, request)
                    for each in _alternatives(form.dialect, refused.complaint, request)
                )
                other = next((f for f in forms if (f.path, f.body) not in tried), None)
                if other is None or len(refusals) == _MOST_FORMS:
                    # That another path does not exist says less than the refusal that led there.
                    raise refusals[0 if refused.code == "HTTP_404" else -1] from None
                form = other
            else:
                self._dialects[key] = form.dialect
                return bound(reply, form.transcript.digest)

    async def look_up(
        self, endpoint: Endpoint, path: str, body: Json | None, seconds: float
    ) -> object:
        """The JSON at `path`, or `None` if the server does not give it in time."""
        headers = _headers(self._wire, endpoint) | {"accept": "application/json"}
        data, sent = bytearray(), dump(body) if body else None
        with anyio.move_on_after(seconds):
            async with self._request(endpoint, path, headers, sent) as response:
                async for chunk in response.chunks:
                    data += chunk
                    if len(data) > _MAX_LOOKUP_BYTES:
                        return None
            try:
                return from_json(data) if response.status == 200 else None
            except ValueError:
                pass
        return None

    async def aclose(self) -> None:
        await self._http.aclose()

    @asynccontextmanager
    async def _request(
        self, endpoint: Endpoint, path: str, headers: dict[str, str], body: bytes | None
    ) -> AsyncIterator[dsh_http.Response]:
        path, _, query = path.partition("?")
        query = "&".join(filter(None, (query, endpoint.url.query)))
        url = endpoint.url._replace(path=path, query=query)
        wording = dsh_http.Wording(endpoint.address, endpoint.url_source, endpoint.secrets)
        try:
            async with self._http.send(url, headers, body, wording) as response:
                yield response
        except dsh_http.HttpError as error:
            raise LlmError.of(error.code, str(error)) from None

    def _write(self, dialect: _Dialect, endpoint: Endpoint, request: Request) -> _Form:
        """The messages come last, so that each request starts with the bytes of the one before."""
        wire, transcript = dialect.wire, dialect.history.encode(request)
        fields = wire.fields(request) | self._config.extra_body
        head = dump({name: value for name, value in fields.items() if value is not None})
        messages = wire.messages(request, transcript.encoded)
        body = b"".join((head[:-1], f',"{wire.messages_key}":['.encode(), *messages, b"]}"))
        return _Form(dialect, transcript, wire.path(endpoint.url.path.rstrip("/")), body)

    async def _send(self, form: _Form, endpoint: Endpoint, on_delta: OnDelta) -> Reply:
        wire, draft, patience = form.dialect.wire, Draft(), self._config.progress_timeout
        headers = _headers(wire, endpoint)
        receiver = Receiver(endpoint, draft, wire.reader(draft), on_delta, patience)
        try:
            with receiver.deadline:
                async with self._request(endpoint, form.path, headers, form.body) as answer:
                    await receiver.receive(answer)
        except LlmError as error:
            if not (error.code == "TRANSPORT" and draft.ending):
                raise
        if receiver.deadline.cancelled_caught and not draft.ending:
            message = f"{endpoint.address} made no progress for {patience:g} s."
            remedy = f"If the model is just slow, raise [{self._slot}] progress_timeout."
            raise LlmError.of("TIMEOUT", f"{message} {remedy}")
        reply, held_text = draft.finish(form.transcript.call_ids)
        if held_text:
            on_delta(TextDelta(held_text))
        return reply


def _alternatives(dialect: _Dialect, complaint: Complaint, request: Request) -> Iterator[_Dialect]:
    if wire := dialect.wire.adapted(complaint):
        yield _Dialect.of(wire)
    # Such as after a change of key, since one account cannot read what another sealed.
    if complaint.mentions(_ABOUT_STATE):
        dialect.history.disown(request.messages)
        yield dialect


def _headers(wire: Wire, endpoint: Endpoint) -> dict[str, str]:
    if endpoint.is_bearer:
        keyed = wire.headers(None) | {"authorization": f"Bearer {endpoint.key}"}
    else:
        keyed = wire.headers(endpoint.key)
    return _HEADERS | keyed | endpoint.headers
