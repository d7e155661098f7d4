"""What every `SearchProvider` and `FetchProvider` must do."""

from collections.abc import Callable, Sequence

import pytest

from dsh_testing.web_server import Served, WebServer
from dsh_web import FetchProvider, SearchProvider, Source, WebError

KEY = "key-that-must-stay-secret"
Vendor = tuple[SearchProvider, WebServer, Callable[[Sequence[Source]], object]]


class SearchSuite:
    """Subclass this, and add a fixture `vendor`.

    It gives a provider that has `KEY`, the server that it asks, and a function that writes sources
    as the vendor's JSON.
    """

    pytestmark = pytest.mark.anyio

    async def test_gives_each_source_once_in_order_up_to_the_limit(self, vendor: Vendor) -> None:
        provider, server, encode = vendor
        sources = [Source(f"https://{name}.example/", name) for name in "aabcd"]
        server.fallback = Served.json(encode(sources))
        found = await provider.search('"quoted" words', 3)
        assert [each.title for each in found.sources] == ["a", "b", "c"]
        assert b'\\"quoted\\" words' in server.requests[0].body

    async def test_no_results_is_not_an_error(self, vendor: Vendor) -> None:
        provider, server, encode = vendor
        server.fallback = Served.json(encode([]))
        assert not (await provider.search("nothing", 3)).sources

    async def test_a_failure_has_its_code_and_never_the_key(self, vendor: Vendor) -> None:
        provider, server, _ = vendor
        moved = Served(status=307, headers={"location": "/elsewhere"})
        for answer in (Served(f"bad {KEY}".encode(), 401), Served(b"<p>"), Served(b"{}"), moved):
            server.fallback = answer
            with pytest.raises(WebError) as raised:
                await provider.search("anything", 3)
            assert raised.value.code == "WEB_PROVIDER_ERROR"
            assert KEY not in str(raised.value)
        assert "/elsewhere" not in [each.path for each in server.requests]


class FetchSuite:
    """Subclass this, and add a fixture `site`: a provider, and a server that it may fetch."""

    pytestmark = pytest.mark.anyio

    async def test_follows_a_redirect_and_reports_any_status(
        self, site: tuple[FetchProvider, WebServer]
    ) -> None:
        provider, server = site
        server.pages["/old"] = Served(status=301, headers={"location": "/new"})
        server.pages["/new"] = Served("<p>Gône".encode(), 410)
        page = await provider.fetch(f"{server.url}/old")
        assert page == (f"{server.url}/new", 410, "html", "<p>Gône")

    async def test_refuses_what_is_not_text_or_not_http(
        self, site: tuple[FetchProvider, WebServer]
    ) -> None:
        provider, server = site
        server.fallback = Served(b"\x89PNG", headers={"content-type": "image/png"})
        refusals = {server.url: "UNSUPPORTED_CONTENT_TYPE", "file:///nothing": "INVALID_URL"}
        for url, code in refusals.items():
            with pytest.raises(WebError) as raised:
                await provider.fetch(url)
            assert raised.value.code == f"WEB_{code}"
