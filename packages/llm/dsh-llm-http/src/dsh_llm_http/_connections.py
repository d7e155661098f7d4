"""HTTP with keep-alive, and its failures in words."""

import os
import socket
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager

import httpcore2

from dsh_llm import LlmError
from dsh_llm_http._endpoint import Endpoint
from dsh_llm_http._proxies import proxy_variable, read_proxy

_CONNECT_SECONDS = 10
_IDLE_SECONDS = 60
_FAILURES = (
    httpcore2.NetworkError,
    httpcore2.ProtocolError,
    httpcore2.ProxyError,
    httpcore2.TimeoutException,
)


class Connections:
    def __init__(self) -> None:
        self._pools: dict[tuple[str, str | None], httpcore2.AsyncConnectionPool] = {}

    @asynccontextmanager
    async def post(
        self, endpoint: Endpoint, path: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncIterator[httpcore2.Response]:
        """Never follows a redirect, which would hand the key to another host."""
        variable = proxy_variable(endpoint.url)
        try:
            async with self._pool(endpoint.url.scheme, variable).stream(
                "POST",
                endpoint.url._replace(path=path, fragment="").geturl(),
                headers=list({"host": endpoint.url.netloc, **headers}.items()),
                content=body,
                extensions={"timeout": {"connect": _CONNECT_SECONDS}},
            ) as response:
                yield response
        except _FAILURES as error:
            raise _explain(error, endpoint, variable) from None

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()

    def _pool(self, scheme: str, variable: str | None) -> httpcore2.AsyncConnectionPool:
        key = (scheme, variable and os.environ[variable])
        if key not in self._pools:
            self._pools[key] = httpcore2.AsyncConnectionPool(
                ssl_context=_trusted_authorities() if scheme == "https" else None,
                proxy=read_proxy(variable) if variable else None,
                max_connections=None,
                keepalive_expiry=_IDLE_SECONDS,
            )
        return self._pools[key]


def _trusted_authorities() -> ssl.SSLContext:
    try:
        return httpcore2.default_ssl_context()
    except OSError as error:
        message = f"The trusted certificates cannot be read ({error}). Check SSL_CERT_FILE."
        raise LlmError.of("TLS", message) from None


def _explain(error: Exception, endpoint: Endpoint, proxy: str | None) -> LlmError:
    causes = list(_causes(error))
    where = endpoint.address + (f" through the proxy in {proxy}" if proxy else "")
    why = endpoint.quote(str(causes[-1]) or str(error)) or "it was closed"
    if isinstance(error, httpcore2.LocalProtocolError):
        return LlmError.of("INVALID_REQUEST", f"HTTP does not allow this: {why}. Check `headers`.")
    if not isinstance(
        error, httpcore2.ConnectError | httpcore2.ConnectTimeout | httpcore2.ProxyError
    ):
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
    """The pool drops `__cause__`, but each error keeps what it wraps as its argument."""
    yield error
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else error.args
    for cause in (*inner, error.__cause__):
        if isinstance(cause, BaseException):
            yield from _causes(cause)
