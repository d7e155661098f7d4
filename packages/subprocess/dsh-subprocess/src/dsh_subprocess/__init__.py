"""The process seam: start and own process trees in one world. It has no timeouts and no shell."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from anyio.abc import ByteReceiveStream, ByteSendStream

from dsh_kernel import Config, DshError, Service

__all__ = [
    "Collect",
    "Collected",
    "ExecutableNotFoundError",
    "Exit",
    "Foreground",
    "Process",
    "Runner",
    "Spawn",
    "SpawnError",
    "Stream",
    "Subprocess",
    "SubprocessConfig",
    "Terminal",
    "TerminalSignal",
]

Stream = Literal["stdout", "stderr"]
TerminalSignal = Literal["SIGINT", "SIGTERM", "SIGKILL", "SIGTSTP", "SIGHUP"]


class SubprocessConfig(Config):
    """The settings of every process provider."""

    pass_env: tuple[str, ...] = ()
    """Variables of the world that its programs inherit, though they look like secrets."""


@dataclass(frozen=True, slots=True)
class Collect:
    """Drain a stream in the world, keeping its head and its tail."""

    max_bytes: int
    spill_directory: str | None = None
    """Where the whole stream goes once it outgrows `max_bytes`."""
    spill_max_bytes: int = 0


class Runner(NamedTuple):
    """What a sandbox promises of the runner in an `argv`. A provider may use it to save time.

    The runner resets TERM, INT, HUP and QUIT for its command, and keeps a process in its session
    for as long as anything that it started lives. Given no command, it sets up and reads a whole
    line from descriptor 3. `sh` evaluates that with a newline in `$1`, and `"$@"` is the command.
    """

    argv: tuple[str, ...]
    """The words before the command. Nothing is promised of an `argv` that starts otherwise."""
    state: str
    """Differs whenever a runner that started earlier could differ from one that starts now."""


@dataclass(frozen=True, slots=True)
class Spawn:
    argv: tuple[str, ...]
    cwd: str
    grace: float
    """Seconds between TERM and KILL."""
    stdin: Literal["ignore", "pipe"] | bytes = "ignore"
    stdout: Literal["ignore", "pipe"] | Collect = "ignore"
    stderr: Literal["ignore", "pipe"] | Collect = "ignore"
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the world's environment after that has been scrubbed of secrets."""
    report: bool = False
    """Open descriptor 3 for writing. Its first 4,096 bytes become `Exit.report`."""
    runner: Runner | None = None


@dataclass(frozen=True, slots=True)
class Exit:
    code: int | None
    signal: str | None = None
    """Such as `SIGKILL`. Exactly one of `code` and `signal` is set."""
    report: bytes = b""


@dataclass(frozen=True, slots=True)
class Collected:
    """A stream from some offset on: `head`, then `omitted` bytes that were dropped, then `tail`.

    If nothing is omitted, `tail` is empty. Cuts fall between characters.
    """

    head: str
    omitted: int
    tail: str
    next_offset: int
    spill_path: str | None = None
    """A file with the whole stream so far. It is never given if it is incomplete."""

    @property
    def text(self) -> str:
        """The head and the tail, with a line that says how much is missing between them."""
        gap = f"\n[... {self.omitted:,} bytes omitted ...]\n" if self.omitted else ""
        return f"{self.head}{gap}{self.tail}"


class Process(ABC):
    """A command and all of its descendants."""

    @property
    @abstractmethod
    def stdin(self) -> ByteSendStream:
        """Only if the spawn asked for a pipe; likewise `stdout` and `stderr`."""

    @property
    @abstractmethod
    def stdout(self) -> ByteReceiveStream: ...

    @property
    @abstractmethod
    def stderr(self) -> ByteReceiveStream: ...

    @abstractmethod
    async def wait(self) -> Exit:
        """Wait for the command itself and its collected output.

        A descendant that holds the pipes delays this by one grace at most. Cancelling the wait
        leaves the process alone.
        """

    @abstractmethod
    async def terminate(self) -> None:
        """TERM the tree, KILL it after the grace, and return once it is gone. Repeats are safe."""

    @abstractmethod
    async def collected(self, stream: Stream, offset: int = 0) -> Collected:
        """Read without consuming, also after the exit. Offsets count bytes of the whole stream."""


class Foreground(NamedTuple):
    """The process group that a terminal's input goes to."""

    group: int
    """The world's number for it. Compare it with an earlier one to see who is in front."""
    input_waiting: bool
    """Whether it is seen to wait for input. Only Linux shows that, so `False` proves nothing."""


class Terminal(Process):
    """A process on a pseudo-terminal. `stdin` is its keyboard, and `stdout` all that it shows.

    Closing `stdin` is not an end of input: type Ctrl-D. `terminate` sends HUP as well as TERM.
    """

    @abstractmethod
    async def resize(self, rows: int, columns: int) -> None: ...

    @abstractmethod
    async def foreground(self) -> Foreground | None:
        """`None` if no living group is in front."""

    @abstractmethod
    async def signal_foreground(self, signal: TerminalSignal) -> bool:
        """Send a real signal, which raw mode cannot swallow. `False` if nothing was in front."""


class SpawnError(DshError):
    """The command never started: `EXECUTABLE_NOT_FOUND`, `INVALID_CWD` or `SPAWN_FAILED`."""


class ExecutableNotFoundError(SpawnError):
    def __init__(self, command: str) -> None:
        message = f"{command} was not found. Install it, or put it on PATH."
        super().__init__("EXECUTABLE_NOT_FOUND", message)


class Subprocess(Service):
    cwd: str
    """This world's workspace, as a real path."""
    machine: str | None = None
    """The name of a remote machine, if it means the same one in a later session."""

    @abstractmethod
    async def resolve_executable(self, command: str, env: Mapping[str, str] | None = None) -> str:
        """Find an absolute path, or a bare name on PATH. `./x` is refused."""

    @abstractmethod
    def spawn(self, spawn: Spawn) -> AbstractAsyncContextManager[Process]:
        """Start a process in its own session, with no controlling terminal.

        Leaving the block ends the whole tree, also under cancellation. So does the harness's death.
        """

    @abstractmethod
    def spawn_terminal(
        self, spawn: Spawn, rows: int, columns: int
    ) -> AbstractAsyncContextManager[Terminal]:
        """Like `spawn`, but a new controlling terminal takes the place of the three streams."""

    @abstractmethod
    async def temp_directory(self, session_id: str) -> str:
        """One session's private directory, made on first use and removed with this service."""

    async def dismiss_runners(self) -> None:
        """End any `Runner` that was started ahead, as the session that it waits in may be over."""
