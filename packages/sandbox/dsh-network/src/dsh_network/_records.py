from typing import Literal

from dsh_network._hosts import HostRule, endpoint
from dsh_session import Record

Reason = Literal["profile", "kept", "session", "user", "unasked", "unanswered", "invalid", "limit"]
"""Who or what decided: an entry of the profile, a kept approval, an earlier answer in this session,
or the user just now. Otherwise nobody could be asked, the command ended before the answer, the
request named no host, or the command had tried too many.
"""


class HostDecided(Record):
    """A command was let through to a host, or was not. It is logged once for each command."""

    type = "network/host"
    host: str
    """With its port, as an entry of `allow_hosts` names it."""
    allowed: bool
    reason: Reason
    address: str | None = None
    """The private address behind the name, if the decision was about that."""
    remembered_by: str | None = None
    """The session for which the answer holds from here on. A fork starts anew."""

    @property
    def flag(self) -> str | None:
        """What would have let it through, if only an approval was missing."""
        if self.reason not in ("unasked", "unanswered"):
            return None
        if self.address is None:
            return f"--allow-host {self.host}"
        return f"--allow-host {endpoint(self.address, HostRule.parse(self.host).port)}"


class PortDecided(Record):
    """A port of the session was published on the loopback of the user's machine, or was not."""

    type = "network/port"
    port: int
    allowed: bool
    reason: Reason
    remembered_by: str | None = None
    """The session for which the answer holds from here on."""
