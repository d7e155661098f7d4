"""The skill seam: instructions that an agent loads when it needs them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from dsh_kernel import Layered, unpacks_first
from dsh_session import Session

__all__ = [
    "COMMAND_PATTERN",
    "NAME_PATTERN",
    "Broken",
    "Catalog",
    "Command",
    "Skill",
    "SkillProvider",
    "Skills",
]

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
COMMAND_PATTERN = r"\w[\w.:-]{0,199}"


class Command(NamedTuple):
    """What makes a skill a saved prompt, which runs when a message starts with its name."""

    full_name: str
    """With its subfolders, as in `frontend:test`."""
    parameters: tuple[str, ...] = ()
    """Names for its arguments, in order."""


@unpacks_first(8)
class Skill(NamedTuple):
    name: str
    """It matches `NAME_PATTERN`, or for a command `COMMAND_PATTERN`."""
    description: str
    body: str
    location: str
    """Where it comes from, for people."""
    directory: str | None = None
    """Where the agent's world finds the skill's other files, if it can."""
    rank: int = 250
    """The lowest wins a name. The project's are below 250, the user's above, and commands last."""
    for_model: bool = True
    for_user: bool = True
    argument_hint: str = ""
    """What to type after its name, for people."""
    unused_keys: tuple[str, ...] = ()
    """The keys of its front matter that have no effect here."""
    command: Command | None = None


@unpacks_first(2)
class Broken(NamedTuple):
    location: str
    reason: str
    kind: str = "skill"
    """Or `command`."""


class Catalog(NamedTuple):
    skills: Mapping[str, Skill]
    """Sorted by name."""
    shadowed: Sequence[Skill]
    broken: Sequence[Broken]


class SkillProvider(ABC):
    @abstractmethod
    async def list(self, session: Session | None) -> Sequence[Skill | Broken]:
        """The skills as they are now, in a stable order. One that cannot be used is `Broken`."""


class Skills(Layered):
    """The skills of a scope. Get an agent's with `agent.scope.get(Skills)`."""

    @abstractmethod
    def register(self, name: str, provider: SkillProvider) -> AbstractContextManager[None]:
        """Raises `DUPLICATE_PROVIDER` if this layer has the name."""

    @abstractmethod
    async def catalog(self, session: Session | None = None) -> Catalog:
        """Ask every provider afresh. A name goes to the nearest layer, then to the lowest rank.

        A provider that fails or stalls is reported as broken, and keeps the skills it last gave.
        """
