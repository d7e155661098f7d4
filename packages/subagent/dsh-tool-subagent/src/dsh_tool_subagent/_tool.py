import math

from pydantic import Field, JsonValue

from dsh_agent import Agent
from dsh_kernel import Config
from dsh_subagent import Child, InProcess, Provider, Result, Task, ToolFilter
from dsh_tool_subagent._background import Background
from dsh_tool_subagent._roles import in_its_role
from dsh_tools import Invocation, Tool, ToolArgs, ToolResult, ToolTraits, tool

_FRESH = "It sees nothing of this conversation, so give it all it needs."
_FORKED = "It sees the finished turns of this conversation, but not the current one."


class FilterConfig(Config):
    allow: list[str] | None = None
    """The only tools that the child keeps."""
    deny: list[str] = Field(default=[])
    """Tools that it loses."""


class SubagentToolConfig(Config):
    provider: str = "spawn"
    """What makes the child, such as `spawn`, `fork` or `codex`."""
    name: str | None = None
    """The tool's. By default `subagent` for spawn, and otherwise `subagent_PROVIDER`."""
    purpose: str = ""
    """Tells the model when to choose this tool."""
    model: str | None = None
    """The child's `PROVIDER/MODEL`."""
    persona: str | None = None
    """Standing instructions for the child."""
    tool_filter: FilterConfig | None = None
    """Narrows the child's tools."""
    output_schema: dict[str, JsonValue] | None = None
    """A JSON Schema for its answer. Such a child cannot be continued."""


class SubagentArgs(ToolArgs, spellings={"message": "prompt", "agent_type": "subagent_type"}):
    description: str = Field(description="3-5 words")
    prompt: str
    run_in_background: bool | None = Field(default=None, description="You are told when it ends")
    subagent_type: str | None = Field(default=None, max_length=100, description="A listed agent")


def tool_name(config: SubagentToolConfig) -> str:
    suffix = "" if config.provider == "spawn" else f"_{config.provider.replace('-', '_')}"
    return config.name or f"subagent{suffix}"


def takes_roles(config: SubagentToolConfig) -> bool:
    """A slot that is a role itself takes no other."""
    return config.provider == "spawn" and not (config.persona or config.output_schema)


def subagent_tool(
    config: SubagentToolConfig, provider: Provider, background: Background, *, has_roles: bool
) -> Tool:
    async def subagent(args: SubagentArgs, call: Invocation) -> ToolResult:
        task = _task(config, args, call.agent)
        task = await in_its_role(task, args.subagent_type, provider, defined=takes_roles(config))
        if args.run_in_background:
            return await background.start(config.provider, task)
        return _answer(*await background.subagents.run(config.provider, task))

    who = "a subagent" if isinstance(provider, InProcess) else f"{config.provider}, another agent,"
    knows = _FORKED if provider.inherits_context else _FRESH
    return tool(
        subagent,
        name=tool_name(config),
        description=f"Give {who} a task and get its answer. {knows} {config.purpose}",
        timeout=math.inf,
        concurrent=True,
        without=[] if has_roles else ["subagent_type"],
        traits=ToolTraits(
            kind="delegate", subject="description", external=not isinstance(provider, InProcess)
        ),
    )


def _task(config: SubagentToolConfig, args: SubagentArgs, parent: Agent) -> Task:
    tool_filter = None
    if chosen := config.tool_filter:
        allow = None if chosen.allow is None else tuple(chosen.allow)
        tool_filter = ToolFilter(allow, tuple(chosen.deny))
    return Task(
        parent,
        args.prompt,
        args.description,
        model=config.model,
        output_schema=config.output_schema,
        persona=config.persona,
        tool_filter=tool_filter,
    )


def _answer(child: Child, result: Result) -> ToolResult:
    meta: dict[str, JsonValue] = {"childId": child.id, "stopReason": result.stop_reason}
    footer = f"\n[subagent {child.id}]" if child.continuable else ""
    if result.stop_reason == "completed":
        return ToolResult(f"{result.answer or '(no answer)'}{footer}", meta=meta)
    why = f" {result.diagnostic}" if result.diagnostic else ""
    partial = f"\nIts last output:\n{result.output}" if result.output else ""
    text = f"Error: the subagent did not complete ({result.stop_reason}).{why}{partial}{footer}"
    return ToolResult(text, meta=meta, error_code="SUBAGENT_FAILED")
