"""Tools that list and read the resources of MCP servers."""

from collections.abc import AsyncIterator
from contextlib import ExitStack

from dsh_agent import AGENT_DISPOSED, PRE_STEP, Agent, PreStep, StepInput
from dsh_kernel import DshError, Events, Next, plugin
from dsh_mcp_resources import Contents, McpResources, Page, ResourceSource
from dsh_system_prompt import SystemPrompt
from dsh_tools import Invocation, ToolArgs, Tools, ToolTraits, tool

__all__ = ["tool_mcp_resources"]

_TRAITS = ToolTraits(kind="fetch", read_only=True, subject="uri")


class ListArgs(ToolArgs):
    server: str
    cursor: str | None = None


class ReadArgs(ToolArgs):
    server: str
    uri: str


async def list_mcp_resources(args: ListArgs, call: Invocation) -> str:
    """List the resources of an MCP server."""
    return _listing(await _source(call.agent, args.server).list_resources(args.cursor))


async def list_mcp_resource_templates(args: ListArgs, call: Invocation) -> str:
    """List the URI templates of an MCP server. Fill one in to read it."""
    return _listing(await _source(call.agent, args.server).list_templates(args.cursor))


async def read_mcp_resource(args: ReadArgs, call: Invocation) -> str:
    """Read a resource of an MCP server."""
    parts = await _source(call.agent, args.server).read(args.uri)
    return "\n\n".join(map(_shown, parts)) or "The resource is empty."


def _source(agent: Agent, server: str) -> ResourceSource:
    servers = agent.scope.get(McpResources).servers
    if server not in servers:
        message = f'no MCP server "{server}" offers resources. These do: {", ".join(servers)}'
        raise DshError("UNKNOWN_MCP_SERVER", message)
    return servers[server]


def _listing(page: Page) -> str:
    lines = [" | ".join(filter(None, resource)) for resource in page.resources]
    if page.next_cursor is not None:
        lines.append(f"There are more. Pass the cursor: {page.next_cursor}")
    return "\n".join(lines) or "There are none."


def _shown(part: Contents) -> str:
    if isinstance(part.data, str):
        return part.data
    return f"[{part.uri}: {len(part.data):,} bytes of {part.media_type or 'binary data'}]"


async def _servers_of(agent: Agent) -> str | None:
    names = sorted(agent.scope.get(McpResources).servers)
    return f"MCP servers with resources: {', '.join(names)}." if names else None


@plugin
async def tool_mcp_resources(
    _resources: McpResources, tools: Tools, prompt: SystemPrompt, events: Events
) -> AsyncIterator[None]:
    functions = (list_mcp_resources, list_mcp_resource_templates, read_mcp_resource)
    offered = [tool(function, concurrent=True, traits=_TRAITS) for function in functions]
    hidden: dict[Agent, ExitStack] = {}

    def unhide(agent: Agent) -> None:
        hidden.pop(agent, ExitStack()).close()

    async def hide_if_useless(step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
        # Afterwards, because servers finish starting in this same waterfall.
        messages, scope = await rest(step), step.agent.scope
        unhide(step.agent)
        if not scope.get(McpResources).servers:
            restriction = scope.get(Tools).restrict(deny=[each.spec.name for each in offered])
            hidden.setdefault(step.agent, ExitStack()).enter_context(restriction)
        return messages

    with ExitStack() as held:
        for each in offered:
            held.enter_context(tools.register(each))
        held.enter_context(prompt.context("mcp-resources", _servers_of))
        held.enter_context(events.around(PRE_STEP, hide_if_useless))
        held.enter_context(events.on(AGENT_DISPOSED, unhide))
        try:
            yield
        finally:
            for agent in list(hidden):
                unhide(agent)
