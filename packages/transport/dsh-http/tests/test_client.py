import math
from contextlib import aclosing
from urllib.parse import urlsplit

import anyio
import httpcore2
import pytest

from dsh_http import Client, HttpError, Wording
from dsh_testing.web_server import Served, WebServer


async def get(url, headers=None, wording=None, **options):
    async with (
        aclosing(Client(**options)) as client,
        client.send(urlsplit(url), headers or {}, wording=wording) as response,
    ):
        return response.status, b"".join([chunk async for chunk in response.chunks])


async def failure(*arguments, **options):
    with pytest.raises(HttpError) as raised:
        await get(*arguments, **options)
    return raised.value.code, str(raised.value)


async def test_a_redirect_is_handed_back_and_not_followed():
    with WebServer() as server:
        server.fallback = Served(b"moved", 307, {"location": "/other"})
        assert await get(f"{server.url}?a=1#part") == (307, b"moved")
    assert [each.path for each in server.requests] == ["/?a=1"]


async def test_a_body_that_is_cut_short_is_an_error():
    with WebServer() as server:
        server.fallback = Served(b"half", headers={"content-length": "8"})
        assert (await failure(server.url))[0] == "TRANSPORT"


async def test_a_bad_header_is_refused_without_its_secret():
    with WebServer() as server:
        wording = Wording("it", secrets=["the-secret"])
        code, message = await failure(server.url, {"key": "the-secret\n"}, wording)
    assert (code, "the-secret" in message, server.requests) == ("INVALID_REQUEST", False, [])


async def test_the_connect_timeout_does_not_limit_the_wait_for_an_answer():
    class Watched(httpcore2.AsyncMockStream):
        async def read(self, *arguments, **options):
            deadlines.append(anyio.current_effective_deadline())
            return await super().read(*arguments, **options)

    class Network(httpcore2.AsyncNetworkBackend):
        async def connect_tcp(self, *_, **__):
            deadlines.append(anyio.current_effective_deadline())
            return Watched([b"HTTP/1.1 204 OK\r\n\r\n"])

    deadlines = []
    assert await get("http://site.invalid", network=Network()) == (204, b"")
    assert [each < math.inf for each in deadlines] == [True, False]


async def test_a_tunnel_names_an_ipv6_address_in_brackets(proxy_to, tls, monkeypatch):
    with WebServer(tls) as server:
        async with proxy_to(server) as proxy:
            monkeypatch.setenv("HTTPS_PROXY", proxy.address)
            assert await get("https://[2001:db8::1]/") == (404, b"")
    assert proxy.heads[0].startswith(b"CONNECT [2001:db8::1]:443 ")


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (b"HTTP/1.1 407 Log in\r\ncontent-length: 0\r\n\r\n", ": 407 Log in. Check HTTPS_PROXY"),
        (b"HTTP/1.1 2", " does not answer"),
    ],
    ids=["refused", "stalled"],
)
async def test_a_tunnel_that_does_not_open_is_explained(proxy_to, tls, monkeypatch, answer, said):
    with WebServer() as server:
        async with proxy_to(server) as proxy:
            proxy.answer = answer
            monkeypatch.setenv("HTTPS_PROXY", f"me:hunter2@{proxy.address}")
            patience = 60 if answer.endswith(b"\n") else 0.5
            code, message = await failure("https://site.invalid", connect_timeout=patience)
    assert (code, "hunter2" in message) == ("UNREACHABLE", False)
    assert f"site.invalid through the proxy in HTTPS_PROXY{said}" in message
