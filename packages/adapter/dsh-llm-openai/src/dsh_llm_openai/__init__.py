"""OpenAI's models, and any other server of Chat Completions or Responses."""

import os
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from dsh_credentials import Credentials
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
    catalogue="openai",
    discovery="compatible",
    recommended="gpt-6.2-sol",
)


class OpenAiConfig(EndpointConfig):
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """OpenAI's own server gets the newer name. Others get the older one, which all of them know."""


def _either_wire(config: OpenAiConfig, env: Mapping[str, str]) -> "Wire":
    """Each wire knows the other, in case the server says that it must be used."""
    from dsh_llm_chat import ChatWire
    from dsh_llm_responses import ResponsesWire

    url = config.base_url or env.get(_OPENAI.url_variable) or _OPENAI.base_url
    is_own = f".{urlsplit(url.strip()).hostname}".endswith(".api.openai.com")
    usual = "max_completion_tokens" if is_own else "max_tokens"
    sending, cap_field = config.send_reasoning or "own", config.max_tokens_field or usual

    def chat() -> "Wire":
        return ChatWire(send_reasoning=sending, max_tokens_field=cap_field, responses=responses)

    responses = ResponsesWire(send_reasoning=sending, chat=chat)
    return responses if is_own else chat()


@plugin
async def llm_openai(
    config: OpenAiConfig,
    llm: Llm,
    events: Events,
    slot: Slot,
    launch: Launch | None,
    credentials: Credentials | None = None,
) -> AsyncIterator[None]:
    env = launch.environment if launch else os.environ
    adapter = HttpAdapter(_OPENAI, config, slot, lambda: _either_wire(config, env), credentials)
    async with adapter.serve(llm, events, launch):
        yield
