from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from dsh_kernel import Service
from dsh_network._hosts import HostRule, endpoint
from dsh_sandbox import Policy
from dsh_session import Session


class Access(NamedTuple):
    """What to start one command with."""

    policy: Policy
    """Its `proxy_port` is `None` if the command gets no proxy."""
    env: Mapping[str, str]


class Wanted(NamedTuple):
    """What a tool call asks for before its command starts."""

    hosts: Sequence[HostRule]
    ports: Sequence[int]
    justification: str
    command: str


Gate = Callable[[str, int, str | None], Awaitable[bool]]
"""Decides a connection: first by its host and port, then for each address that the name leads to.

It raises `DshError` to refuse. It returns whether the user has allowed this very connection, which
a private address needs.
"""


class Network(Service):
    """Lets confined commands through to single hosts, and the user through to single ports.

    A host that no entry or earlier answer covers is put to the user while its connection waits.
    With nobody to ask it is refused at once. Every decision is logged, and the model reads of each
    refusal in a tool's result. A subagent has what its parent has for the session, and cannot ask.
    """

    @abstractmethod
    def access(
        self, session: Session | None, policy: Policy, *, interactive: bool = False
    ) -> AbstractAsyncContextManager[Access]:
        """Hold this for the life of one confined command. An answer for "once" lasts as long.

        For an `interactive` one, which runs many commands, it lasts until a tool call ends. If no
        proxy can run, the command has no network, and the user is told why.
        """

    @abstractmethod
    async def request(self, session: Session, policy: Policy, wanted: Wanted) -> None:
        """Ask now, for the commands of the running tool call. Raises `DshError` unless all hold."""

    def published(self, session: Session) -> Mapping[int, int]:
        """The session's ports that the user can reach now, each with its port on their loopback."""
        return {}

    def gate(self, session: Session, policy: Policy, purpose: str) -> Gate:
        """For one tool call that connects by itself, under the entries and answers of commands."""

        async def decide(host: str, port: int, address: str | None) -> bool:
            if address is None:
                rule = HostRule.parse(endpoint(host, port))
                await self.request(session, policy, Wanted([rule], [], purpose, ""))
            return False

        return decide
