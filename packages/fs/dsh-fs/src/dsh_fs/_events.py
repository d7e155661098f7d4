"""How the file tools let a policy guard their changes. Both are dispatched in the agent's scope."""

from typing import Literal, NamedTuple

from dsh_kernel import Event, Waterfall, unpacks_first


@unpacks_first(3)
class Observed(NamedTuple):
    session_id: str
    path: str
    version: str
    edited: str | None = None
    """The version before, if the model changed a part of the file and was not shown the rest."""


@unpacks_first(3)
class Intent(NamedTuple):
    session_id: str
    path: str
    action: Literal["write", "edit"]
    anchored: bool = False
    """Whether it touches only what the model has named, and fails if that is not there."""


FILE_OBSERVED = Event[Observed]("fs/observed")
"""A file tool showed the model a file, changed it, or found it `ABSENT`. `path` is the real one.

A listener may remember the version, under `FileSystem.key_of(path)`.
"""

CHANGE_INTENT = Waterfall[Intent, str | None]("fs/change-intent")
"""A file tool is about to write or edit a file.

A listener may answer with the version that the file must have, or `None` for any. It raises
`FsError` to refuse the change.
"""
