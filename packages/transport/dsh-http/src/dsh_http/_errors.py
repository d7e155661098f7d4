"""A request's failure, in words."""

import socket
import ssl
from collections.abc import Collection, Iterator
from typing import NamedTuple

import httpcore2

from dsh_kernel import DshError
from dsh_secrets import excerpt

FAILURES = (
    httpcore2.NetworkError,
    httpcore2.ProtocolError,
    httpcore2.ProxyError,
    httpcore2.TimeoutException,
    httpcore2.UnsupportedProtocol,
    OSError,
)


class HttpError(DshError):
    """A request got no whole answer. The codes are listed in this package's README."""


class Wording(NamedTuple):
    """How an error speaks of a server."""

    name: str
    source: str = "the address"
    """What the user should check if it cannot be reached, such as a setting."""
    secrets: Collection[str] = ()


def explain(error: Exception, wording: Wording, proxy: str | None, *, connected: bool) -> HttpError:
    def quote(cause: BaseException) -> str:
        return excerpt(str(cause), wording.secrets).removesuffix(".")

    causes = list(_causes(error))
    where = wording.name + (f" through the proxy in {proxy}" if proxy else "")
    why = quote(causes[-1]) or quote(error) or "it was closed"
    if isinstance(error, httpcore2.LocalProtocolError):
        return HttpError("INVALID_REQUEST", f"HTTP does not allow this: {why}. Check `headers`.")
    if connected:
        return HttpError("TRANSPORT", f"The connection to {where} broke: {why}. Try again.")
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            message = f"The certificate of {where} is not trusted: {quote(cause)}."
            remedy = "If it comes from your own authority, name that in SSL_CERT_FILE."
            return HttpError("TLS", f"{message} {remedy}")
        if isinstance(cause, ConnectionRefusedError):
            why = "the connection was refused"
        elif isinstance(cause, socket.gaierror):
            why = "the host name was not found"
        elif isinstance(cause, TimeoutError):
            return HttpError("UNREACHABLE", f"{where} does not answer. Check the network.")
    remedy = f"Check {proxy or wording.source}, the network, and that the server is running."
    return HttpError("UNREACHABLE", f"Cannot reach {where}: {why}. {remedy}")


def _causes(error: BaseException) -> Iterator[BaseException]:
    """httpcore gives the cause as an argument."""
    yield error
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else error.args[:1]
    for cause in (*inner, error.__cause__):
        if isinstance(cause, Exception):
            yield from _causes(cause)
