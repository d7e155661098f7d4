"""How to reach a URL: through which proxy, and trusting which certificates."""

import os
import ssl
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import SplitResult

import httpcore2

from dsh_http._errors import HttpError
from dsh_http._proxies import Proxy, proxy_for


class Route(NamedTuple):
    """Requests whose routes are equal can share a pool of connections."""

    proxy: Proxy | None
    tls: ssl.SSLContext | None
    """For the server, if it speaks HTTPS."""
    proxy_tls: ssl.SSLContext | None
    """For the proxy, if it does."""


def route_to(url: SplitResult) -> Route:
    """As the environment says at this moment."""
    proxy = proxy_for(url)
    return Route(proxy, _tls_for(url), _tls_for(proxy.url) if proxy else None)


def _tls_for(url: SplitResult) -> ssl.SSLContext | None:
    if url.scheme != "https":
        return None
    return _trusting(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@lru_cache(maxsize=1)
def _trusting(file: str | None, directory: str | None) -> ssl.SSLContext:
    try:
        # httpcore would ignore the directory when there is also a file.
        if file or directory:
            return ssl.create_default_context(cafile=file or None, capath=directory or None)
        return httpcore2.default_ssl_context()
    except OSError as error:
        message = f"The trusted certificates cannot be read ({error}). Check SSL_CERT_FILE."
        raise HttpError("TLS", message) from None
