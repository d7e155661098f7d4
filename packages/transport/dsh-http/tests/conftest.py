"""A proxy and a certificate authority. Whatever host a test names, it reaches only loopback."""

import os
import ssl
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import anyio
import pytest
import trustme
from anyio.abc import SocketAttribute
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.tls import TLSListener


@pytest.fixture(autouse=True)
def _no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context, whose authority is trusted."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "site.invalid", "2001:db8::1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    return context


async def pump(source, sink, tasks):
    with suppress(anyio.BrokenResourceError):
        async for chunk in source:
            await sink.send(chunk)
    tasks.cancel_scope.cancel()


@pytest.fixture
def proxy_to():
    """`async with proxy_to(server) as proxy` sends everything to that server.

    `proxy.heads` has each connection's first request, and `proxy.answer` is given to a CONNECT.
    """

    @asynccontextmanager
    async def proxy_to(server, port=0, tls=None):
        async def serve(client):
            reader, target = BufferedByteReceiveStream(client), urlsplit(server.url).port
            async with client, await anyio.connect_tcp("127.0.0.1", target) as upstream:
                proxy.heads.append(head := await reader.receive_until(b"\r\n\r\n", 65536))
                if head.startswith(b"CONNECT"):
                    await client.send(proxy.answer)
                else:
                    await upstream.send(head.replace(b"http://site.invalid", b"") + b"\r\n\r\n")
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(pump, reader, upstream, tasks)
                    tasks.start_soon(pump, upstream, client, tasks)

        plain = await anyio.create_tcp_listener(local_host="127.0.0.1", local_port=port)
        listener = TLSListener(plain, tls, standard_compatible=False) if tls else plain
        port, answer = plain.extra(SocketAttribute.local_port), b"HTTP/1.1 200 OK\r\n\r\n"
        proxy = SimpleNamespace(port=port, address=f"127.0.0.1:{port}", heads=[], answer=answer)
        async with listener, anyio.create_task_group() as tasks:
            tasks.start_soon(listener.serve, serve)
            yield proxy
            tasks.cancel_scope.cancel()

    return proxy_to
