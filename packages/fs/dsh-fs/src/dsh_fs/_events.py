"""How the file tools let a policy guard their changes. Both are dispatched in the agent's scope."""

from typing import Literal, NamedTuple

from dsh_kernel import Event, Waterfall


class Observed(NamedTuple):
    session_id: str
    path: str
    version: str


class Intent(NamedTuple):
    session_id: str
    path: str
    action: Literal["write", "edit"]


FILE_OBSERVED = Event[Observed]("fs/observed")
"""A tool showed the model a file, changed it, or found it `ABSENT`."""

CHANGE_INTENT = Waterfall[Intent, str | None]("fs/change-intent")
"""Answer with the version that the file must have, or `None` for any. Raise to refuse."""
