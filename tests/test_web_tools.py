"""The web tools and the search vendors, against a server on loopback."""

import json

import pytest
from perplexity import Perplexity

from dsh_kernel import Mount, plugin
from dsh_testing.suites.web import KEY, SearchSuite
from dsh_testing.web_server import Served, WebServer
from dsh_tool_web import tool_web
from dsh_web import Found, SearchProvider, Source, Web, WebError
from dsh_web_fetch_http import FetchConfig, web_fetch_http
from dsh_web_router import WebConfig, web_router
from dsh_web_search_deepseek import DeepSeekConfig, DeepSeekSearch, web_search_deepseek
from dsh_web_search_exa import ExaSearch, VendorConfig, web_search_exa
from dsh_web_search_perplexity import PerplexityConfig, PerplexitySearch, web_search_perplexity

TOOLS = (Mount("web", web_router), Mount("tool-web", tool_web))
FETCH = Mount("fetch", web_fetch_http, FetchConfig(allow=["127.0.0.1"]))
SOURCE = Source("https://a.example/", "A", "An excerpt", "2026-01-02")


def as_exa(sources):
    keys = ("url", "title", "highlights", "publishedDate")
    rows = [(url, title, [snippet or ""], date) for url, title, snippet, date in sources]
    return {"requestId": "1", "results": [dict(zip(keys, row, strict=True)) for row in rows]}


def as_perplexity(sources):
    results = [dict(zip(("url", "title", "snippet", "date"), s, strict=True)) for s in sources]
    return {"id": "search-1", "results": results}


def as_deepseek(sources):
    results = [{"url": s.url, "title": s.title, "page_age": s.published_at} for s in sources]
    citations = [{"url": s.url, "cited_text": s.snippet} for s in sources]
    blocks = [
        {"type": "server_tool_use", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "content": results},
        {"type": "text", "text": "See https://invented.example", "citations": citations},
    ]
    return {"content": blocks}


VENDORS = {
    "exa": (ExaSearch, VendorConfig, as_exa, "/search"),
    "perplexity": (PerplexitySearch, PerplexityConfig, as_perplexity, "/search"),
    "deepseek": (DeepSeekSearch, DeepSeekConfig, as_deepseek, "/v1/messages"),
}


@pytest.fixture
def server():
    with WebServer() as made:
        yield made


class TestVendors(SearchSuite):
    @pytest.fixture(params=VENDORS)
    def vendor(self, request, server):
        search, config, encode, self.path = VENDORS[request.param]
        return search(config(base_url=server.url, api_key=KEY)), server, encode

    async def test_the_wire(self, vendor):
        provider, server, encode = vendor
        server.pages[self.path] = Served.json(encode([SOURCE]))
        assert (await provider.search("q", 8)).sources == [SOURCE]
        headers = server.requests[0].headers
        assert headers.get("x-api-key") == KEY or headers["authorization"] == f"Bearer {KEY}"


async def test_perplexity_is_asked_and_answers_as_its_own_client_expects(server):
    server.pages["/search"] = Served.json(as_perplexity([SOURCE]))
    await PerplexitySearch(PerplexityConfig(base_url=server.url, api_key=KEY)).search("q", 50)
    with Perplexity(api_key=KEY, base_url=server.url, _strict_response_validation=True) as client:
        found = client.search.create(query="q", max_results=20, search_context_size="low")
    ours, theirs = server.requests
    assert (ours.path, json.loads(ours.body)) == (theirs.path, json.loads(theirs.body))
    assert found.results[0].snippet == SOURCE.snippet


@pytest.mark.parametrize(
    ("block", "reason"),
    [
        ({"type": "text", "text": "https://invented.example"}, "did not search"),
        ({"type": "web_search_tool_result", "content": {"error_code": "busy"}}, "busy"),
    ],
)
async def test_deepseek_trusts_only_its_search_tool(server, block, reason):
    server.fallback = Served.json({"content": [block]})
    with pytest.raises(WebError, match=reason):
        await DeepSeekSearch(DeepSeekConfig(base_url=server.url, api_key=KEY)).search("q", 8)
    assert json.loads(server.requests[0].body)["tools"][0]["type"] == "web_search_20250305"


@pytest.mark.parametrize(
    ("keys", "chosen", "expected"),
    [
        ([], None, "needs EXA_API_KEY or PERPLEXITY_API_KEY or DEEPSEEK_API_KEY"),
        (["EXA", "DEEPSEEK"], None, 'Choose: [web] search = "exa"'),
        (["EXA"], "perplexity", "needs PERPLEXITY_API_KEY"),
        (["EXA"], "bing", "is not among: exa, perplexity, deepseek"),
        (["EXA"], None, "An excerpt"),
        (["EXA", "PERPLEXITY"], "perplexity", "From perplexity"),
    ],
)
async def test_choosing_a_vendor(bench, server, monkeypatch, keys, chosen, expected):
    for name in ("EXA", "PERPLEXITY", "DEEPSEEK"):
        monkeypatch.setenv(f"{name}_BASE_URL", f"{server.url}/{name.lower()}")
        monkeypatch.setenv(f"{name}_API_KEY", KEY if name in keys else "")
    server.pages = {
        f"/{name}{path}": Served.json(encode([SOURCE._replace(title=f"From {name}")]))
        for name, (_, _, encode, path) in VENDORS.items()
    }
    async with bench(
        *TOOLS,
        Mount("web", web_router, WebConfig(search=chosen)),
        Mount("exa", web_search_exa),
        Mount("perplexity", web_search_perplexity),
        Mount("deepseek", web_search_deepseek),
    ) as b:
        assert expected in (await b.call("web_search", queries=["q"])).text


async def test_queries_are_interleaved_and_one_failure_fails_all(bench):
    class Letters(SearchProvider):
        async def search(self, query, max_results):
            if query.startswith("!"):
                raise WebError("WEB_PROVIDER_ERROR", "down")
            return Found([Source(letter) for letter in query])

    @plugin
    async def letters(web: Web):
        with web.register_search("letters", Letters()):
            yield

    async with bench(*TOOLS, Mount("letters", letters)) as b:
        merged = await b.call("web_search", queries=["abcdef", "xaywvu"])
        failed = await b.call("web_search", queries=["abc", "!", "!!"])
    assert merged.text.split("\n\n")[1:] == list("axbcydwe")
    assert failed.error_code == "WEB_PROVIDER_ERROR"


async def test_a_page_becomes_markdown_without_what_is_hidden(bench, server):
    server.fallback = Served(
        b"<script>UNSEEN</script><h1>Guide</h1><p style='display: none'>UNSEEN<p></p></p>"
        b"<p>See <a href='../api'>the_api</a><!-- UNSEEN --></p><pre>if a &lt; b:\n    go()</pre>"
    )
    async with bench(*TOOLS, FETCH) as b:
        text = (await b.call("web_fetch", url=f"{server.url}/docs/guide")).text
    assert text.endswith(
        f"# Guide\n\nSee [the_api]({server.url}/api)\n\n```\nif a < b:\n    go()\n```"
    )
    assert "UNSEEN" not in text


async def test_long_and_deep_pages_can_be_read(bench, server):
    server.pages["/long"] = Served(b"a" * 50_000 + b"the end")
    server.pages["/deep"] = Served(b"<div>" * 3000 + b"the bottom")
    async with bench(*TOOLS, FETCH) as b:
        first = await b.call("web_fetch", url=f"{server.url}/long")
        rest = await b.call("web_fetch", url=f"{server.url}/long", offset=50_000)
        deep = await b.call("web_fetch", url=f"{server.url}/deep")
    assert first.text.endswith("[7 more characters: offset=50000]")
    assert rest.text.endswith("\n\nthe end")
    assert deep.text.endswith("the bottom")


async def test_loopback_is_refused_by_default(bench, server):
    async with bench(*TOOLS, Mount("fetch", web_fetch_http)) as b:
        assert (await b.call("web_fetch", url=server.url)).error_code == "WEB_BLOCKED_URL"
    assert server.requests == []
