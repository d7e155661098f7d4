"""Web search by DeepSeek: a Messages call in which the server runs the search tool."""

from collections.abc import AsyncIterator, Mapping

from pydantic import JsonValue
from typing_extensions import override

from dsh_kernel import Value, plugin
from dsh_launch import Launch
from dsh_web import Found, Source, Web
from dsh_web_http import VendorConfig, VendorSearch

__all__ = ["DeepSeekConfig", "DeepSeekSearch", "web_search_deepseek"]


class DeepSeekConfig(VendorConfig):
    model: str = "deepseek-flash"
    """The model that searches."""


class _Item(Value):
    """A result, a citation or an error."""

    url: str | None = None
    title: str | None = None
    page_age: str | None = None
    cited_text: str | None = None
    error_code: str | None = None


class _Block(Value):
    type: str
    content: tuple[_Item, ...] | _Item = ()
    citations: list[_Item] | None = None


class _Answer(Value):
    content: list[_Block]


class DeepSeekSearch(VendorSearch):
    name = "deepseek"
    base_url = "https://api.deepseek.com/anthropic"
    path = "/v1/messages"
    variable_prefix = "DEEPSEEK"

    def __init__(self, config: DeepSeekConfig, launch: Launch | None = None) -> None:
        super().__init__(config, launch)
        self._model = config.model

    @override
    def headers(self, key: str) -> Mapping[str, str]:
        return {"x-api-key": key, "anthropic-version": "2023-06-01"}

    @override
    def request(self, query: str, max_results: int) -> JsonValue:
        return {
            "model": self._model,
            "max_tokens": 4096,
            "messages": [{"role": "user", "content": f"Search the web for: {query}"}],
            "tools": [{"type": "web_search_20250305", "name": "web_search", "max_uses": 5}],
        }

    @override
    def read(self, body: bytes) -> Found:
        """The model's prose is left out: only the tool's results are known to be real."""
        blocks = _Answer.model_validate_json(body).content
        searches = [block.content for block in blocks if block.type == "web_search_tool_result"]
        if not searches:
            raise ValueError("the model did not search. Try again")
        items = [item for s in searches for item in (s if isinstance(s, tuple) else (s,))]
        quotes = {each.url: each.cited_text for block in blocks for each in block.citations or ()}
        sources = [Source(i.url, i.title, quotes.get(i.url), i.page_age) for i in items if i.url]
        if not sources and (errors := [item.error_code for item in items if item.error_code]):
            raise ValueError(errors[0])
        return Found(sources)


@plugin
async def web_search_deepseek(
    config: DeepSeekConfig, web: Web, launch: Launch | None = None
) -> AsyncIterator[None]:
    with web.register_search(DeepSeekSearch.name, DeepSeekSearch(config, launch)):
        yield
