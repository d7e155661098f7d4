"""OpenAI's models, and any other server of Chat Completions."""

import os
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Literal

from dsh_kernel import Events, Slot, plugin
from dsh_launch import Launch
from dsh_llm import Llm
from dsh_llm_http import EndpointConfig, HttpAdapter, Vendor

if TYPE_CHECKING:
    from dsh_llm_http.wire import Wire

__all__ = ["OpenAiConfig", "llm_openai"]

_OPENAI = Vendor(
    name="openai",
    base_url="https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    key_variable="OPENAI_API_KEY",
    key_is_optional=True,
)


class OpenAiConfig(EndpointConfig):
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """OpenAI's own server gets the newer name. Others get the older one, which all of them know."""


@plugin
async def llm_openai(
    config: OpenAiConfig, llm: Llm, events: Events, slot: Slot, launch: Launch | None
) -> AsyncIterator[None]:
    def load_wire() -> "Wire":
        from dsh_llm_chat import ChatWire

        url = config.base_url or os.environ.get(_OPENAI.url_variable) or _OPENAI.base_url
        usual = "max_completion_tokens" if url.startswith(_OPENAI.base_url) else "max_tokens"
        return ChatWire(
            send_reasoning=config.send_reasoning or "own",
            max_tokens_field=config.max_tokens_field or usual,
        )

    async with HttpAdapter(_OPENAI, config, slot, load_wire).serve(llm, events, launch):
        yield
