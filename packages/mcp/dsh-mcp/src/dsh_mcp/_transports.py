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
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from pydantic import ValidationError
from typing_extensions import override

from dsh_http import Route, route_to
from dsh_kernel import DshError, reveal, task_group
from dsh_mcp._config import McpConfig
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


@asynccontextmanager
async def over_http(config: McpConfig, lost: Lost) -> AsyncIterator[Any]:
    url = reveal(config.url or "").strip()
    if not url.lower().startswith(("http://", "https://")):
        raise DshError("INVALID_URL", "its url must start with http:// or https://")
    headers = {name: reveal(value).strip() for name, value in config.headers.items()}
    for name, value in headers.items():
        if not _HEADER_VALUE.fullmatch(value):
            raise DshError("INVALID_HEADER", f"the header {name} must be one line of ASCII")

    async def check(response: httpx2.Response) -> None:
        if response.status_code == 401 and response.request.method == "POST":
            lost("it answered HTTP 401. Give it a valid token in headers")
        # The SDK caps each event of a stream, but reads any other body whole.
        if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            response.stream = _CappedBody(response, lost)

    # Requests have their own deadlines, and the stream of notifications may stay quiet for long.
    timeout = httpx2.Timeout(config.startup_timeout, read=None)
    async with (
        httpx2.AsyncClient(
            transport=_Routed(), headers=headers, timeout=timeout, event_hooks={"response": [check]}
        ) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES
        ) as streams,
    ):
        yield streams
