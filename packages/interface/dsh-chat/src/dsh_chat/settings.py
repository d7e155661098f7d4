"""The chat's settings, which a profile gives under `[chat]`."""

from collections.abc import AsyncIterator
from typing import Literal

from pydantic import Field

from dsh_kernel import Config, plugin

__all__ = ["ChatConfig", "chat"]


class ChatConfig(Config):
    notify: Literal["both", "bell", "desktop", "off"] = "both"
    """How the terminal calls you when the agent needs an answer, or a long turn ends."""
    long_turn: float = Field(default=10, ge=0)
    """Seconds from which a turn is long."""


@plugin
async def chat(config: ChatConfig) -> AsyncIterator[None]:
    """It only holds the settings, for the terminal chat to read."""
    yield
