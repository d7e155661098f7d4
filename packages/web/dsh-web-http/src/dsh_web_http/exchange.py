"""One HTTP request and its whole answer, of a bounded size. The caller sets the deadline."""

import zlib
from collections.abc import Mapping
from contextlib import aclosing
from typing import NamedTuple
from urllib.parse import SplitResult

import httpcore2

from dsh_kernel import describe
from dsh_llm_http.proxies import proxy_variable, read_proxy
from dsh_web import WebError

__all__ = ["MAX_BYTES", "Reply", "exchange", "proxy_variable"]

MAX_BYTES = 5_000_000

_FAILURES = (
    httpcore2.NetworkError,
    httpcore2.ProtocolError,
    httpcore2.ProxyError,
    httpcore2.TimeoutException,
    httpcore2.UnsupportedProtocol,
    OSError,
    zlib.error,
)


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """With names in lower case."""
    body: bytes


async def exchange(
    url: SplitResult,
    headers: Mapping[str, str],
    body: bytes | None = None,
    *,
    network: httpcore2.AsyncNetworkBackend | None = None,
) -> Reply:
    """GET, or POST a body, by way of the environment's proxy. It follows no redirect."""
    variable = proxy_variable(url)
    sent = {"host": url.netloc, "user-agent": "dsh", "accept-encoding": "gzip", **headers}
    try:
        pool = httpcore2.AsyncConnectionPool(
            proxy=_proxy(variable) if variable else None, network_backend=network
        )
        method = "GET" if body is None else "POST"
        request = pool.stream(method, url.geturl(), headers=list(sent.items()), content=body)
        async with pool, request as response:
            return await _read(response)
    except _FAILURES as error:
        where = f"{url.hostname}" + (f" through the proxy in {variable}" if variable else "")
        message = f"The request to {where} failed: {describe(error)[:300]}"
        raise WebError("WEB_PROVIDER_ERROR", message) from None


def _proxy(variable: str) -> httpcore2.Proxy:
    proxy = read_proxy(variable)
    address = f"{proxy.url.scheme}://{proxy.url.netloc.rpartition('@')[2]}"
    return httpcore2.Proxy(address.encode(), headers=list(proxy.headers.items()))


async def _read(response: httpcore2.Response) -> Reply:
    headers = {name.decode().lower(): value.decode("latin-1") for name, value in response.headers}
    data = bytearray()
    async with aclosing(response.aiter_stream()) as chunks:
        async for chunk in chunks:
            data += chunk
            _check_size(data)
    body, encoding = bytes(data), headers.get("content-encoding", "").lower()
    if encoding in ("gzip", "x-gzip", "deflate"):
        body = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MAX_BYTES + 1)
        _check_size(body)
    elif encoding in ("br", "zstd", "compress"):
        raise WebError("WEB_UNSUPPORTED_CONTENT_TYPE", f"The answer is compressed as {encoding}.")
    return Reply(response.status, headers, body)


def _check_size(data: bytes | bytearray) -> None:
    if len(data) > MAX_BYTES:
        raise WebError("WEB_FETCH_TOO_LARGE", f"The answer is larger than {MAX_BYTES:,} bytes.")
