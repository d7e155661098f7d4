import os
import ssl
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import anyio
import pytest
import trustme
from anyio.abc import SocketAttribute
from anyio.streams.buffered import BufferedByteReceiveStream

from dsh_llm_http.proxies import proxy_variable
from dsh_testing.model_server import say


@pytest.fixture(autouse=True)
def _no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def tls(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "model.invalid").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    return context


@asynccontextmanager
async def proxy_to(server, port=0):
    """A proxy that sends everything to `server`. Gives its address and the requests' heads."""
    heads = []

    async def pump(source, sink, tasks):
        with suppress(anyio.BrokenResourceError):
            async for chunk in source:
                await sink.send(chunk)
        tasks.cancel_scope.cancel()

    async def serve(client):
        reader = BufferedByteReceiveStream(client)
        async with client, await anyio.connect_tcp("127.0.0.1", urlsplit(server.url).port) as model:
            heads.append(head := await reader.receive_until(b"\r\n\r\n", 65536))
            if head.startswith(b"CONNECT"):
                await client.send(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                await model.send(head.replace(b"http://model.invalid", b"") + b"\r\n\r\n")
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(pump, reader, model, tasks)
                tasks.start_soon(pump, model, client, tasks)

    listener = await anyio.create_tcp_listener(local_host="127.0.0.1", local_port=port)
    async with listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, serve)
        yield f"127.0.0.1:{listener.extra(SocketAttribute.local_port)}", heads
        tasks.cancel_scope.cancel()


async def test_steps_share_one_connection(talk, wire):
    async with talk(wire, ["One", "Two"]) as chat:
        await chat.ask()
        await chat.ask()
    assert len({seen.client_port for seen in chat.server.requests}) == 1


async def test_a_connection_that_was_closed_while_idle_is_not_used(talk, monkeypatch):
    async with talk("deepseek", ["One", "Two"], base_url="http://model.invalid/deepseek") as chat:
        port = 0
        for _ in range(2):
            async with proxy_to(chat.server, port) as (address, heads):
                monkeypatch.setenv("HTTP_PROXY", address)
                port = int(address.partition(":")[2])
                assert ((await chat.ask()).finish, len(heads)) == ("stop", 1)


async def test_calls_run_side_by_side_and_cancelling_closes_them(talk, wire):
    async with talk(wire, lambda _: say("Hm").stalled()) as chat:
        async with anyio.create_task_group() as tasks:
            for _ in range(12):
                tasks.start_soon(chat.ask)
            await chat.server.until(lambda: chat.server.stalled == 12)
            tasks.cancel_scope.cancel()
        await chat.server.until(lambda: not chat.server.stalled)


async def test_a_certificate_must_be_trusted(talk, tls, tmp_path, monkeypatch):
    async with talk("anthropic", ["Hi"], serving={"tls": tls}) as chat:
        error = await chat.fail()
    assert (error.code, "SSL_CERT_FILE" in str(error)) == ("TLS", True)
    async with talk("anthropic", ["Hi"], serving={"tls": tls}) as chat:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
        assert (await chat.fail()).code == "TLS"
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        assert (await chat.ask()).finish == "stop"


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_proxy_carries_the_request(talk, tls, tmp_path, monkeypatch, scheme):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    serving, url = {"tls": tls if scheme == "https" else None}, f"{scheme}://model.invalid/deepseek"
    async with (
        talk("deepseek", ["Hi"], serving=serving, base_url=url) as chat,
        proxy_to(chat.server) as (address, heads),
    ):
        monkeypatch.setenv(f"{scheme.upper()}_PROXY", f"http://me:p%40ss@{address}")
        assert (await chat.ask()).finish == "stop"
    assert b"proxy-authorization: Basic bWU6cEBzcw==" in heads[0]
    assert (chat.server.key.encode() in heads[0]) == (scheme == "http")


async def test_a_socks_proxy_is_refused_and_not_bypassed(talk, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://me:hunter2@127.0.0.1")
    async with talk("openai", [], base_url="https://model.invalid") as chat:
        error = await chat.fail()
    assert (error.code, "hunter2" in str(error)) == ("INVALID_PROXY", False)


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("", "a.example", False),
        ("*", "a.example", True),
        ("other, EXAMPLE", "a.example", True),
        (".a.example", "a.example", True),
        ("a.example", "ba.example", False),
        ("a.example:443", "a.example", True),
        ("a.example:80", "a.example", False),
        ("192.0.2.0/24", "192.0.2.7", True),
        ("192.0.2.0/24", "198.51.100.7", False),
        ("[2001:db8::1]:443", "[2001:db8::1]", True),
        ("", "localhost:8080", True),
        ("", "127.0.0.1", True),
        ("", "[::1]", True),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, host, is_direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (proxy_variable(urlsplit(f"https://{host}")) is None) == is_direct
    assert proxy_variable(urlsplit(f"http://{host}")) is None
