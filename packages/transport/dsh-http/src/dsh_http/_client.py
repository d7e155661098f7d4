"""Requests over httpcore's connections."""

import math
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import NamedTuple
from urllib.parse import SplitResult

import anyio
import httpcore2

from dsh_http._errors import FAILURES, Wording, explain
from dsh_http._route import Route, route_to

_IDLE_SECONDS = 60


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """With names in lower case."""
    chunks: AsyncGenerator[bytes]
    """As they were sent, so compressed if the headers say so."""


class Client:
    """Keeps connections alive until `aclose`. It follows no redirect, which would hand on a key.

    `connect_timeout` covers the look-up, a proxy's tunnel and TLS. From there on, the caller sets
    the deadline and the size limit. `network` replaces the way that sockets are opened.
    """

    def __init__(
        self, connect_timeout: float = 10, network: httpcore2.AsyncNetworkBackend | None = None
    ) -> None:
        self._connect_timeout = connect_timeout
        self._network = network or httpcore2.AnyIOBackend()
        self._pools: dict[Route, httpcore2.AsyncConnectionPool] = {}

    @asynccontextmanager
    async def send(
        self,
        url: SplitResult,
        headers: Mapping[str, str],
        body: bytes | None = None,
        wording: Wording | None = None,
    ) -> AsyncIterator[Response]:
        """A POST, or with no body a GET. Raises `HttpError`, also while the body is read."""
        route, connected = route_to(url), False
        connecting = anyio.CancelScope(deadline=anyio.current_time() + self._connect_timeout)

        async def trace(event: str, details: Mapping[str, httpcore2.Request]) -> None:
            # httpcore's own timeout would not cover the wait for a proxy's tunnel.
            nonlocal connected
            if event == "http11.send_request_headers.started" and not connected:
                connected = details["request"].method != b"CONNECT"
                connecting.deadline = math.inf if connected else connecting.deadline

        request = _request(url, headers, body, route)
        request.extensions["trace"] = trace
        try:
            with connecting:
                response = await self._pool(route).handle_async_request(request)
            if connecting.cancelled_caught:
                raise TimeoutError
            received = {k.decode().lower(): v.decode("latin-1") for k, v in response.headers}
            async with aclosing(response), aclosing(response.aiter_stream()) as chunks:
                yield Response(response.status, received, chunks)
        except FAILURES as error:
            variable = route.proxy.variable if route.proxy else None
            wording = wording or Wording(url.hostname or "the server")
            raise explain(error, wording, variable, connected=connected) from None

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    def _pool(self, route: Route) -> httpcore2.AsyncConnectionPool:
        if route not in self._pools:
            proxy = route.proxy and httpcore2.Proxy(
                _address(route.proxy.url),
                headers=list(route.proxy.headers.items()),
                ssl_context=route.proxy_tls,
            )
            self._pools[route] = httpcore2.AsyncConnectionPool(
                ssl_context=route.tls,
                proxy=proxy or None,
                max_connections=None,
                keepalive_expiry=_IDLE_SECONDS,
                network_backend=self._network,
            )
        return self._pools[route]


def _request(
    url: SplitResult, headers: Mapping[str, str], body: bytes | None, route: Route
) -> httpcore2.Request:
    sent = {"host": url.netloc, "user-agent": "dsh", **headers}
    if body is not None:
        sent["content-length"] = str(len(body))
    address, extensions = _address(url), {}
    if route.proxy and b":" in address.host:
        # httpcore would give a proxy an IPv6 address without its brackets.
        address.host, extensions = b"[%b]" % address.host, {"sni_hostname": url.hostname}
    return httpcore2.Request(
        "GET" if body is None else "POST",
        address,
        headers=[(name.encode(), value.encode()) for name, value in sent.items()],
        content=body,
        extensions=extensions,
    )


def _address(url: SplitResult) -> httpcore2.URL:
    host = (url.hostname or "").encode("idna")
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    return httpcore2.URL(scheme=url.scheme, host=host, port=url.port, target=target.encode())
