"""One HTTP request and its whole answer, of a bounded size. The caller sets the deadline."""

import math
import zlib
from collections.abc import Mapping
from contextlib import aclosing
from typing import NamedTuple
from urllib.parse import SplitResult

import httpcore2

from dsh_http import Client, HttpError, Response, proxy_variable
from dsh_web import WebError

__all__ = ["MAX_BYTES", "Reply", "exchange", "proxy_variable"]

MAX_BYTES = 5_000_000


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
    sent = {"accept-encoding": "gzip", **headers}
    try:
        async with (
            aclosing(Client(math.inf, network)) as client,
            client.send(url, sent, body) as response,
        ):
            return await _read(response)
    except HttpError as error:
        raise WebError("WEB_PROVIDER_ERROR", str(error)) from None
    except zlib.error as error:
        message = f"The answer of {url.hostname} cannot be unpacked: {error}."
        raise WebError("WEB_PROVIDER_ERROR", message) from None


async def _read(response: Response) -> Reply:
    data = bytearray()
    async for chunk in response.chunks:
        data += chunk
        _check_size(data)
    body, encoding = bytes(data), response.headers.get("content-encoding", "").lower()
    if encoding in ("gzip", "x-gzip", "deflate"):
        body = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MAX_BYTES + 1)
        _check_size(body)
    elif encoding in ("br", "zstd", "compress"):
        raise WebError("WEB_UNSUPPORTED_CONTENT_TYPE", f"The answer is compressed as {encoding}.")
    return Reply(response.status, response.headers, body)


def _check_size(data: bytes | bytearray) -> None:
    if len(data) > MAX_BYTES:
        raise WebError("WEB_FETCH_TOO_LARGE", f"The answer is larger than {MAX_BYTES:,} bytes.")
