"""The size of a session, from the provider's counts and from estimates."""

from collections.abc import Iterable

from dsh_llm import Message, message_tokens
from dsh_session import HISTORY, AssistantMessage, Session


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
        guessed = self._guessed + message_tokens(pending)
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
            self._guessed += message_tokens((message,))
        self._seen = len(history.messages)
