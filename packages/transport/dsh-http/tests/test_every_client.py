"""Models, searches, fetches and MCP servers are all reached by the same rules."""

import socket

import pytest

from dsh_kernel import DshError, Events, Mount, plugin
from dsh_launch import NOTICE
from dsh_mcp import McpConfig, mcp
from dsh_testing.web_server import Served, WebServer
from dsh_web_fetch_http import FetchConfig, HttpFetcher
from dsh_web_http import VendorConfig
from dsh_web_search_exa import ExaSearch

KEY = "the-secret-key"


@pytest.fixture(autouse=True)
def _names_are_not_looked_up(monkeypatch):
    def only_loopback(host, *arguments, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return look_up(host, *arguments, **options)

    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)


@pytest.fixture(params=["model", "search", "fetch", "mcp"])
def visit(request, talk, bench):
    """Sends a request to a URL, and gives the words of its failure."""

    async def model(url):
        async with talk("deepseek", [], base_url=url, api_key=KEY) as chat:
            return str(await chat.fail())

    async def search(url):
        with pytest.raises(DshError) as raised:
            await ExaSearch(VendorConfig(base_url=url, api_key=KEY)).search("query", 1)
        return str(raised.value)

    async def fetch(url):
        with pytest.raises(DshError) as raised:
            await HttpFetcher(FetchConfig(trust_proxy=True, allow=["127.0.0.1"])).fetch(url)
        return str(raised.value)

    async def mcp_server(url):
        @plugin
        async def listen(events: Events):
            with events.on(NOTICE, notices.append):
                yield

        notices, config = [], McpConfig(url=url, headers={"authorization": KEY})
        async with bench(Mount("notices", listen), Mount("notes", mcp, config)) as b:
            await b.say("hello", "hi")
        return notices[0]

    return {"model": model, "search": search, "fetch": fetch, "mcp": mcp_server}[request.param]


def site(tls=None):
    """Every client that reaches it reports the status 401."""
    server = WebServer(tls)
    server.fallback = Served(b"", 401, {"content-type": "image/png", "content-length": "0"})
    return server


@pytest.mark.parametrize("proxy_scheme", ["http", "https"])
@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_proxy_carries_the_request(visit, proxy_to, tls, monkeypatch, scheme, proxy_scheme):
    with site(tls if scheme == "https" else None) as server:
        async with proxy_to(server, tls=tls if proxy_scheme == "https" else None) as proxy:
            address = f"{proxy_scheme}://me:p%40ss@{proxy.address}"
            monkeypatch.setenv(f"{scheme.upper()}_PROXY", address)
            assert "401" in await visit(f"{scheme}://site.invalid")
    assert b"proxy-authorization: Basic bWU6cEBzcw==" in proxy.heads[0]
    if scheme == "https":
        assert KEY.encode() not in proxy.heads[0]
        assert "proxy-authorization" not in server.requests[0].headers


async def test_loopback_is_reached_directly(visit, proxy_to, monkeypatch):
    with site() as server:
        async with proxy_to(server) as proxy:
            monkeypatch.setenv("ALL_PROXY", proxy.address)
            assert "401" in await visit(server.url)
    assert (bool(server.requests), proxy.heads) == (True, [])


async def test_a_socks_proxy_is_refused_and_not_bypassed(visit, deaf_address, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", deaf_address.replace("http://", "socks5://me:hunter2@"))
    said = await visit("https://site.invalid")
    assert ("ALL_PROXY must look like" in said, "hunter2" in said) == (True, False)


async def test_a_certificate_must_be_trusted(visit, tls, tmp_path, monkeypatch):
    with site(tls) as server:
        assert "401" in await visit(server.url)
        server.requests.clear()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
        assert "Check SSL_CERT_FILE" in await visit(server.url)
        monkeypatch.delenv("SSL_CERT_FILE")
        assert "certificate verify failed" in await visit(server.url)
    assert server.requests == []


async def test_a_redirect_to_another_address_is_not_followed(visit):
    with WebServer() as first, site() as second:
        first.fallback = Served(b"", 307, {"location": second.url, "content-length": "0"})
        await visit(first.url)
    assert (bool(first.requests), second.requests) == (True, [])


async def test_a_connection_that_was_closed_while_idle_is_not_used(talk, proxy_to, monkeypatch):
    async with talk("deepseek", ["One", "Two"], base_url="http://site.invalid/deepseek") as chat:
        port = 0
        for _ in range(2):
            async with proxy_to(chat.server, port) as proxy:
                monkeypatch.setenv("HTTP_PROXY", proxy.address)
                port = proxy.port
                assert ((await chat.ask()).finish, len(proxy.heads)) == ("stop", 1)
