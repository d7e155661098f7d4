"""What a script and a log are both read into."""

from typing import NamedTuple

from dsh_llm import Block, Failure, Message, Usage
from dsh_subagent import Child


class RecordedCall(NamedTuple):
    """One model call. The content is streamed first, whatever follows."""

    content: tuple[Block, ...]
    usage: Usage | None = None
    out_of_tokens: bool = False
    failure: Failure | None = None
    hangs: bool = False
    task: Message | None = None
    """What the user said just before."""


class Expected(NamedTuple):
    """A recorded tool result."""

    line: int
    turn: int
    step: int
    message: Message
    error_code: str | None = None


class Recording:
    def __init__(self, path: str, *, is_log: bool) -> None:
        self.path = path
        self.is_log = is_log
        self.calls: dict[str, list[RecordedCall]] = {"turn": []}
        """By the purpose of the request that each answers."""
        self.results: dict[tuple[int, str], Expected] = {}
        """By the number of steps so far, and the call's id."""
        self.stops: set[int] = set()
        """The numbers of steps after which a turn was stopped, though the model had more to do."""
        self.children: list[Child] = []
        self.session_id = ""
        self.cwd = ""
