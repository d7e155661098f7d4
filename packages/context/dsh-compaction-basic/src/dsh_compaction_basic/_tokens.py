"""Counting tokens without a tokenizer."""

from collections.abc import Iterable

from dsh_llm import Image, Message, ToolCall, ToolSpec
from dsh_session import HISTORY, AssistantMessage, Session

_FRAMING = 16
_IMAGE = 1600


def text_tokens(text: str) -> int:
    """A quarter of a token for an ASCII character, and about one for a Chinese one."""
    wide_bytes = 0 if text.isascii() else len(text.encode(errors="replace")) - len(text)
    return len(text) // 4 + wide_bytes * 2 // 5


def tokens_of(messages: Iterable[Message]) -> int:
    total = 0
    for message in messages:
        total += _FRAMING
        for block in message.content:
            if isinstance(block, ToolCall):
                total += _FRAMING + text_tokens(block.arguments)
            else:
                total += _IMAGE if isinstance(block, Image) else text_tokens(block.text)
    return total


def fixed_tokens(system: str, tools: Iterable[ToolSpec]) -> int:
    return text_tokens(system) + sum(text_tokens(tool.model_dump_json()) for tool in tools)


class TokenCounter:
    """The size of one session's next request: the provider's last count, and a guess at the rest.

    Each message is looked at once, until the history is rewritten.
    """

    def __init__(self) -> None:
        self.fixed = 0
        """The guess for the system prompt and the tools."""
        self.scale = 1.0
        """How far the guesses fall short for this model and this kind of text."""
        self._rewritten_at = -1
        self._seen = self._guessed = 0
        self._anchor: tuple[int, int] | None = None

    def read(self, session: Session, pending: Iterable[Message] = ()) -> int:
        self._catch_up(session)
        guessed = self._guessed + tokens_of(pending)
        if self._anchor is None:
            return int((self.fixed + guessed) * self.scale)
        counted, guessed_then = self._anchor
        self.scale = min(max(counted / (self.fixed + guessed_then + 1), 1), 4)
        # Some servers count only what they had not cached, or what was left after truncating.
        return max(counted + int((guessed - guessed_then) * self.scale), guessed // 2)

    def _catch_up(self, session: Session) -> None:
        history = session.project(HISTORY)
        if history.rewritten_at != self._rewritten_at:
            self._rewritten_at, self._anchor = history.rewritten_at, None
            self._seen = self._guessed = 0
        for index in range(self._seen, len(history.messages)):
            message, seq = history.messages[index], history.seqs[index]
            if message.role == "assistant" and seq > self._rewritten_at:
                record = session.events[seq].record
                usage = record.usage if isinstance(record, AssistantMessage) else None
                if usage and usage.prompt_tokens:
                    self._anchor = usage.prompt_tokens, self._guessed
            self._guessed += tokens_of((message,))
        self._seen = len(history.messages)
