"""What the interfaces that a person talks to share."""

from dsh_interactive._changes import Changes, uncommitted
from dsh_interactive._notices import Notices
from dsh_interactive._racing import race_command
from dsh_interactive._setup import answered_by, carried_permission, interactive, is_planning
from dsh_interactive._status import Status, status_of
from dsh_interactive._unused import forget_if_unused, is_blank, was_used

__all__ = [
    "Changes",
    "Notices",
    "Status",
    "answered_by",
    "carried_permission",
    "forget_if_unused",
    "interactive",
    "is_blank",
    "is_planning",
    "race_command",
    "status_of",
    "uncommitted",
    "was_used",
]
