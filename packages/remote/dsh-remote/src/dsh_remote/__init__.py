"""The remote seam: a line to the helper that serves another machine's files and processes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from pydantic import Field

from dsh_kernel import Config, DshError, Service

__all__ = ["LOST", "Channel", "Remote", "RemoteConfig", "RemoteError", "Reply"]

LOST = "REMOTE_LOST"
"""The code of a call whose connection ended. It may or may not have run, and is never repeated."""


class RemoteError(DshError):
    """Its code is the helper's own, or starts with `REMOTE_`, `SSH_` or `E2B_`."""


class RemoteConfig(Config):
    cwd: str = "~"
    """The workspace on the far side. It must exist."""
    create_cwd: bool = False
    """Whether it is made if it is missing."""
    python: str = "python3"
    """A name on the far side's PATH, or an absolute path. It must be 3.8 or later."""
    connect_timeout: float = Field(default=30, gt=0)
    """Seconds."""
    lease: float = Field(default=30, ge=1, le=600)
    """Seconds of silence after which each end gives the other up."""
    login_timeout: float = Field(default=5, ge=0, le=60)
    """Seconds for the login shell to give its PATH. With 0 it is not asked."""


class Reply(ABC):
    @abstractmethod
    async def result(self) -> object:
        """A JSON value or bytes, or raises `RemoteError`. It can be cancelled and asked again."""


class Channel(ABC):
    """One connection to one helper. Processes and temp directories end with it."""

    @abstractmethod
    def request(self, operation: str, arguments: Mapping[str, object], body: bytes = b"") -> Reply:
        """Send now. Requests under 100 kB arrive in order, and no reply waits for another."""

    @abstractmethod
    def tell(self, operation: str, arguments: Mapping[str, object]) -> None:
        """A request whose outcome does not matter."""


class Remote(Service):
    cwd: str
    """The workspace on the far side, as a real path."""
    machine: str | None = None
    """The far side's name, if it means the same machine in a later session."""

    @abstractmethod
    async def channel(self) -> Channel:
        """The living channel. If the last one was lost this connects again, once."""
