"""Anthropic's models, and other servers of the Messages wire."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from dsh_kernel import Events, Slot, plugin
from dsh_launch import Launch
from dsh_llm import Llm, ModelInfo
from dsh_llm_http import EndpointConfig, HttpAdapter, Vendor

if TYPE_CHECKING:
    from dsh_llm_http.wire import Wire

__all__ = ["AnthropicConfig", "llm_anthropic"]

_ANTHROPIC = Vendor(
    name="anthropic",
    base_url="https://api.anthropic.com",
    url_variable="ANTHROPIC_BASE_URL",
    key_variable="ANTHROPIC_API_KEY",
    # The least that any model since Claude 4 allows. The wire demands an output cap.
    any_model=ModelInfo(
        200_000, 32_000, ("off", "low", "medium", "high", "xhigh", "max"), takes_images=True
    ),
)


class AnthropicConfig(EndpointConfig):
    cache_breakpoints: bool = True
    """Marks the tools, the system prompt and the ends of the last two requests for caching."""


@plugin
async def llm_anthropic(
    config: AnthropicConfig, llm: Llm, events: Events, slot: Slot, launch: Launch | None
) -> AsyncIterator[None]:
    def load_wire() -> "Wire":
        from dsh_llm_messages import MessagesWire

        return MessagesWire(
            thinking="adaptive",
            send_reasoning=config.send_reasoning or "signed",
            cache_breakpoints=config.cache_breakpoints,
        )

    async with HttpAdapter(_ANTHROPIC, config, slot, load_wire).serve(llm, events, launch):
        yield
