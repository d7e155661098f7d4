"""The slash-command seam: what a person can ask of an interface, not of the model."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from dsh_agent import Agent
from dsh_kernel import DshError, Layered, unpacks_first

__all__ = ["Choice", "Frontend", "SlashCommand", "SlashCommands"]


class Choice(NamedTuple):
    value: str
    label: str
    detail: str = ""


class Frontend(ABC):
    """An interface as a command sees it. It shows all text as text, never as markup."""

    @property
    @abstractmethod
    def agent(self) -> Agent:
        """The agent that the person is talking to."""

    @abstractmethod
    async def switch(self, session_id: str | None) -> None:
        """Go to a stored session, or with `None` to a new one. An error changes nothing."""

    @abstractmethod
    async def pick(self, title: str, choices: Sequence[Choice], current: str = "") -> str | None:
        """The value that the person chooses, or `None` if they back out."""

    async def ask_secret(self, title: str) -> str | None:
        """Text that is neither shown nor kept, or `None` if the person backs out."""
        message = "This interface cannot take a key. Run `dsh login` in a terminal."
        raise DshError("NO_SECRET_INPUT", message)

    @abstractmethod
    def show(self, text: str) -> None: ...

    @abstractmethod
    def show_table(self, rows: Sequence[Sequence[str]]) -> None:
        """Rows of equal length. The first cell names each."""

    @abstractmethod
    def show_diff(self, diff: str) -> None:
        """A unified diff of any number of files."""

    @abstractmethod
    def quit(self) -> None: ...


@unpacks_first(5)
class SlashCommand(NamedTuple):
    name: str
    """Without the slash."""
    summary: str
    run: Callable[[Frontend, str], Awaitable[None]]
    """Gets what was typed after the name. The interface shows a `DshError`, and carries on."""
    arguments: str = ""
    """For help, such as `[ID]`."""
    needs_idle: bool = False
    """Whether it is refused during a turn."""
    gives_way: bool = False
    """Whether another command, a skill or a Markdown command of this name takes its place."""


class SlashCommands(Layered):
    """The commands of a scope. Get an agent's with `agent.scope.get(SlashCommands)`."""

    @abstractmethod
    def register(self, command: SlashCommand) -> AbstractContextManager[None]:
        """Raises `DUPLICATE_COMMAND` if this layer has the name. A parent's is shadowed."""

    @abstractmethod
    async def completions(self, agent: Agent) -> Sequence[Choice]:
        """What may follow a slash: the commands, then the skills. Values lack the slash."""

    @property
    @abstractmethod
    def commands(self) -> Mapping[str, SlashCommand]:
        """In the order of registration."""

    @abstractmethod
    async def dispatch(self, frontend: Frontend, line: str) -> bool:
        """Run the command in `line`. `False` means that the line is a message for the agent.

        A skill's `/name` is a message, and so is a path. Raises `UNKNOWN_COMMAND` for what looks
        like a misspelt command, `AGENT_BUSY`, or whatever the command raises.
        """
