"""Anthropic's models, and other servers of the Messages wire."""

import re
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from dsh_credentials import Credentials
from dsh_kernel import Events, Slot, plugin
from dsh_launch import Launch
from dsh_llm import Llm, ModelInfo
from dsh_llm_http import EndpointConfig, HttpAdapter, Vendor

if TYPE_CHECKING:
    from dsh_llm_http.wire import Wire

__all__ = ["AnthropicConfig", "llm_anthropic"]

_NOT_WHILE_THINKING = frozenset({"temperature", "top_p", "top_k", "tool_choice"})


def _by_version(model: str) -> ModelInfo:
    version = re.search(r"claude-[a-z]+-(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)", model)
    if version and (int(version[1]), int(version[2] or 0)) >= (4, 6):
        return ModelInfo(1_000_000, 128_000, thinking="adaptive")
    return ModelInfo()


_ANTHROPIC = Vendor(
    name="anthropic",
    base_url="https://api.anthropic.com",
    url_variable="ANTHROPIC_BASE_URL",
    key_variable="ANTHROPIC_API_KEY",
    # The least that any model since Claude 4 allows. The wire demands an output cap.
    any_model=ModelInfo(
        200_000, 32_000, ("off", "low", "medium", "high", "xhigh", "max"), takes_images=True
    ),
    catalogue="anthropic",
    guess=_by_version,
    discovery="anthropic",
    recommended="claude-sonnet-5-5",
    token_variable="ANTHROPIC_AUTH_TOKEN",
)


class AnthropicConfig(EndpointConfig):
    cache_breakpoints: bool = True
    """Marks the tools, the system prompt and the ends of the last two requests for caching."""


@plugin
async def llm_anthropic(
    config: AnthropicConfig,
    llm: Llm,
    events: Events,
    slot: Slot,
    launch: Launch | None,
    credentials: Credentials | None = None,
) -> AsyncIterator[None]:
    def load_wire() -> "Wire":
        from dsh_llm_messages import MessagesWire

        return MessagesWire(
            thinking="adaptive",
            send_reasoning=config.send_reasoning or "signed",
            cache_breakpoints=config.cache_breakpoints,
            may_think_unasked=_NOT_WHILE_THINKING.isdisjoint(config.extra_body),
        )

    adapter = HttpAdapter(_ANTHROPIC, config, slot, load_wire, credentials)
    async with adapter.serve(llm, events, launch):
        yield
