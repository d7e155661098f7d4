from typing import Literal

from dsh_session import Record

Decision = Literal["allow", "ask", "deny"]


class Ruled(Record):
    """A rule decided about a call, or kept a file out of a search's result."""

    type = "rules/decided"
    call_id: str
    decision: Decision
    rule: str
    doubt: str | None = None
    """Why dsh could not tell whether the rule applies, and so asked."""
