"""What a script is made of."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from dsh_llm import Usage
from dsh_testing.model_server._seen import Json, Seen


class Fault(NamedTuple):
    after: int | None
    """How many events go out first. `None` is all of the content, but not the ending."""
    seconds: float = 0
    keep_alive: float | None = None
    resumes: bool = False
    abrupt: bool = False


@dataclass(frozen=True, kw_only=True)
class _Streamed:
    fault: Fault | None = None

    def cut(self, after: int | None = None, *, abrupt: bool = False) -> Self:
        """End after that many events, or else just before the finish reason.

        `abrupt` drops the connection instead of closing the HTTP body.
        """
        return replace(self, fault=Fault(after, abrupt=abrupt))

    def stalled(
        self,
        after: int | None = None,
        *,
        seconds: float = float("inf"),
        keep_alive: float | None = None,
    ) -> Self:
        """Pause where `cut` would end, sending a comment every `keep_alive` seconds."""
        return replace(self, fault=Fault(after, seconds, keep_alive, resumes=True))


@dataclass(frozen=True)
class Answer(_Streamed):
    """A reply that the server writes in the wire of the request."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[tuple[str, str], ...] = ()
    """Each tool's name, and its arguments as text."""
    usage: Usage | None = None
    """By default, one token for every four bytes."""
    out_of_tokens: bool = False

    def saying(self, text: str) -> Self:
        return replace(self, text=text)

    def thinking(self, reasoning: str) -> Self:
        return replace(self, reasoning=reasoning)

    def using(self, usage: Usage) -> Self:
        return replace(self, usage=usage)

    def truncated(self) -> Self:
        """Finish because the output cap was reached."""
        return replace(self, out_of_tokens=True)


@dataclass(frozen=True)
class Raw(_Streamed):
    """A response that goes out as it is, one HTTP chunk for each piece."""

    pieces: Sequence[bytes]
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


Events = tuple[list[Json | str], list[Json | str]]
"""The events that carry the content, and those that end the stream."""

Step = Answer | Raw | str | Callable[[Seen], "Step"]
Script = Sequence[Step] | Callable[[Seen], Step]


def say(text: str, *, reasoning: str = "", usage: Usage | None = None) -> Answer:
    return Answer(text, reasoning, usage=usage)


def think(reasoning: str) -> Answer:
    """Reasoning with no answer."""
    return Answer(reasoning=reasoning)


def call(tool: str, /, **arguments: object) -> Answer:
    return raw_call(tool, json.dumps(arguments))


def raw_call(tool: str, arguments: str) -> Answer:
    """A call whose arguments need not be JSON."""
    return Answer(calls=((tool, arguments),))


def calls(*each: Answer) -> Answer:
    """Several calls in one reply: `calls(call("a"), call("b"))`."""
    return Answer(calls=tuple(one for answer in each for one in answer.calls))


def http_error(
    status: int, message: str = "Scripted failure", headers: Mapping[str, str] | None = None
) -> Raw:
    body = {"type": "error", "error": {"type": "error", "message": message}}
    return json_reply(body, status, headers)


def json_reply(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Raw:
    pieces = [json.dumps(body).encode()]
    return Raw(pieces, status, {"Content-Type": "application/json", **(headers or {})})


def raw_sse(*events: Json | str | bytes) -> Raw:
    """A dict is sent as JSON data, a string (such as "[DONE]") as data, and bytes untouched."""
    return Raw([encode_event(event) for event in events])


def chat_chunk(finish: str | None = None, **delta: object) -> Json:
    """One Chat Completions event for `raw_sse`, such as `chat_chunk(content="Hi")`."""
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def encode_event(event: Json | str | bytes) -> bytes:
    if isinstance(event, bytes):
        return event
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def in_pieces(text: str) -> list[str]:
    return [text[start : start + 8] for start in range(0, len(text), 8)]
