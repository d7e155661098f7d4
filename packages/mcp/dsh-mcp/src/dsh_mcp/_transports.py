"""Streams of protocol messages, over a process's pipes or over HTTP."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.client.oauth import Challenge
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from pydantic import ValidationError
from typing_extensions import override

from dsh_http import Route, route_to
from dsh_kernel import DshError, reveal, task_group
from dsh_mcp._config import McpConfig, address_of
from dsh_mcp._stdio import exit_of
from dsh_process_tree import Process

MAX_MESSAGE_BYTES = 64 << 20
_TOO_LARGE = f"it sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB"
_HEADER_VALUE = re.compile(r"[\t -~]*")

Lost = Callable[[str], None]
"""Hears why the connection is of no more use."""


@asynccontextmanager
async def over_pipes(process: Process, lost: Lost) -> AsyncIterator[Any]:
    """The SDK's own would start the process, which then could outlive a killed harness."""
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def watch() -> None:
        # A child of the server may keep the pipe open.
        await process.wait()
        lost(await exit_of(process))

    with to_client, incoming, outgoing, from_client:
        async with task_group() as tasks:
            tasks.start_soon(_read, process, to_client, lost)
            tasks.start_soon(_write, process, from_client)
            tasks.start_soon(watch)
            yield incoming, outgoing


async def _read(process: Process, client: ObjectSendStream[SessionMessage], lost: Lost) -> None:
    pending = bytearray()
    while chunk := await process.readers["stdout"].read(1 << 20):
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                # Banners and log lines on stdout are common, and harmless.
                with suppress(ValidationError, anyio.BrokenResourceError):
                    text = line.decode("utf-8-sig", "replace")
                    message = types.jsonrpc_message_adapter.validate_json(text, by_name=False)
                    await client.send(SessionMessage(message))
        if len(pending) > MAX_MESSAGE_BYTES:
            return lost(_TOO_LARGE)
    return lost(await exit_of(process))


async def _write(process: Process, client: ObjectReceiveStream[SessionMessage]) -> None:
    async for each in client:
        # The reader reports a server that is gone, and knows more about why.
        with suppress(BrokenPipeError):
            line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            await process.stdin.write(line.encode() + b"\n")


class _CappedBody(httpx2.AsyncByteStream):
    """A response's body, unpacked here so that compression cannot hide its size."""

    def __init__(self, response: httpx2.Response, lost: Lost) -> None:
        self._packed = httpx2.Response(200, headers=response.headers, stream=response.stream)
        self._lost = lost
        response.headers.pop("content-encoding", None)

    @override
    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async with aclosing(self._packed.aiter_bytes()) as chunks:
            async for chunk in chunks:
                if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                    self._lost(_TOO_LARGE)
                    return
                yield chunk

    @override
    async def aclose(self) -> None:
        await self._packed.aclose()


class _WatchedEvents(httpx2.AsyncByteStream):
    """The older transport's one stream. The SDK would miss its end until the next call."""

    def __init__(self, response: httpx2.Response, lost: Lost) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        self._stream = response.stream
        self._lost = lost

    @override
    async def __aiter__(self) -> AsyncIterator[bytes]:
        with suppress(httpx2.TransportError):
            async for chunk in self._stream:
                yield chunk
        self._lost("it ended its stream of events")

    @override
    async def aclose(self) -> None:
        await self._stream.aclose()


class _Routed(httpx2.AsyncBaseTransport):
    """The SDK needs an httpx client, which would read the proxy variables in its own way."""

    def __init__(self) -> None:
        self._transports: dict[Route, httpx2.AsyncHTTPTransport] = {}

    @override
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # For each request, since the SDK follows a redirect from HTTP to HTTPS.
        route = route_to(urlsplit(str(request.url)))
        if route not in self._transports:
            proxy = route.proxy and httpx2.Proxy(
                route.proxy.address, headers=route.proxy.headers, ssl_context=route.proxy_tls
            )
            self._transports[route] = httpx2.AsyncHTTPTransport(
                verify=route.tls or True, trust_env=False, proxy=proxy or None
            )
        return await self._transports[route].handle_async_request(request)

    @override
    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()


def routed_client(**options: Any) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=_Routed(), **options)


def headers_of(config: McpConfig) -> dict[str, str]:
    headers = {name: reveal(value).strip() for name, value in config.headers.items()}
    if config.bearer_token:
        headers["Authorization"] = f"Bearer {reveal(config.bearer_token).strip()}"
    for name, value in headers.items():
        if not _HEADER_VALUE.fullmatch(value):
            raise DshError("INVALID_HEADER", f"the header {name} must be one line of ASCII")
    return headers


@asynccontextmanager
async def over_http(config: McpConfig, auth: httpx2.Auth | None, lost: Lost) -> AsyncIterator[Any]:
    url, is_sse = address_of(config), config.transport == "sse"

    async def check(response: httpx2.Response) -> None:
        status, method = response.status_code, response.request.method
        is_for_auth = auth and Challenge.from_response(response, url)
        kind = response.headers.get("content-type", "").lower()
        is_handshake = method == "POST" and "mcp-protocol-version" not in response.request.headers
        if status == 401 and not auth and (is_sse or method == "POST"):
            lost("it answered HTTP 401. Give it a valid token in headers")
        elif is_sse and response.is_error and not is_for_auth:
            # The SDK would only log this, and leave the call to its timeout.
            lost(f"it answered HTTP {status}. Check its url and its transport")
        elif is_handshake and status == 405:
            lost('it answered HTTP 405. Check its url. An older server needs the transport "sse"')
        elif is_handshake and response.is_error and not is_for_auth and "json" not in kind:
            # The SDK's error would not name the status.
            lost(f"it answered HTTP {status}. Check its url and its headers")
        # The SDK caps each event of a stream, but reads any other body whole.
        is_read_whole = not response.is_success or (is_sse and method == "POST")
        if is_read_whole or not kind.startswith("text/event-stream"):
            response.stream = _CappedBody(response, lost)
        elif is_sse:
            response.stream = _WatchedEvents(response, lost)

    # Requests have their own deadlines, and the stream of notifications may stay quiet for long.
    timeout = httpx2.Timeout(config.startup_timeout, read=None)
    http = routed_client(
        headers=headers_of(config), auth=auth, timeout=timeout, event_hooks={"response": [check]}
    )
    if is_sse:
        async with sse_client(
            url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MAX_MESSAGE_BYTES
        ) as streams:
            yield streams
    else:
        async with (
            http,
            streamable_http_client(
                url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES
            ) as streams,
        ):
            yield streams
