"""The terminal seam: interactive sessions that last between calls, each private to one agent."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from dsh_agent import Agent
from dsh_kernel import DshError, Event, Service
from dsh_subprocess import Exit, TerminalSignal

__all__ = [
    "BACKENDS_CHANGED",
    "Input",
    "Pause",
    "Screen",
    "TerminalBackend",
    "TerminalSession",
    "Terminals",
    "WaitReason",
]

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


@dataclass(frozen=True, slots=True)
class TerminalBackend:
    """A kind of terminal. It names a program, and the service does the rest.

    So every kind runs in the agent's world, under its sandbox policy, and ends with its owner.
    """

    type: str
    """The name by which the model opens it."""
    description: str
    """A few words for the model."""
    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    prompt_env: Callable[[str], Mapping[str, str]] | None = None
    """Given a token, the variables that make the program mark its prompts.

    A prompt ends with the OSC string `133;D;CODE;TOKEN;SERIAL`, where CODE is the last exit code
    and SERIAL differs from the last prompt's. It may begin with `133;A;TOKEN`. Without marks, a
    send ends when the program reads or falls silent, and never with `prompt`.
    """

    def __post_init__(self) -> None:
        if not self.type or not self.argv or isinstance(self.argv, str):
            message = 'A kind of terminal needs a type, and an argv such as ("python3", "-i").'
            raise DshError("INVALID_BACKEND", message)


BACKENDS_CHANGED = Event[None]("terminal/backends-changed")
"""A kind of terminal was registered or withdrawn. It fires in the provider's scope.

A listener may call `Terminals.list_backends`, for example to rewrite a tool's schema.
"""


class Terminals(Service):
    """A provider that has only one kind of terminal implements the abstract methods alone."""

    def register_backend(self, backend: TerminalBackend) -> AbstractContextManager[None]:
        """Offer a kind to every agent during a `with` block. Terminals that are open stay so.

        Raises `DUPLICATE_BACKEND`, or `NO_BACKEND` if this provider takes none.
        """
        raise DshError(
            "NO_BACKEND",
            f"This provider has only its own kind of terminal, so it cannot add {backend.type!r}. "
            'For more kinds, set use = "terminal-bash" under [terminals].',
        )

    def list_backends(self) -> Sequence[TerminalBackend]:
        """The default kind comes first. It is empty if this provider takes none."""
        return ()

    @abstractmethod
    async def open(
        self,
        owner: Agent,
        *,
        name: str | None = None,
        cwd: str | None = None,
        type: str | None = None,  # noqa: A002 - as `TerminalBackend` and the tool name it
    ) -> TerminalSession:
        """Start a shell under the owner's sandbox policy. It is closed with its owner.

        `type` names a registered kind to start instead. A provider that lists none need not take
        that argument, so pass it only if `list_backends` gives some.

        A failure or cancellation leaves nothing. Raises `DUPLICATE_NAME`, `TOO_MANY_TERMINALS`,
        `NO_BACKEND`, `OWNER_NOT_LIVE`, `TERMINAL_FAILED`, `SpawnError` or
        `SandboxUnavailableError`.
        """

    @abstractmethod
    def get(self, owner: Agent, id_or_name: str) -> TerminalSession:
        """Raises `NO_SESSION`, also for another agent's."""

    @abstractmethod
    def list(self, owner: Agent) -> Sequence[TerminalSession]: ...
