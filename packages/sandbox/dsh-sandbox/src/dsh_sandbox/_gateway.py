from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from anyio.abc import ByteStream


class Arrival(NamedTuple):
    """A command's connection, which waits to be admitted or refused."""

    ticket: int
    host: str
    """As the command wrote it, unchecked."""
    port: int


class Gateway(ABC):
    """The one way in and out of a session's network: an HTTP and SOCKS5 proxy with no policy.

    It runs in the world. Once it has stopped, nothing gets through, and its methods raise
    `SandboxUnavailableError`.
    """

    port: int
    """For `Policy.proxy_port`."""
    env: Mapping[str, str]
    """What tells programs to use it."""
    own_loopback: bool
    """Whether the session has a loopback of its own. If not, no port can be forwarded or served."""
    gap: str | None
    """What the backend stops enforcing once a command may use the proxy."""

    @abstractmethod
    async def arrival(self) -> Arrival:
        """Wait for the next one."""

    @abstractmethod
    async def is_waiting(self, arrival: Arrival) -> bool:
        """False once it is decided, or its command has given up."""

    @abstractmethod
    async def resolve(self, host: str) -> Sequence[str]:
        """Its addresses in the world, if any. The name leaves the machine, so allow it first."""

    @abstractmethod
    async def admit(self, arrival: Arrival, host: str, addresses: Sequence[str]) -> str | None:
        """Connect it to one of exactly these addresses, or hand `host` to the user's own proxy.

        If that fails, it gives the reason.
        """

    @abstractmethod
    async def refuse(self, arrival: Arrival, reason: str) -> None: ...

    @abstractmethod
    async def cut(self) -> None:
        """End every connection that commands have made."""

    @abstractmethod
    async def forward(self, host: str, port: int) -> bool:
        """Listen at this address of the session's loopback, and make each caller an `Arrival`.

        False if the session uses the port itself.
        """

    @abstractmethod
    async def stop_forwarding(self, host: str, port: int) -> None: ...

    @abstractmethod
    async def listening(self, *, outside: bool = False) -> frozenset[int]:
        """The TCP ports that the session's commands listen on, or else the world's own programs."""

    @abstractmethod
    async def connect(self, port: int) -> ByteStream | None:
        """Call a server of the session. `None` if nothing listens there."""
