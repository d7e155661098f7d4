"""The proxy's protocols, byte by byte. Every connection is admitted to one server on loopback."""

import asyncio
import socket
import threading
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dsh_host.gateway import Gateways, _connection
from dsh_host.gateway._sockets import made_in_a_thread

pytestmark = pytest.mark.only_on("linux", "darwin")
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
GET = b"GET http://a.test/x HTTP/1.1\r\n\r\n"


class Proxy:
    def __init__(self):
        self.gateways, self.targets, self.received = Gateways(), [], asyncio.Queue()
        self.answer, self.addresses = OK, ["127.0.0.1"]

    async def serve(self, reader, writer):
        """It answers at the first byte, and records all that it gets."""
        data = b""
        with suppress(OSError):
            data = await reader.read(1)
            writer.write(self.answer)
            data += await reader.read()
        self.received.put_nowait(data)
        writer.close()

    async def admit_all(self):
        while True:
            ticket, host, port = await self.gateways.arrival("one")
            self.targets.append((host, port))
            await self.gateways.admit("one", ticket, host, self.server_port, self.addresses)

    async def send(self, data, *, finish=True):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        try:
            writer.write(data)
            if finish:
                writer.write_eof()
            return await asyncio.wait_for(reader.read(), 60)
        except OSError:
            return b""
        finally:
            writer.close()


@pytest.fixture
async def proxy():
    proxy = Proxy()
    proxy.port = (await proxy.gateways.open("one", None))["port"]
    async with await asyncio.start_server(proxy.serve, "127.0.0.1", 0) as server:
        proxy.server_port = server.sockets[0].getsockname()[1]
        admitting = asyncio.ensure_future(proxy.admit_all())
        yield proxy
        admitting.cancel()
        await proxy.gateways.close("one")


async def test_a_request_loses_only_what_was_meant_for_the_proxy(proxy):
    fields = b"Host: b.test\r\nProxy-Authorization: x\r\nAccept: */*\r\nContent-Length: 4\r\n"
    answer = await proxy.send(b"POST http://a.test:81?q HTTP/1.1\r\n" + fields + b"\r\nbody")
    assert answer == b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok"
    assert proxy.targets == [("a.test", 81)]
    first, host, *rest = (await proxy.received.get()).split(b"\r\n")
    assert first == b"POST /?q HTTP/1.1"
    assert host.startswith(b"Host: a.test:")
    assert rest == [b"Connection: close", b"Accept: */*", b"Content-Length: 4", b"", b"body"]


@pytest.mark.parametrize(
    "rest", [b"\r\n", b"Transfer-Encoding: chunked\r\n\r\n2;x\r\nhi\r\n0\r\n\r\n"]
)
async def test_a_second_request_does_not_ride_on_the_first(proxy, rest):
    second = b"GET http://evil.test/ HTTP/1.1\r\n\r\n"
    assert (await proxy.send(b"PUT http://a.test/ HTTP/1.1\r\n" + rest + second)).endswith(b"ok")
    received = await proxy.received.get()
    assert b"evil" not in received
    assert (b"2\r\nhi\r\n0\r\n\r\n" in received) == (b"chunked" in rest)


@pytest.mark.parametrize(
    ("opening", "target", "reply"),
    [
        (b"CONNECT a.test:22 HTTP/1.0\r\n\r\n", ("a.test", 22), b"HTTP/1.1 200 "),
        (b"CONNECT [::1]:22 HTTP/1.1\r\n\r\n", ("::1", 22), b"HTTP/1.1 200 "),
        (b"\5\1\0\5\1\0\3\6a.test\0\x16", ("a.test", 22), b"\5\0\5\0"),
        (b"\5\2\2\0\5\1\0\1\x7f\0\0\1\1\0", ("127.0.0.1", 256), b"\5\0\5\0"),
    ],
)
async def test_a_tunnel_keeps_early_bytes_and_outlives_a_half_close(proxy, opening, target, reply):
    answer = await proxy.send(opening + b"\0early")
    assert answer.startswith(reply)
    assert answer.endswith(OK)
    assert (proxy.targets, await proxy.received.get()) == ([target], b"\0early")


@pytest.mark.parametrize(
    ("data", "reply"),
    [
        (b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", b"must name http://HOST"),
        (b"GET http://a.test@b.test/ HTTP/1.1\r\n\r\n", b"must name http://HOST"),
        (b"CONNECT a.test HTTP/1.1\r\n\r\n", b"CONNECT HOST:PORT"),
        (GET[:-2] + b"A: b\nHost: c\r\n\r\n", b"not `name: value`"),
        (GET[:-2] + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", b"ambiguous"),
        (GET[:-2] + b"Content-Length: -1\r\n\r\n", b"ambiguous"),
        (GET[:-2] + b"A: " + b"a" * 200_000, b"longer than 64 KiB"),
        (b"\x16\3\1", b"neither HTTP nor SOCKS5"),
        (b"\5\1\2", b"\5\xff"),
        (b"\5\1\0\5\3\0\1", b"\5\7"),
    ],
    ids=lambda data: repr(data[-24:]),
)
async def test_a_malformed_request_costs_one_connection(proxy, data, reply):
    assert reply in await proxy.send(data, finish=False)
    assert proxy.targets == []
    assert (await proxy.send(GET)).endswith(b"ok")


async def test_an_upgraded_connection_carries_bytes_both_ways(proxy):
    proxy.answer = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\ndown"
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
    writer.write(GET[:-2] + b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
    assert await reader.readuntil(b"down") == proxy.answer
    writer.write(b"up")
    writer.close()
    assert (await proxy.received.get()).endswith(b"Upgrade: websocket\r\n\r\nup")


@pytest.mark.parametrize(("theirs", "ours"), [(b"200 OK", b"200"), (b"407 Who?", b"502")])
async def test_a_tunnel_goes_through_the_users_proxy(proxy, monkeypatch, theirs, ours):
    proxy.answer, proxy.addresses = b"HTTP/1.1 %s\r\n\r\n" % theirs, []
    monkeypatch.setenv("https_proxy", f"127.0.0.1:{proxy.server_port}")
    answer = await proxy.send(b"CONNECT a.test:443 HTTP/1.1\r\n\r\nsecret")
    assert answer.split()[1] == ours
    received = await proxy.received.get()
    assert received.startswith(b"CONNECT a.test:")
    assert received.endswith(b"secret") == (ours == b"200")


async def test_a_request_that_never_ends_is_dropped(proxy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_connection, "HEAD_SECONDS", 0.05)
        assert await proxy.send(GET[:-2], finish=False) == b""
    assert (await proxy.send(GET)).endswith(b"ok")


async def test_closing_ends_a_connection_that_waits_for_a_decision():
    gateways = Gateways()
    port = (await gateways.open("one", None))["port"]
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(GET)
    await gateways.arrival("one")
    await gateways.close("one")
    assert b" 200 " not in await asyncio.wait_for(reader.read(), 60)
    writer.close()
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection("127.0.0.1", port)


PIECES = [
    *(b"GET ", b"CONNECT ", b"http://", b"a.test", b":80", b":", b"/", b"@", b" HTTP/1.1"),
    *(b"\r\n", b"\r\n\r\n", b"\n", b"Content-Length: 3", b"Transfer-Encoding: chunked"),
    *(b"\5\1\0", b"\3", b"\xff", GET[:-2]),
]


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=10).map(b"".join))
async def test_no_bytes_stop_the_proxy_or_open_two_connections(proxy, data):
    proxy.targets.clear()
    await proxy.send(data)
    assert len(proxy.targets) <= 1
    assert (await proxy.send(GET)).endswith(b"ok")


async def test_a_socket_that_comes_after_a_cancellation_is_closed():
    ours, theirs = socket.socketpair()
    may_come = threading.Event()
    making = asyncio.ensure_future(made_in_a_thread(lambda: may_come.wait() and theirs))
    await asyncio.sleep(0)
    making.cancel()
    await asyncio.wait([making])
    may_come.set()
    with ours:
        ours.settimeout(60)
        assert await asyncio.to_thread(ours.recv, 1) == b""
