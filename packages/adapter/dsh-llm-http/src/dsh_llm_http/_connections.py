"""HTTP with keep-alive, and its failures in words."""

import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import NamedTuple

import anyio
import h11

from dsh_llm import LlmError
from dsh_llm_http._connect import connect
from dsh_llm_http._endpoint import Endpoint
from dsh_llm_http._exchange import Connection
from dsh_llm_http.proxies import proxy_variable, read_proxy

_IDLE_SECONDS = 60
_FAILURES = (OSError, h11.ProtocolError, anyio.BrokenResourceError, anyio.EndOfStream)


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """With names in lower case."""
    chunks: AsyncGenerator[bytes]


class Connections:
    def __init__(self) -> None:
        self._idle: dict[object, list[Connection]] = {}

    @asynccontextmanager
    async def send(
        self, endpoint: Endpoint, path: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncIterator[Response]:
        """A POST, or with no body a GET. It follows no redirect, which would hand on the key."""
        url, variable = endpoint.url, proxy_variable(endpoint.url)
        proxy = read_proxy(variable) if variable else None
        target = f"{path}{'&' if '?' in path else '?'}{url.query}" if url.query else path
        headers = {"host": url.netloc, **headers}
        if proxy and url.scheme == "http":
            target, headers = f"http://{url.netloc}{target}", headers | proxy.headers
        idle = self._idle.setdefault((url.scheme, url.netloc, proxy), [])
        connection = None
        try:
            connection = await _take_fresh(idle) or await connect(url, proxy)
            head = await connection.request("POST" if body else "GET", target, headers, body)
            received = {name.decode(): value.decode("latin-1") for name, value in head.headers}
            async with aclosing(connection.body()) as chunks:
                yield Response(head.status_code, received, chunks)
        except _FAILURES as error:
            raise _explain(error, endpoint, variable, connected=connection is not None) from None
        finally:
            if connection and connection.rest():
                idle.append(connection)
            elif connection:
                await connection.aclose()

    async def aclose(self) -> None:
        for idle in self._idle.values():
            while idle:
                await idle.pop().aclose()


async def _take_fresh(idle: list[Connection]) -> Connection | None:
    while idle:
        if (connection := idle.pop()).is_fresh(_IDLE_SECONDS):
            return connection
        await connection.aclose()
    return None


def _explain(
    error: Exception, endpoint: Endpoint, proxy: str | None, *, connected: bool
) -> LlmError:
    causes = list(_causes(error))
    where = endpoint.address + (f" through the proxy in {proxy}" if proxy else "")
    why = endpoint.quote(str(causes[-1]) or str(error)) or "it was closed"
    if isinstance(error, h11.LocalProtocolError):
        return LlmError.of("INVALID_REQUEST", f"HTTP does not allow this: {why}. Check `headers`.")
    if connected:
        return LlmError.of("TRANSPORT", f"The connection to {where} broke: {why}. Try again.")
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            remedy = "If it comes from your own authority, name that in SSL_CERT_FILE."
            message = f"The certificate of {where} is not trusted: {endpoint.quote(str(cause))}."
            return LlmError.of("TLS", f"{message} {remedy}")
        if isinstance(cause, ConnectionRefusedError):
            why = "the connection was refused"
        elif isinstance(cause, socket.gaierror):
            why = "the host name was not found"
        elif isinstance(cause, TimeoutError):
            return LlmError.of("UNREACHABLE", f"{where} does not answer. Check the network.")
    remedy = f"Check {proxy or endpoint.url_source}, the network, and that the server is running."
    return LlmError.of("UNREACHABLE", f"Cannot reach {where}: {why}. {remedy}")


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in (*inner, error.__cause__):
        if isinstance(cause, Exception):
            yield from _causes(cause)
