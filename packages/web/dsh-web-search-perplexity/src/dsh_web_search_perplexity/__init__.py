"""Web search by Perplexity's Search API."""

from collections.abc import AsyncIterator, Mapping

from pydantic import JsonValue
from typing_extensions import override

from dsh_kernel import Value, plugin
from dsh_launch import Launch
from dsh_web import Found, Source, Web
from dsh_web_http import VendorConfig, VendorSearch

__all__ = ["PerplexityConfig", "PerplexitySearch", "web_search_perplexity"]

_MOST_RESULTS = 20


class PerplexityConfig(VendorConfig):
    model: str = "sonar"
    """Accepted and not used: the Search API has no models."""


class _Result(Value):
    url: str
    title: str | None = None
    snippet: str | None = None
    date: str | None = None


class _Answer(Value):
    results: list[_Result]


class PerplexitySearch(VendorSearch):
    name = "perplexity"
    base_url = "https://api.perplexity.ai"
    path = "/search"
    variable_prefix = "PERPLEXITY"

    @override
    def headers(self, key: str) -> Mapping[str, str]:
        return {"authorization": f"Bearer {key}"}

    @override
    def request(self, query: str, max_results: int) -> JsonValue:
        return {
            "query": query,
            "max_results": min(max_results, _MOST_RESULTS),
            "search_context_size": "low",  # Excerpts: a page can be fetched when it matters.
        }

    @override
    def read(self, body: bytes) -> Found:
        results = _Answer.model_validate_json(body).results
        return Found([Source(each.url, each.title, each.snippet, each.date) for each in results])


@plugin
async def web_search_perplexity(
    config: PerplexityConfig, web: Web, launch: Launch | None = None
) -> AsyncIterator[None]:
    with web.register_search(PerplexitySearch.name, PerplexitySearch(config, launch)):
        yield
