"""Web search by Perplexity's Sonar models."""

import re
from collections.abc import AsyncIterator, Mapping

from pydantic import Field, JsonValue
from typing_extensions import override

from dsh_kernel import Value, plugin
from dsh_web import Found, Source, Web
from dsh_web_http import VendorConfig, VendorSearch

__all__ = ["PerplexityConfig", "PerplexitySearch", "web_search_perplexity"]


class PerplexityConfig(VendorConfig):
    model: str = "sonar"
    """The model that searches."""


class _Result(Value):
    url: str
    title: str | None = None
    snippet: str | None = None
    date: str | None = None


class _Message(Value):
    content: str | None = None


class _Choice(Value):
    message: _Message


class _Answer(Value):
    choices: list[_Choice] = Field(min_length=1)
    search_results: list[_Result] | None = None
    citations: list[str] | None = None


class PerplexitySearch(VendorSearch):
    name = "perplexity"
    base_url = "https://api.perplexity.ai"
    path = "/chat/completions"
    variable_prefix = "PERPLEXITY"

    def __init__(self, config: PerplexityConfig) -> None:
        super().__init__(config)
        self._model = config.model

    @override
    def headers(self, key: str) -> Mapping[str, str]:
        return {"authorization": f"Bearer {key}"}

    @override
    def request(self, query: str, max_results: int) -> JsonValue:
        messages: JsonValue = [{"role": "user", "content": query}]
        return {"model": self._model, "max_tokens": 1024, "messages": messages}

    @override
    def read(self, body: bytes) -> Found:
        answer = _Answer.model_validate_json(body)
        results = answer.search_results or [_Result(url=url) for url in answer.citations or ()]
        # Its [1] counts its own list, which is merged with those of other queries.
        links = {f"[{number}]": f" <{each.url}>" for number, each in enumerate(results, 1)}
        summary = answer.choices[0].message.content or ""
        return Found(
            [Source(each.url, each.title, each.snippet, each.date) for each in results],
            re.sub(r"(?<!\w)\[\d+\]", lambda mark: links.get(mark[0], mark[0]), summary),
        )


@plugin
async def web_search_perplexity(config: PerplexityConfig, web: Web) -> AsyncIterator[None]:
    with web.register_search(PerplexitySearch.name, PerplexitySearch(config)):
        yield
