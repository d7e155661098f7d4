"""What the terminal chat and the web UI share."""

from dsh_interactive._setup import answered_by, carried_permission, interactive
from dsh_interactive._status import Status, status_of

__all__ = ["Status", "answered_by", "carried_permission", "interactive", "status_of"]
