"""The session query seam: searching what was said and done in stored sessions."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from dsh_kernel import Service
from dsh_session import SessionHeader

__all__ = ["CONVERSATION", "SEARCH_TOOL", "Hit", "Kind", "SessionQuery"]

Kind = Literal["prompt", "answer", "call", "result", "context"]
"""`context` is a summary or a plugin's message, much of which every session repeats."""

CONVERSATION: frozenset[Kind] = frozenset({"prompt", "answer", "call", "result"})

SEARCH_TOOL = "session_search"
"""Its calls and results are never found, since they only echo a query and other messages."""


@dataclass(frozen=True, slots=True)
class Hit:
    session_id: str
    seq: int
    """The event of the message. For a call, that is the answer which made it."""
    snippet: str
    """Plain text on one line, around the words that matched. `…` marks a cut."""
    kind: Kind
    time: int
    """Of the event, in milliseconds since the epoch."""
    title: str = ""
    cwd: str | None = None


class SessionQuery(Service):
    """Searches the logs of the scope's `SessionPersistence`."""

    @abstractmethod
    async def search(
        self,
        query: str,
        *,
        cwd: str | None = None,
        limit: int = 20,
        one_per_session: bool = False,
        prefix: bool = False,
        any_word: bool = False,
        subagents: bool = False,
        kinds: Collection[Kind] = CONVERSATION,
        where: Callable[[SessionHeader], bool] | None = None,
        width: int = 160,
    ) -> Sequence[Hit]:
        """The messages that have every word of `query`, or with `any_word` one, best first.

        Any text is a query. Case, accents and punctuation do not count, and words in double quotes
        must stand together. With `prefix`, the last word may be unfinished.

        It sees every event that is durable, also those that were compacted or undone. `cwd` keeps
        to the sessions that belong to that workspace, and `where` to those that it accepts.
        Subagents' sessions are left out unless asked for. A log that cannot be read is skipped.
        A snippet has at most `width` characters between its marks of a cut.

        It may be cancelled at any time. Raises `SEARCH_FAILED`.
        """

    @abstractmethod
    async def forget(self, session_ids: Collection[str]) -> None:
        """Erase every copy of the text of these sessions. Call it after deleting them.

        A deleted session is never found in any case. Raises `SEARCH_FAILED`.
        """
