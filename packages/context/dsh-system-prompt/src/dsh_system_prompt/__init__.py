"""The system prompt seam: sections that plugins contribute, and facts that change."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from dsh_agent import Agent
from dsh_kernel import Layered, Waterfall
from dsh_llm import Message

__all__ = ["ASSEMBLE", "IDENTITY", "PERSONA", "TOOL_GUIDANCE", "Prompt", "Section", "SystemPrompt"]

IDENTITY, PERSONA, TOOL_GUIDANCE = -100, 0, 100


@dataclass(frozen=True, slots=True)
class Section:
    name: str
    order: int
    """Sections ascend by order, then by name."""
    text: str
    template: bool = False
    """Expand `{{variable}}`, once. Never set it for text from a file, a server or a model."""
    complete: bool = False
    """Replace every other section."""


@dataclass(frozen=True, slots=True)
class Prompt:
    agent: Agent
    system: str
    context: tuple[Message, ...]
    """The facts that the history lacks, or has in an older form."""


ASSEMBLE = Waterfall[Prompt, Prompt]("system-prompt/assemble")
"""Runs when the system prompt is put together. A listener may change its text or its context."""


class SystemPrompt(Layered):
    """Builds the prompt for each step. It is byte-stable while nothing changes."""

    @abstractmethod
    def section(self, section: Section) -> AbstractContextManager[None]: ...

    @abstractmethod
    def variable(self, name: str, value: Callable[[Agent], str]) -> AbstractContextManager[None]:
        """`provider`, `model` and `cwd` are built in."""

    @abstractmethod
    def context(
        self, name: str, describe: Callable[[Agent], Awaitable[str | None]]
    ) -> AbstractContextManager[None]:
        """A fact that can change. It is told in a user message, so the cached prefix survives.

        `describe` runs before every step. Its text is sent when it differs from the last one in
        the history: again after compaction, but not after a plain resume.
        """

    @abstractmethod
    async def assemble(self, agent: Agent) -> Prompt:
        """Raises `INVALID_PROMPT` for an unknown variable, or two complete sections."""
