"""Sends each search and fetch to the chosen provider."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractContextManager
from typing import TypeVar

from typing_extensions import override

from dsh_kernel import Config, Events, Registry, provider
from dsh_launch import Finding, answer_checkup
from dsh_network import Gate
from dsh_web import FetchProvider, Found, Page, SearchProvider, Web, WebError

__all__ = ["WebConfig", "web_router"]

P = TypeVar("P", SearchProvider, FetchProvider)


class WebConfig(Config):
    search: str | None = None
    """The vendor, such as `exa`. Needed only if several have a key."""
    fetch: str | None = None
    """The provider. Needed only if there are several."""


class WebRouter(Web):
    def __init__(self, config: WebConfig) -> None:
        self._config = config
        self._searchers = Registry[SearchProvider]("WEB_DUPLICATE_PROVIDER")
        self._fetchers = Registry[FetchProvider]("WEB_DUPLICATE_PROVIDER")

    @override
    def register_search(self, name: str, provider: SearchProvider) -> AbstractContextManager[None]:
        return self._searchers.add(name, provider)

    @override
    def register_fetch(self, name: str, provider: FetchProvider) -> AbstractContextManager[None]:
        return self._fetchers.add(name, provider)

    @override
    async def search(self, query: str, max_results: int) -> Found:
        name = _choose("search", self._config.search, self._searchers)
        return await self._searchers[name].search(query, max_results)

    @override
    async def fetch(self, url: str) -> Page:
        return await self._fetchers[_choose("fetch", self._config.fetch, self._fetchers)].fetch(url)

    @override
    async def fetch_through(self, url: str, gate: Gate) -> Page:
        name = _choose("fetch", self._config.fetch, self._fetchers)
        return await self._fetchers[name].fetch_through(url, gate)

    @property
    @override
    def has_search(self) -> bool:
        return bool(self._searchers or self._config.search)

    async def examine(self) -> list[Finding]:
        if not self.has_search:
            return []
        try:
            name = _choose("search", self._config.search, self._searchers)
        except WebError as error:
            return [Finding("warning", "web search", str(error))]
        return [Finding("ok", "web search", f"{name} (not contacted)")]


def _choose(key: str, chosen: str | None, providers: Mapping[str, P]) -> str:
    lacking = {name: each.lacks() for name, each in providers.items()}
    if chosen is not None:
        if chosen not in providers:
            message = f'[web] {key} = "{chosen}" is not among: {", ".join(providers) or "none"}.'
            raise WebError("WEB_PROVIDER_CONFIGURED_MISSING", message)
        if lacking[chosen]:
            message = f"Web {key} by {chosen} needs {lacking[chosen]}. Set it."
            raise WebError("WEB_PROVIDER_CONFIGURED_UNAVAILABLE", message)
        return chosen
    usable = [name for name, lack in lacking.items() if not lack]
    if not usable:
        needs = " or ".join(filter(None, lacking.values())) or "a provider in the profile"
        raise WebError("WEB_PROVIDER_UNAVAILABLE", f"Web {key} needs {needs}.")
    if len(usable) > 1:
        message = f'{" and ".join(usable)} can each {key}. Choose: [web] {key} = "{usable[0]}".'
        raise WebError("WEB_PROVIDER_AMBIGUOUS", message)
    return usable[0]


@provider(Web)
async def web_router(config: WebConfig, events: Events) -> AsyncIterator[Web]:
    router = WebRouter(config)
    with answer_checkup(events, router.examine):
        yield router
