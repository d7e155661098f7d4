"""Vendors that need no code of their own: only an address, and some habits on a shared wire."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from dsh_credentials import Credentials
from dsh_kernel import DshError, Events, Slot, plugin
from dsh_launch import Launch
from dsh_llm import Llm
from dsh_llm_http import EndpointConfig, HttpAdapter, SendReasoning
from dsh_llm_presets._table import PRESETS, Preset

if TYPE_CHECKING:
    from dsh_llm_http.wire import Wire

__all__ = ["PresetConfig", "llm_presets"]


class PresetConfig(EndpointConfig):
    preset: str | None = None
    """Such as `gemini`. It defaults to the slot's name, after `llm-`."""


def _load_wire(preset: Preset, send_reasoning: SendReasoning) -> "Wire":
    if preset.wire == "responses":
        from dsh_llm_responses import ResponsesWire

        return ResponsesWire(send_reasoning=send_reasoning, **preset.habits)
    from dsh_llm_chat import ChatWire

    habits = {"max_tokens_field": "max_tokens", **preset.habits}
    return ChatWire(send_reasoning=send_reasoning, **habits)


@plugin
async def llm_presets(
    config: PresetConfig,
    llm: Llm,
    events: Events,
    slot: Slot,
    launch: Launch | None,
    credentials: Credentials | None,
) -> AsyncIterator[None]:
    if not (preset := PRESETS.get(config.preset or slot.removeprefix("llm-"))):
        raise DshError("INVALID_PRESET", f"Set `preset` to one of: {', '.join(PRESETS)}.")
    sending = config.send_reasoning or "own"
    adapter = HttpAdapter(
        preset.vendor, config, slot, lambda: _load_wire(preset, sending), credentials
    )
    async with adapter.serve(llm, events, launch):
        yield
