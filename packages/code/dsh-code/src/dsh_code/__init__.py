"""The code seam: run a Python program in the agent's world, and answer its calls of tools."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from dsh_kernel import Service
from dsh_session import Session

__all__ = ["CodeRunner", "Ended", "Program", "Reply"]


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    error_code: str | None = None
    """With one, the call raises `ToolError` in the program, and this is its `code`."""


@dataclass(frozen=True, slots=True)
class Program:
    code: str
    """Python that may `await` at the top level. It has `tools`, `ToolError` and `asyncio`."""
    on_call: Callable[[str, str], Awaitable[Reply]]
    """Answers `await tools.NAME(**arguments)`, given the name and the arguments as JSON text.

    Both are the program's word, and unchecked. Calls start in the program's order, each in a task
    that has the context of `run`'s caller. One is cancelled if the program gives up on it or ends.
    """
    on_output: Callable[[str], object]
    """Gets what the program and its children print, on either stream, as it comes."""
    session: Session | None = None
    """Gives the program its directory, `TMPDIR` and standing policy."""


@dataclass(frozen=True, slots=True)
class Ended:
    code: int | None
    """The exit code. An exception that nothing caught is printed, and gives 1."""
    signal: str | None = None
    denied: bool = False
    """Whether the sandbox seems to have refused it something. It is only a hint."""


class CodeRunner(Service):
    @abstractmethod
    async def run(self, program: Program) -> Ended:
        """Run to the end, in a fresh process. It sets no limits: cancel it to stop the program.

        Whenever the shell's commands are confined, the program is confined in the same way or does
        not run. However this ends, the program's descendants and calls have ended first. Leaving
        either running makes the program fail, if the provider can tell.

        Raises `PYTHON_UNAVAILABLE` or `SANDBOX_UNAVAILABLE` if the program never ran,
        `PROGRAM_PROTOCOL` if it garbled its calls, and whatever `on_call` raises.
        """
