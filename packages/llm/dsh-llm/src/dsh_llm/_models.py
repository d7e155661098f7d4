"""What is known about a model, and about the account through which it is reached."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal

from dsh_llm._prices import Price
from dsh_llm._streams import LlmError

REASONING_EFFORTS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
"""Every name that some vendor takes, from least to most."""


def check_effort(route: str, effort: str | None, choices: Sequence[str] | None) -> None:
    """Raise `LlmError` if `effort` is not one of the model's `choices`. With none, any will do."""
    if effort is not None and choices and effort not in choices:
        problem = f'{route} has no reasoning effort "{effort[:80]}".'
        remedy = f"Choose from: {', '.join(choices)}."
        raise LlmError.of("UNSUPPORTED_REASONING_EFFORT", f"{problem} {remedy}")


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """What is known about a model. `None` means unknown."""

    window: int | None = None
    max_output_tokens: int | None = None
    reasoning_efforts: tuple[str, ...] | None = None
    """Empty for a model that does not reason."""
    takes_images: bool | None = None
    price: Price | None = None
    thinking: Literal["adaptive", "budget"] | None = None
    """Whether the model decides how long to think, or is given a number of tokens."""
    reserved_tokens: int | None = None
    """How much of the window to keep free for an answer, if less than `max_output_tokens`."""

    def over(self, other: "ModelInfo") -> "ModelInfo":
        """This, with what it does not know taken from `other`."""
        pairs = ((getattr(self, each.name), getattr(other, each.name)) for each in fields(self))
        return ModelInfo(*(theirs if ours is None else ours for ours, theirs in pairs))


@dataclass(frozen=True, slots=True)
class Account:
    """How a provider would be reached at this moment. It holds no secret."""

    name: str
    """What its key is stored under. Two providers of one vendor share it."""
    address: str
    """Empty if the settings give none that can be used."""
    key_source: str | None = None
    """Where its key comes from, if it has one."""
    problem: str | None = None
    """Why no request can be made, with the remedy."""
    recommended: str | None = None
    """The model for someone who has named none."""
