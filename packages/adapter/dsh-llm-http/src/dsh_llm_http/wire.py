"""A wire is one vendor's JSON: how a request is written, and how its events are read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dsh_llm import Message, ModelInfo, Reasoning, Request
from dsh_llm_http._draft import MAX_PARTS, Draft, Part
from dsh_llm_http._failures import Complaint
from dsh_llm_http._history import (
    Encoded,
    Pixels,
    dump,
    input_text,
    reasoning_to_send,
    safe_call,
    safe_id,
    state_of,
)

__all__ = [
    "MAX_PARTS",
    "Complaint",
    "Draft",
    "Encoded",
    "Json",
    "Part",
    "Pixels",
    "Wire",
    "dump",
    "input_text",
    "reasoning_to_send",
    "safe_call",
    "safe_id",
    "state_of",
    "string",
    "token_count",
]

Json = dict[str, Any]


class Wire(ABC):
    messages_key = "messages"

    def for_model(self, info: ModelInfo) -> "Wire":
        """The wire to start with, for a model of which this is known."""
        return self

    def adapted(self, complaint: Complaint) -> "Wire | None":
        """A wire whose requests would not meet this refusal. It is kept if it gets an answer."""
        return None

    def binds(self, reasoning: Reasoning) -> bool:
        """Whether this sealed reasoning is to be left out once anything before it has changed."""
        return True

    @abstractmethod
    def path(self, base_path: str) -> str: ...

    @abstractmethod
    def headers(self, key: str | None) -> dict[str, str]: ...

    @abstractmethod
    def fields(self, request: Request) -> Json:
        """The body, apart from its messages."""

    @abstractmethod
    def encode(
        self, message: Message, is_own: bool, images: Sequence[Pixels]
    ) -> tuple[bytes, bytes]:
        """The `data` and `trailer` of `Encoded`.

        Called once for each message. `is_own` says that the model being asked wrote it. Only then
        may its reasoning and its state be sent.
        """

    @abstractmethod
    def messages(self, request: Request, history: Sequence[Encoded]) -> Iterable[bytes]:
        """Pieces that join into the inside of the list of messages."""

    def merged(self, span: Sequence[Encoded]) -> bytes | None:
        """The `data` of one assistant's message that `messages` may get in place of all of these.

        The span starts and ends with an assistant's, and a later step always follows it. Without
        this, every request goes through every message. It is used only if the class that defines
        `messages` defines it too.
        """
        return None

    @abstractmethod
    def reader(self, draft: Draft) -> Callable[[Json], None]:
        """A function that adds each event to `draft`.

        It need not check an event's shape: a lookup or type error is the server's fault.
        """


def string(value: object) -> str:
    """A field that may be missing or null."""
    if value is None or isinstance(value, str):
        return (value or "").encode(errors="replace").decode()
    raise TypeError(f"expected a string, not {type(value).__name__}")


def token_count(value: object) -> int | None:
    """`None` for what cannot be one, such as -1. A bad count is no reason to lose the answer."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 13:
        return int(value)
    return int(value) if isinstance(value, int | float) and 0 <= value < 10**12 else None
