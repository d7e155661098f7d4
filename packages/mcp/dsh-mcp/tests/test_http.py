"""A server written with the official SDK, over real HTTP on loopback."""

import socket
import threading
import time
from contextlib import AsyncExitStack, contextmanager
from urllib.parse import urlsplit

import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import JSONResponse, Response

from dsh_kernel import FromEnv, Mount
from dsh_mcp import McpConfig, mcp
from dsh_mcp_resources_registry import mcp_resources_registry
from dsh_tool_mcp_resources import tool_mcp_resources

RESOURCES = (Mount("registry", mcp_resources_registry), Mount("resource-tools", tool_mcp_resources))


def application(only_stateless, plain_json):
    server = MCPServer("notes", log_level="CRITICAL")

    @server.tool()
    def repeat(text: str, times: int) -> str:
        return text * times

    @server.resource("note://first", mime_type="text/plain")
    def first() -> str:
        return "The first note"

    @server.resource("scan://{page}", mime_type="image/tiff")
    def scan(page: str) -> bytes:
        return b"\0" * 2000

    inner = server.streamable_http_app(json_response=plain_json)
    data = {"supported": ["2026-07-28"], "requested": "2025-11-25"}
    refusal = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32022, "message": "", "data": data}}

    async def guarded(scope, receive, send):
        handler, headers = inner, dict(scope.get("headers", ()))
        if headers and headers.get(b"authorization") != b"Bearer sesame":
            handler = Response(status_code=401)
        elif headers and only_stateless and headers.get(b"mcp-protocol-version") != b"2026-07-28":
            handler = JSONResponse(refusal, 400)
        await handler(scope, receive, send)

    return guarded


@contextmanager
def serving(only_stateless=False, port=0, *, plain_json=False, wrap=lambda app: app):
    config = uvicorn.Config(
        wrap(application(only_stateless, plain_json)),
        log_config=None,
        ws="none",
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            while not server.started and thread.is_alive():
                time.sleep(0.01)
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join(60)


@pytest.fixture
def slot(monkeypatch):
    monkeypatch.setenv("NOTES_AUTH", "Bearer sesame")
    headers = {"Authorization": FromEnv(env="NOTES_AUTH")}
    return lambda port: Mount(
        "notes", mcp, McpConfig(url=f"http://127.0.0.1:{port}/mcp", headers=headers)
    )


@pytest.mark.parametrize("only_stateless", [False, True])
async def test_tools_and_resources(bench, slot, notices, only_stateless):
    with serving(only_stateless) as port:
        async with bench(notices.mount, *RESOURCES, slot(port)) as b:

            async def text(tool, **arguments):
                return (await b.call(tool, server="notes", **arguments)).text

            assert (await b.call("mcp__notes__repeat", text="ab", times=2)).text == "abab"
            assert not (await b.call("mcp__notes__repeat", text="x", times=2 << 20)).error_code
            assert await text("list_mcp_resources") == "note://first | first | text/plain"
            assert "scan://{page}" in await text("list_mcp_resource_templates")
            assert await text("read_mcp_resource", uri="note://first") == "The first note"
            assert "2,000 bytes of image/tiff" in await text("read_mcp_resource", uri="scan://1")
            assert 'server "notes" failed' in await text("read_mcp_resource", uri="note://none")
            assert "These do: notes" in (await b.call("list_mcp_resources", server="x")).text
    assert notices == []


async def test_a_refused_token_is_named_and_no_tool_shows(
    bench, slot, notices, offered, monkeypatch
):
    monkeypatch.setenv("NOTES_AUTH", "Bearer wrong")
    with serving() as port:
        async with bench(notices.mount, *RESOURCES, slot(port)) as b:
            assert await offered(b) == {}
    assert "did not start: it answered HTTP 401" in notices[0]


async def test_a_server_that_goes_away_fails_calls_until_it_is_back(bench, slot):
    async def repeat():
        return await b.call("mcp__notes__repeat", text="a", times=2)

    async with AsyncExitStack() as held:
        with serving() as port:
            b = await held.enter_async_context(bench(slot(port)))
            assert (await repeat()).text == "aa"
        assert (await repeat()).error_code in ("MCP_DISCONNECTED", "MCP_UNAVAILABLE")
        with serving(port=port):
            assert (await repeat()).text == "aa"
            await held.aclose()


@pytest.mark.parametrize("wrap", [lambda app: app, GZipMiddleware], ids=["plain", "gzip"])
async def test_a_json_answer_has_a_size_cap(bench, slot, monkeypatch, wrap):
    monkeypatch.setattr("dsh_mcp._transports.MAX_MESSAGE_BYTES", 100_000)
    with serving(plain_json=True, wrap=wrap) as port:
        async with bench(slot(port)) as b:
            flood = await b.call("mcp__notes__repeat", text="x", times=200_000)
            assert "it sent a message of over" in flood.text
            assert (await b.call("mcp__notes__repeat", text="x", times=900)).text == "x" * 900


async def test_structured_content_reaches_the_model(bench, sdk):
    with sdk.serving() as url:
        async with bench(Mount("notes", mcp, McpConfig(url=url))) as b:
            await b.call("mcp__notes__count")
    assert b.model.requests[-1].messages[-1].text == 'Counted.\n[structured] {"notes": 41}'


@pytest.mark.parametrize(
    ("served", "configured", "typo", "remedy"),
    [
        ("sse", "http", "", 'needs the transport "sse"'),
        ("http", "sse", "", "Check its url and its transport"),
        ("http", "http", "x", "HTTP 404. Check its url"),
    ],
)
async def test_the_wrong_transport_or_path_is_named(
    bench, sdk, notices, offered, served, configured, typo, remedy
):
    with sdk.serving(served) as url:
        slot = Mount("notes", mcp, McpConfig(url=url + typo, transport=configured))
        async with bench(notices.mount, slot) as b:
            assert await offered(b) == {}
    assert remedy in notices[0]


async def test_a_server_on_the_older_transport_is_reached_again(bench, sdk):
    async with AsyncExitStack() as held:
        with sdk.serving("sse") as url:
            slot = Mount("notes", mcp, McpConfig(url=url, transport="sse"))
            b = await held.enter_async_context(bench(slot))
            assert not (await b.call("mcp__notes__count")).error_code
        gone = await b.call("mcp__notes__count")
        assert gone.error_code in ("MCP_DISCONNECTED", "MCP_UNAVAILABLE")
        with sdk.serving("sse", port=urlsplit(url).port):
            assert not (await b.call("mcp__notes__count")).error_code
            await held.aclose()


async def test_a_bearer_token_that_a_server_repeats_is_hidden(bench, sdk, monkeypatch):
    token = (issuer := sdk.Issuer()).issue(client_id="mine", scopes=["notes"]).access_token
    monkeypatch.setenv("NOTES_TOKEN", token)
    with sdk.serving(issuer=issuer) as url:
        config = McpConfig(url=url, bearer_token=FromEnv(env="NOTES_TOKEN"))
        async with bench(Mount("notes", mcp, config)) as b:
            assert (await b.call("mcp__notes__blab")).text == "Your token is [hidden]"
