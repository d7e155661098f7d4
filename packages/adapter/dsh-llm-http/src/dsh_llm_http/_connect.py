"""Opening a connection to a server: directly, or through a proxy."""

import os
import ssl
import sys
from functools import lru_cache
from urllib.parse import SplitResult

import anyio
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

from dsh_llm import LlmError
from dsh_llm_http._exchange import Connection
from dsh_llm_http.proxies import Proxy, port_of

_CONNECT_SECONDS = 10


async def connect(url: SplitResult, proxy: Proxy | None) -> Connection:
    first = proxy.url if proxy else url
    with anyio.fail_after(_CONNECT_SECONDS):
        stream: ByteStream = await anyio.connect_tcp(first.hostname or "", port_of(first))
        try:
            stream = await _secured(stream, first)
            if proxy and url.scheme == "https":
                await _open_tunnel(stream, url, proxy)
                stream = await _secured(stream, url)
        except BaseException:
            await anyio.aclose_forcefully(stream)
            raise
    return Connection(stream)


async def _open_tunnel(stream: ByteStream, url: SplitResult, proxy: Proxy) -> None:
    target = url.netloc if url.port else f"{url.netloc}:443"
    answer = await Connection(stream).request("CONNECT", target, {"host": target, **proxy.headers})
    if not 200 <= answer.status_code < 300:
        raise ConnectionError(f"{answer.status_code} {answer.reason.decode('latin-1')}")


async def _secured(stream: ByteStream, url: SplitResult) -> ByteStream:
    if url.scheme != "https":
        return stream
    context = _trusting(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    # HTTP marks the end of a message itself, and servers rarely close TLS politely.
    return await TLSStream.wrap(
        stream, hostname=url.hostname, ssl_context=context, standard_compatible=False
    )


@lru_cache(maxsize=1)
def _trusting(file: str | None, directory: str | None) -> ssl.SSLContext:
    try:
        if file or directory:
            return ssl.create_default_context(cafile=file or None, capath=directory or None)
        paths = ssl.get_default_verify_paths()
        if sys.platform == "linux" and paths.cafile:
            return ssl.create_default_context()
    except OSError as error:
        message = f"The trusted certificates cannot be read ({error}). Check SSL_CERT_FILE."
        raise LlmError.of("TLS", message) from None
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
