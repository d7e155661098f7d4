"""The terminal seam: interactive sessions that last between calls, each private to one agent."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple

from dsh_agent import Agent
from dsh_kernel import Service
from dsh_subprocess import Exit, TerminalSignal

__all__ = ["Input", "Pause", "Screen", "TerminalSession", "Terminals", "WaitReason"]

WaitReason = Literal["prompt", "stdin_read", "inferred_idle", "timeout", "session_exit"]


class Input(NamedTuple):
    """`text` is typed first, then `keys` are pressed."""

    text: str = ""
    keys: Sequence[str] = ()
    """enter, tab, escape, space, backspace, delete, up, down, left, right, home, end, pageup,
    pagedown, f1 to f12, or ctrl- and a letter."""


class Pause(NamedTuple):
    """Why a send stopped waiting. Only `prompt` and `session_exit` show that a command ended."""

    reason: WaitReason
    code: int | None = None
    """At a prompt, the last command's exit code."""


class Screen(NamedTuple):
    """What a person would see."""

    lines: Sequence[str]
    cursor: tuple[int, int]
    """Row and column, from 1."""


class TerminalSession(ABC):
    id: str
    name: str | None
    exit: Exit | None
    """How the shell ended. Its output stays readable until the session is closed."""

    @abstractmethod
    async def send(self, typed: Input, timeout: float, *, patient: bool = False) -> Pause:
        """Type, then wait `timeout` seconds at most for the program to want more.

        Silence ends the wait too, unless it is `patient`. Cancellation interrupts the foreground
        program. Raises `SEND_ACTIVE`, `SESSION_EXITED`, `UNKNOWN_KEY`, `TERMINAL_WEDGED`, or
        `MODE_NARROWED` if the owner may no longer do what this terminal can.
        """

    @abstractmethod
    def unread(self) -> Sequence[str]:
        """The lines that are new or changed since the last call, as plain text."""

    @abstractmethod
    def scrollback(self) -> Sequence[str]:
        """The newest lines, oldest first. What a full-screen program draws is not among them."""

    @property
    @abstractmethod
    def full_screen(self) -> bool:
        """Whether a program, such as a pager or an editor, has taken over the screen."""

    @abstractmethod
    def screen(self) -> Screen: ...

    @abstractmethod
    async def resize(self, rows: int | None, columns: int | None) -> None:
        """`None` keeps a dimension. Raises `INVALID_SIZE`."""

    @abstractmethod
    async def signal(self, signal: TerminalSignal) -> None:
        """Signal the foreground program. SIGKILL for the shell itself raises `SIGNAL_REFUSED`."""

    @abstractmethod
    async def close(self) -> None:
        """End every process in it, and return once they are gone. Repeats are safe."""


class Terminals(Service):
    @abstractmethod
    async def open(
        self, owner: Agent, *, name: str | None = None, cwd: str | None = None
    ) -> TerminalSession:
        """Start a shell under the owner's sandbox policy. It is closed with its owner.

        A failure or cancellation leaves nothing. Raises `DUPLICATE_NAME`, `TOO_MANY_TERMINALS`,
        `OWNER_NOT_LIVE`, `TERMINAL_FAILED`, `SpawnError` or `SandboxUnavailableError`.
        """

    @abstractmethod
    def get(self, owner: Agent, id_or_name: str) -> TerminalSession:
        """Raises `NO_SESSION`, also for another agent's."""

    @abstractmethod
    def list(self, owner: Agent) -> Sequence[TerminalSession]: ...
