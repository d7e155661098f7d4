"""Fetches public pages over HTTP."""

from collections.abc import AsyncIterator

from dsh_kernel import plugin
from dsh_network import is_public
from dsh_web import Web
from dsh_web_fetch_http._fetcher import FetchConfig, HttpFetcher

__all__ = ["FetchConfig", "HttpFetcher", "is_public", "web_fetch_http"]


@plugin
async def web_fetch_http(config: FetchConfig, web: Web) -> AsyncIterator[None]:
    with web.register_fetch("http", HttpFetcher(config)):
        yield
