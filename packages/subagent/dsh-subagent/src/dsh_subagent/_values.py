import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Literal, NamedTuple, get_args

from pydantic import JsonValue

from dsh_agent import Agent
from dsh_kernel import Value
from dsh_llm import Usage

StopReason = Literal["completed", "aborted", "error", "max-tokens", "refusal"]

Capability = Literal["model", "output_schema", "persona", "tool_filter"]
"""The fields of a `Task` that not every provider can honour."""

CAPABILITIES: frozenset[Capability] = frozenset(get_args(Capability))


class ToolFilter(NamedTuple):
    """Narrows the parent's tools. It can never add one."""

    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()

    def within(self, other: "ToolFilter | None") -> "ToolFilter":
        """Keeps only what both keep."""
        allow, deny = other or ToolFilter()
        if self.allow is not None:
            allow = tuple(name for name in self.allow if allow is None or name in allow)
        return ToolFilter(allow, (*deny, *self.deny))


class Task(NamedTuple):
    parent: Agent
    prompt: str
    label: str = ""
    """A few words, for people."""
    cwd: str | None = None
    """An absolute path, by default the parent's. Permissions follow the parent's workspace."""
    model: str | None = None
    """`PROVIDER/MODEL`, or an external program's own name for one of its models."""
    output_schema: Mapping[str, JsonValue] | None = None
    persona: str | None = None
    tool_filter: ToolFilter | None = None


class Role(NamedTuple):
    """A kind of child that a model may ask for by name."""

    name: str
    description: str
    """When to choose it."""
    assign: Callable[[Task], Awaitable[Task]]
    """Gives a task this role's persona, model and tools. It keeps the task's own limits."""


class Child(Value):
    id: str
    """For a child in this process, also the id of its agent and its session."""
    provider: str
    label: str
    in_process: bool
    continuable: bool
    """Whether `Subagents.send_message` can reach it, also after it has ended."""


class Result(NamedTuple):
    stop_reason: StopReason
    output: str = ""
    """The last thing that the child said, even if it did not complete."""
    diagnostic: str | None = None
    """Why it did not complete: at most 4,096 bytes, with no secrets."""
    structured: JsonValue = None
    """The answer to the task's `output_schema`."""
    usage: Usage | None = None
    """What it spent, if that is known. The parent has been charged for it."""

    @property
    def answer(self) -> str:
        """What to show a model: the structured value as JSON, or else the output."""
        if self.structured is None:
            return self.output
        return json.dumps(self.structured, ensure_ascii=False)


class Listed(NamedTuple):
    child: Child
    parent_id: str
    running: bool
