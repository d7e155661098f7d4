"""Web search by Exa."""

from collections.abc import AsyncIterator, Mapping

from pydantic import JsonValue
from typing_extensions import override

from dsh_kernel import Value, plugin
from dsh_launch import Launch
from dsh_web import Found, Source, Web
from dsh_web_http import VendorConfig, VendorSearch

__all__ = ["ExaSearch", "VendorConfig", "web_search_exa"]


class _Result(Value):
    url: str
    title: str | None = None
    published_date: str | None = None
    highlights: list[str] | None = None


class _Answer(Value):
    results: list[_Result]


class ExaSearch(VendorSearch):
    name = "exa"
    base_url = "https://api.exa.ai"
    path = "/search"
    variable_prefix = "EXA"

    @override
    def headers(self, key: str) -> Mapping[str, str]:
        return {"x-api-key": key}

    @override
    def request(self, query: str, max_results: int) -> JsonValue:
        contents: JsonValue = {"highlights": {"maxCharacters": 1000}}
        return {"query": query, "type": "auto", "numResults": max_results, "contents": contents}

    @override
    def read(self, body: bytes) -> Found:
        sources = [
            Source(each.url, each.title, " ".join(each.highlights or ()), each.published_date)
            for each in _Answer.model_validate_json(body).results
        ]
        return Found(sources)


@plugin
async def web_search_exa(
    config: VendorConfig, web: Web, launch: Launch | None = None
) -> AsyncIterator[None]:
    with web.register_search(ExaSearch.name, ExaSearch(config, launch)):
        yield
