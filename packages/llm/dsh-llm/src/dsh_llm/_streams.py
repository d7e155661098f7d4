"""One call to a model: what goes in, what streams by, and what comes out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeVar

from dsh_kernel import DshError, Value
from dsh_llm._messages import Block, Message

_Number = TypeVar("_Number", int, float)


class ToolSpec(Value):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema of an object."""


class CallConfig(Value):
    """Which model to ask, and how. `None` leaves a choice to the adapter."""

    provider: str
    model: str
    reasoning_effort: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    stop: tuple[str, ...] | None = None

    @classmethod
    def parse(cls, route: str) -> Self:
        """Read `PROVIDER/MODEL`. The model's id may hold more slashes."""
        provider, _, model = route.partition("/")
        if not (provider and model):
            message = f'The model "{route}" must be written PROVIDER/MODEL. See `dsh models`.'
            raise DshError("INVALID_MODEL", message)
        return cls(provider=provider, model=model)

    @property
    def route(self) -> str:
        return f"{self.provider}/{self.model}"


@dataclass(frozen=True, slots=True)
class Request:
    config: CallConfig
    messages: Sequence[Message]
    system: str = ""
    tools: Sequence[ToolSpec] = ()
    session_id: str | None = None
    """For caches and replay cursors. Only a digest of it is ever sent."""
    purpose: str = "turn"
    images: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """Pixels by attachment id. An adapter sends a line of text for an image that is not here."""

    def continues(self, earlier: Sequence[Message]) -> bool:
        """Whether the messages start with `earlier`. It is quick when they are the same objects."""
        return tuple(self.messages[: len(earlier)]) == tuple(earlier)


@dataclass(frozen=True, slots=True)
class TextDelta:
    text: str


@dataclass(frozen=True, slots=True)
class ReasoningDelta:
    text: str


@dataclass(frozen=True, slots=True)
class ToolCallDelta:
    """More of a call's arguments."""

    text: str


Delta = TextDelta | ReasoningDelta | ToolCallDelta
OnDelta = Callable[[Delta], object]


class Usage(Value):
    input_tokens: int = 0
    """Only those that the cache neither served nor stored."""
    output_tokens: int = 0
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    """A part of `output_tokens`."""
    cost: float | None = None
    """In dollars, at the prices of the time. `None` is unknown, and so is any sum that holds it."""

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + (self.cache_read_tokens or 0) + (self.cache_write_tokens or 0)

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        is_priced = all(part.cost is not None or not part.total_tokens for part in (self, other))
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cache_read_tokens=_plus(self.cache_read_tokens, other.cache_read_tokens),
            cache_write_tokens=_plus(self.cache_write_tokens, other.cache_write_tokens),
            reasoning_tokens=_plus(self.reasoning_tokens, other.reasoning_tokens),
            cost=_plus(self.cost, other.cost) if is_priced else None,
        )


def _plus(a: _Number | None, b: _Number | None) -> _Number | None:
    return b if a is None else a + (b or 0)


@dataclass(frozen=True, slots=True)
class Reply:
    content: tuple[Block, ...]
    finish: Literal["stop", "tool-calls", "max-tokens"]
    """After `max-tokens` the tool calls may be cut off. They are kept, but must never run."""
    usage: Usage | None = None


class Failure(Value):
    code: str
    message: str
    status: int | None = None
    provider_retry_after_ms: int | None = None
    request_id: str | None = None


class LlmError(DshError):
    """A model call failed. The codes are listed in this package's README."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.code, failure.message)
        self.failure = failure
        self.usage: Usage | None = None
        """What the vendor billed, if it sent an answer that was then refused."""

    @classmethod
    def of(cls, code: str, message: str) -> Self:
        return cls(Failure(code=code, message=message))
