"""What the terminal chat and the web UI share."""

from dsh_command import call_gist
from dsh_interactive._setup import answered_by, interactive
from dsh_interactive._status import Status, status_of

__all__ = ["Status", "answered_by", "call_gist", "interactive", "status_of"]
