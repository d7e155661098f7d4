from abc import abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from pydantic import JsonValue

from dsh_agent import Agent
from dsh_kernel import DshError, Event, Layered, Waterfall
from dsh_llm import ToolCall, ToolSpec
from dsh_tools._tool import Invocation, Tool, ToolResult, tool


@dataclass(frozen=True, slots=True)
class Allow:
    arguments: Mapping[str, JsonValue] | None = None
    """Run with these instead of the model's. Guards see the ones that will run."""


@dataclass(frozen=True, slots=True)
class Deny:
    reason: str


@dataclass(frozen=True, slots=True)
class Ask:
    """Run only if the approval seam grants it."""

    reason: str
    arguments: Mapping[str, JsonValue] | None = None


Decision = Allow | Deny | Ask

Guard = Callable[[Invocation], str | None]
"""Gives a reason to refuse a call, or `None`. Nothing overrides a refusal."""


@dataclass(frozen=True, slots=True)
class Outcome:
    call: Invocation
    result: ToolResult


PRE_EXECUTE = Waterfall[Invocation, Decision]("tools/pre-execute")
"""Runs before a call's guards. A listener may allow it, deny it, ask, or change its arguments."""

EXECUTE = Waterfall[Invocation, ToolResult]("tools/execute")
"""Runs around an allowed call. A listener may wrap it or answer for it, but not change it."""

POST_EXECUTE = Waterfall[Outcome, ToolResult]("tools/post-execute")
"""Runs after each call, also a denied one. A listener may replace the result or add context."""

TOOL_RESULT = Event[Outcome]("tools/result")
"""Fires with a call's final result, just before it is logged. A listener only observes."""


@dataclass(frozen=True, slots=True)
class Batch:
    """The results of one step's calls, in the model's order."""

    results: Sequence[ToolResult]

    @property
    def ends_turn(self) -> bool:
        return any(result.ends_turn for result in self.results)


InnerCall = Callable[[str, str], Awaitable[ToolResult]]
"""Calls the tool of this name with this JSON text as its arguments. A refusal is a result."""


class Tools(Layered):
    """The tools of a scope. Get an agent's with `agent.scope.get(Tools)`."""

    @abstractmethod
    def register(self, tool: Tool) -> AbstractContextManager[None]:
        """Raises `DUPLICATE_TOOL` if this layer has the name. A parent's tool is shadowed."""

    def offer(
        self, function: Callable[..., Awaitable[ToolResult | str]]
    ) -> AbstractContextManager[None]:
        """Short for `register(tool(function))`."""
        return self.register(tool(function))

    @abstractmethod
    def guard(self, guard: Guard) -> AbstractContextManager[None]:
        """Check every call in this scope and below. A guard that raises refuses."""

    @abstractmethod
    def restrict(
        self, *, allow: Collection[str] | None = None, deny: Collection[str] = ()
    ) -> AbstractContextManager[None]:
        """Hide inherited tools from listing and execution. Restrictions intersect."""

    @abstractmethod
    async def schemas(self) -> tuple[ToolSpec, ...]:
        """By name. It waits out a swap, so it never shows half of one."""

    @abstractmethod
    async def execute(
        self, agent: Agent, calls: Sequence[ToolCall], *, refusal: ToolResult | None = None
    ) -> Batch:
        """Run one step's calls, and log exactly one result for each, also when cancelled.

        The log is durable before a body starts. Only bodies overlap: policy and results keep the
        model's order. With `refusal`, nothing runs and every call gets that result.
        """

    def within(self, outer: Invocation) -> InnerCall:
        """For a running tool that calls others. It must await each call before it returns.

        An inner call passes the same policy and events as the model's own, in the caller's task.
        It is logged with exactly one result, which the model does not get and which is not
        fitted to a budget. Calls take their turns in order, and overlap as those of a step do.
        One that is cancelled before its turn leaves no trace.
        """
        message = f"{type(self).__name__} lets no tool call another. Call each tool yourself"
        raise DshError("NO_INNER_CALLS", message)
