"""A reply that is still arriving. Wires fill it in, and it enforces what every reply promises."""

import os
from collections.abc import Callable, Container, Iterable
from typing import Literal

from dsh_kernel import well_formed
from dsh_llm import (
    Block,
    Delta,
    LlmError,
    Reasoning,
    ReasoningDelta,
    Reply,
    Text,
    TextDelta,
    ToolCall,
    ToolCallDelta,
    Usage,
)
from dsh_llm_http._history import dump
from dsh_llm_http._markup import MarkupGate, without_markup

MAX_REPLY_CHARACTERS = 16_000_000
MAX_PARTS = 1024

Kind = Literal["text", "reasoning", "tool-call"]


class Part:
    """One block. A wire appends to `fresh`, and sets the fields that it learns."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.fresh: list[str] = []
        self.id = ""
        self.name = ""
        self.signature = ""
        self.redacted = ""
        self.state: dict[str, object] = {}
        """What else the vendor attached, and wants back."""
        self._taken: list[str] = []

    @property
    def text(self) -> str:
        return well_formed("".join(self._taken + self.fresh))

    def take(self) -> str:
        text = "".join(self.fresh)
        self.fresh.clear()
        if "\ud800" <= text[-1:] <= "\udbff":  # Half a character: the rest is in the next event.
            self.fresh.append(text[-1])
            text = text[:-1]
        self._taken.append(text)
        return text if text.isascii() else well_formed(text)


class Draft:
    def __init__(self) -> None:
        self.usage: Usage | None = None
        self.ending: Literal["stop", "max-tokens", "filtered"] | None = None
        """Set once the content is known to be whole."""
        self.is_over = False
        """Set when no more events will come."""
        self.error: object = None
        """An error that the server sent as an event."""
        self.size = 0
        """Grows only when the model makes progress."""
        self.pulses = 0
        """Counts the signs of life from a model that thinks without showing it."""
        self.state_size = 0
        """A wire adds the size of all that it keeps for a `state`."""
        self.before_finish: Callable[[], None] = lambda: None
        """For a wire that holds something back until the stream is over."""
        self._parts: list[Part] = []
        self._gate = MarkupGate()

    def open(self, kind: Kind) -> Part:
        if len(self._parts) >= MAX_PARTS:
            raise ValueError(f"the reply has more than {MAX_PARTS} blocks")
        self._parts.append(Part(kind))
        self.size += 1
        return self._parts[-1]

    def take_deltas(self) -> list[Delta]:
        """What arrived since the last call, as one delta for each block."""
        deltas: list[Delta] = []
        labels = self.state_size
        for part in self._parts:
            labels += len(part.id) + len(part.name) + len(part.signature) + len(part.redacted)
            if not part.fresh or not (text := part.take()):
                continue
            self.size += len(text)
            if part.kind == "reasoning":
                deltas.append(ReasoningDelta(text))
            elif part.kind == "tool-call":
                deltas.append(ToolCallDelta(text))
            elif text := self._gate.admit(text):
                deltas.append(TextDelta(text))
        if self.size + labels > MAX_REPLY_CHARACTERS:
            raise ValueError(f"the reply is longer than {MAX_REPLY_CHARACTERS:,} characters")
        return deltas

    def finish(self, past_call_ids: Iterable[str]) -> tuple[Reply, str]:
        """The reply, and the end of its text that no delta has carried yet."""
        self.before_finish()
        past = past_call_ids if isinstance(past_call_ids, set) else set(past_call_ids)
        try:
            return self._checked(past)
        except LlmError as error:
            error.usage = self.usage
            raise

    def _checked(self, past_call_ids: Container[str]) -> tuple[Reply, str]:
        if self.ending is None:
            raise LlmError.of("STREAM_CLOSED", "The model's answer was cut off. Try again.")
        if self.ending == "filtered":
            message = "The vendor's content filter stopped the answer. Rephrase the request."
            raise LlmError.of("CONTENT_FILTERED", message)
        blocks = self._blocks(past_call_ids)
        text = "".join(block.text for block in blocks if isinstance(block, Text))
        rest = text[self._gate.passed :]
        if self.ending == "max-tokens":
            return Reply(blocks, "max-tokens", self.usage), rest
        if any(isinstance(block, ToolCall) for block in blocks):
            return Reply(blocks, "tool-calls", self.usage), rest
        if any(
            without_markup(part.text) != part.text for part in self._parts if part.kind == "text"
        ):
            raise _bad_call("wrote its tool markup as text instead of calling a tool")
        if not text.strip():
            message = "The model gave an empty answer. Try again, or rephrase the request."
            raise LlmError.of("EMPTY_RESPONSE", message)
        return Reply(blocks, "stop", self.usage), rest

    def _blocks(self, past_call_ids: Container[str]) -> tuple[Block, ...]:
        blocks: list[Block] = []
        taken = {""}
        for part in self._parts:
            text, state = part.text, dump(part.state).decode() if part.state else None
            if part.kind == "text" and (text := without_markup(text)):
                blocks.append(Text(text=text, state=state))
            elif part.kind == "reasoning" and (text or part.signature or part.redacted or state):
                signed, sealed = part.signature or None, part.redacted or None
                blocks.append(Reasoning(text=text, signature=signed, redacted=sealed, state=state))
            elif part.kind == "tool-call" and part.name:
                is_taken = part.id in taken or part.id in past_call_ids
                call_id = f"call_{os.urandom(8).hex()}" if is_taken else part.id
                taken.add(call_id)
                arguments = text if text.strip() or self.ending == "max-tokens" else "{}"
                blocks.append(
                    ToolCall(id=call_id, name=part.name, arguments=arguments, state=state)
                )
            elif part.kind == "tool-call" and self.ending != "max-tokens":
                raise _bad_call("called a tool without naming it")
        return tuple(blocks)


def _bad_call(what: str) -> LlmError:
    message = f"The model {what}. Try again, or check that the server parses its tool calls."
    return LlmError.of("MALFORMED_RESPONSE", message)
