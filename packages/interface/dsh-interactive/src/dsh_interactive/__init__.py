"""What the interfaces that a person talks to share."""

from dsh_interactive._notices import Notices
from dsh_interactive._setup import answered_by, carried_permission, interactive, is_planning
from dsh_interactive._status import Status, status_of

__all__ = [
    "Notices",
    "Status",
    "answered_by",
    "carried_permission",
    "interactive",
    "is_planning",
    "status_of",
]
