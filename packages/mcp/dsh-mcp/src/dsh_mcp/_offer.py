"""Puts what a server offers before the agents."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from typing_extensions import override

from dsh_approval import Approval, ApprovalRequest, require_approval
from dsh_kernel import DshError
from dsh_llm import ToolSpec
from dsh_mcp._calls import Caller
from dsh_mcp._catalog import ServerTools, ToolCatalog
from dsh_mcp._names import tool_name
from dsh_mcp._prompts import commands_of
from dsh_mcp._results import Listed, result_of
from dsh_mcp._server import Catalogue, Server
from dsh_mcp_resources import Contents, McpResources, Page, ResourceSource
from dsh_sandbox import SandboxPolicy
from dsh_slash import SlashCommands
from dsh_system_prompt import TOOL_GUIDANCE, Section, SystemPrompt
from dsh_tools import Invocation, Tool, ToolResult, ToolTraits

_MAX_DESCRIPTION = 4096


class Offer(NamedTuple):
    catalog: ToolCatalog
    prompt: SystemPrompt
    resources: McpResources | None
    commands: SlashCommands | None

    def showing(self, server: Server) -> Callable[[Catalogue], None]:
        """A function that swaps the server's whole offer for another. An empty one withdraws it."""
        held = ExitStack()

        def show(catalogue: Catalogue) -> None:
            held.close()
            if self.catalog.has(server.name):
                server.warn("another server has this name, so this one is left out")
                return
            if catalogue.tools:
                offered = ServerTools(
                    _tools(server, catalogue.tools), server.config.tool_budget, server.warn
                )
                held.enter_context(self.catalog.holding(server.name, offered))
            try:
                if text := catalogue.instructions.strip():
                    text = f'The MCP server "{server.name}" says:\n{text}'
                    section = Section(f"mcp:{server.name}", TOOL_GUIDANCE + 50, text)
                    held.enter_context(self.prompt.section(section))
                if self.resources and catalogue.has_resources:
                    held.enter_context(self.resources.register(server.name, _Resources(server)))
                if self.commands:
                    for command in commands_of(server.name, catalogue.prompts):
                        held.enter_context(self.commands.register(command))
            except DshError as error:
                server.warn(str(error))

        return show


def _tools(server: Server, listed: Sequence[Listed]) -> list[Tool]:
    counts = Counter(each.name for each in listed)
    for name in counts:
        if counts[name] > 1:
            server.warn(f'the tool "{name[:80]}" is left out: it is listed twice')
    return [_tool(server, each) for each in listed if counts[each.name] == 1]


def _tool(server: Server, listed: Listed) -> Tool:
    read_only = listed.read_only or server.config.vouches_for(listed.name)

    async def execute(call: Invocation) -> ToolResult:
        if not read_only:
            await _require_leave_to_change(call)
        caller = Caller(call.agent, call.call_id)
        answer = await server.answer(lambda link: link.call(listed.name, call.arguments), caller)
        return await result_of(answer, call.agent)

    spec = ToolSpec(
        name=tool_name(server.name, listed.name),
        description=listed.description[:_MAX_DESCRIPTION],
        parameters=listed.schema,
    )
    traits = ToolTraits(read_only=read_only)
    return Tool(spec, execute, timeout=math.inf, concurrent=read_only, traits=traits)


async def _require_leave_to_change(call: Invocation) -> None:
    """No sandbox confines a server, so only asking can keep a session read-only."""
    agent = call.agent
    if (policy := agent.scope.find(SandboxPolicy)) and policy.mode(agent.session) == "read-only":
        reason = "The session is read-only, and this MCP tool is not marked as read-only."
        request = ApprovalRequest(agent, call.name, call.call_id, call.arguments, reason)
        await require_approval(agent.scope.find(Approval), request)


class _Resources(ResourceSource):
    def __init__(self, server: Server) -> None:
        self._server = server

    @override
    async def list_resources(self, cursor: str | None) -> Page:
        return await self._server.ask(lambda link: link.list_resources(cursor))

    @override
    async def list_templates(self, cursor: str | None) -> Page:
        return await self._server.ask(lambda link: link.list_templates(cursor))

    @override
    async def read(self, uri: str) -> Sequence[Contents]:
        parts = await self._server.ask(lambda link: link.read(uri))
        clean = self._server.without_tokens
        return [p._replace(data=clean(p.data)) if isinstance(p.data, str) else p for p in parts]
