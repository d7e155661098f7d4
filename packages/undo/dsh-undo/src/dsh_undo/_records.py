"""What undo adds to a session's log."""

from typing import Literal

from dsh_session import Record


class UndoStarted(Record):
    """Files are about to be restored. A `history/rewind` or an `undo/end` says that they were."""

    type = "undo/start"
    checkpoint: str | None = None
    """The files just before, for a redo."""
    to: int | None = None
    """The `turn/start` of the earliest turn to take back. By default, that of the last turn."""
    only: Literal["files", "conversation", "git"] | None = None
    """`git` completes the undo before it, which had left git alone."""
    git: Literal["restored", "held", "left"] | None = None
    """What becomes of the turns' changes to git, if any. `held` ones all needed a second yes."""
    redo: bool | None = None


class UndoEnded(Record):
    """The open `undo/start` is over, with no change to the conversation."""

    type = "undo/end"
    reverted: bool = False


class CheckpointWarned(Record):
    """The turn that is ending destroyed git history, or changed what no checkpoint holds."""

    type = "checkpoint/warning"
    text: str
