from typing import NamedTuple

from pydantic import Field

from dsh_kernel import Config

SMALLEST_WINDOW = 2048


class CompactionConfig(Config):
    automatic: bool = True
    """If false, history shrinks only on demand, and a full window fails the turn."""
    threshold: float = Field(default=0.8, ge=0.1, le=1)
    """The share of the window at which to compact; lower if the answer needs the room."""
    keep: float = Field(default=0.16, ge=0, le=0.5)
    """The share of the window whose newest steps stay word for word."""
    window: int | None = Field(default=None, ge=SMALLEST_WINDOW, le=10**12)
    """In tokens, for models whose adapter knows none."""
    instructions: str = ""
    """What every summary must keep, beyond the usual."""


class Room(NamedTuple):
    """How a window is shared out, in tokens."""

    prompt: int
    """What a request may take and still leave room for the answer."""
    trigger: int
    keep: int

    @classmethod
    def of(cls, window: int, output_cap: int | None, config: CompactionConfig) -> "Room":
        prompt = window - min(output_cap or min(window // 8, 8192), window // 2)
        trigger = min(int(config.threshold * window), prompt - min(window // 10, 65_536))
        return cls(prompt, trigger, min(int(config.keep * prompt), trigger // 2))
