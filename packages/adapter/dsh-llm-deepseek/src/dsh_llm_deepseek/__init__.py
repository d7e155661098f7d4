"""DeepSeek's models, over its Messages wire."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from dsh_credentials import Credentials
from dsh_kernel import Events, Slot, plugin
from dsh_launch import Launch
from dsh_llm import Llm, ModelInfo
from dsh_llm_http import EndpointConfig, HttpAdapter, Vendor

if TYPE_CHECKING:
    from dsh_llm_http.wire import Wire

__all__ = ["llm_deepseek"]

_EFFORTS = ("off", "low", "high", "max")
_TEXT_ONLY = ModelInfo(1_000_000, 256_000, _EFFORTS, takes_images=False)
_DEEPSEEK = Vendor(
    name="deepseek-official",
    base_url="https://api.deepseek.com/anthropic",
    url_variable="DEEPSEEK_BASE_URL",
    key_variable="DEEPSEEK_API_KEY",
    any_model=_TEXT_ONLY,
    models={
        "deepseek-v4-pro": _TEXT_ONLY,
        "deepseek-flash": ModelInfo(1_000_000, 256_000, _EFFORTS, takes_images=True),
    },
    reasoning_effort="high",
    catalogue="deepseek",
    recommended="deepseek-v4-pro",
)


@plugin
async def llm_deepseek(
    config: EndpointConfig,
    llm: Llm,
    events: Events,
    slot: Slot,
    launch: Launch | None,
    credentials: Credentials | None = None,
) -> AsyncIterator[None]:
    def load_wire() -> "Wire":
        from dsh_llm_messages import MessagesWire

        return MessagesWire(
            thinking="enabled",
            send_reasoning=config.send_reasoning or "always",
            other_prefix="/anthropic",
        )

    adapter = HttpAdapter(_DEEPSEEK, config, slot, load_wire, credentials)
    async with adapter.serve(llm, events, launch):
        yield
