"""The commands of a session that are running, and what was granted to each of them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import anyio

from dsh_network import HostDecided, HostRule, Reason


class Allowance(NamedTuple):
    rule: HostRule
    reason: Reason
    address: str | None = None
    """A private address that the user accepted for this name."""

    def names(self, host: str, address: str, port: int) -> bool:
        accepted = self.address == address and self.rule.matches(host, port)
        return accepted or self.rule.names_address(address, port)


@dataclass
class Once:
    """The answers that hold for one command."""

    hosts: list[Allowance] = field(default_factory=list)
    ports: set[int] = field(default_factory=set)
    decided: dict[tuple[str, str | None], HostDecided] = field(default_factory=dict)
    """By host and address. A client that tries again is not asked about, or logged, again."""


@dataclass(eq=False)
class Command:
    interactive: bool
    once: Once
    in_background: bool = False
    """Whether it is interactive, or has outlived the tool call that started it."""
    asks_about_ports: bool = True
    ended: anyio.Event = field(default_factory=anyio.Event)


class Commands:
    """The proxy cannot tell which command made a connection, so the newest answers for it."""

    def __init__(self) -> None:
        self.running: list[Command] = []
        self.asked_ahead = Once()
        """For the commands that the current tool call has yet to start."""

    def start(self, *, interactive: bool) -> Command:
        ahead = self.asked_ahead
        once = Once([*ahead.hosts], {*ahead.ports})
        self.running.append(Command(interactive, once, in_background=interactive))
        return self.running[-1]

    def end(self, command: Command) -> None:
        self.running.remove(command)
        command.ended.set()

    def call_ended(self) -> None:
        self.asked_ahead = Once()
        for command in self.running:
            command.in_background = True
            if command.interactive:
                command.once = Once(ports=command.once.ports)

    @property
    def newest(self) -> Command | None:
        return self.running[-1] if self.running else None

    @property
    def newest_job(self) -> Command | None:
        return next((each for each in reversed(self.running) if each.in_background), None)

    @property
    def answers(self) -> list[Once]:
        return [self.asked_ahead, *(command.once for command in self.running)]
