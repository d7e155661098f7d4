"""Where dsh was started, and how plugins report to the person who started it."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from dsh_kernel import Event, Events, Next, Service, Waterfall

__all__ = [
    "CHECKUP",
    "NOTICE",
    "Build",
    "Finding",
    "Launch",
    "answer_checkup",
    "build",
    "current_directory",
]


@dataclass(frozen=True)
class Launch(Service):
    """Facts about the machine that runs the harness, which need not be the agent's world."""

    home: Path
    """`$DSH_HOME`. It may not exist yet, and may hold another product's files."""
    cwd: Path
    """The local workspace, as a real path."""
    model: str | None = None
    """The profile's `PROVIDER/MODEL`."""
    secret_names: set[str] = field(default_factory=set)
    """Variables that child processes never inherit, at first those of `{ env = ... }` settings.

    A plugin that learns of another adds it. None is ever taken out.
    """
    profile: str = "default"
    """The profile as the user named it, for commands that a message suggests."""
    env: Mapping[str, str] | None = field(default=None, repr=False)
    """What an embedding program gave in place of the process's variables. Read `environment`."""
    isolated: bool = False
    """Whether the process serves other users too. Then nothing in its own `~` is this user's."""

    @property
    def environment(self) -> Mapping[str, str]:
        """Where this harness finds its keys, and what its commands inherit from."""
        return os.environ if self.env is None else self.env


def current_directory() -> Path | None:
    """This process's own, or None if it has been deleted."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        return None


class Build(NamedTuple):
    """Which dsh this is."""

    version: str
    """Such as `0.1.0+20260102030405.g1a2b3c4`. It ends in `.dirty` with uncommitted changes."""
    commit: str | None
    """In full, or None if the source came without its git history."""

    def describe(self) -> str:
        return f"{self.version} (commit {self.commit[:12] if self.commit else 'unknown'})"


def build() -> Build:
    """In a checkout, the first call runs git. Later calls give the same answer."""
    from dsh_launch._build import running

    return Build(*running())


NOTICE = Event[str]("launch/notice")
"""One line for the user that is not part of the conversation, such as a weakened guard."""


@dataclass(frozen=True)
class Finding:
    """One row of `dsh doctor`."""

    status: Literal["ok", "warning", "failed"]
    subject: str
    detail: str
    remedy: str | None = None


CHECKUP = Waterfall[None, list[Finding]]("launch/checkup")
"""`dsh doctor` gathers its rows. `answer_checkup` is the short way to add some."""


def answer_checkup(
    events: Events, examine: Callable[[], Awaitable[Iterable[Finding]]]
) -> AbstractContextManager[None]:
    """Add the findings of `examine` to `dsh doctor` during a `with` block."""

    async def add(_: None, rest: Next[None, list[Finding]]) -> list[Finding]:
        return [*await examine(), *await rest(None)]

    return events.around(CHECKUP, add)
