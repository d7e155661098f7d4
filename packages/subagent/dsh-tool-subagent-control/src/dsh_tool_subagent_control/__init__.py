"""The `send_message`, `interrupt_agent` and `list_agents` tools."""

from collections.abc import AsyncIterator
from typing import Literal

from dsh_kernel import DshError, plugin
from dsh_subagent import Listed, Subagents
from dsh_tools import Invocation, ToolArgs, Tools, ToolTraits, tool

__all__ = ["tool_subagent_control"]

_PARENT = "parent"


class MessageArgs(ToolArgs):
    agent_id: str
    message: str


class InterruptArgs(ToolArgs):
    agent_id: str


class ListArgs(ToolArgs):
    scope: Literal["children", "descendants"] | None = None


@plugin
async def tool_subagent_control(tools: Tools, subagents: Subagents) -> AsyncIterator[None]:
    async def send_message(args: MessageArgs, call: Invocation) -> str:
        """Message your subagent, even one that has ended, or "parent". A reply comes later."""
        if not args.message.strip():
            raise DshError("INVALID_ARGS", "the message is empty")
        parent_id = call.agent.session.header.parent_session
        agent_id = parent_id if parent_id and args.agent_id == _PARENT else args.agent_id
        await subagents.send_message(call.agent, agent_id, args.message)
        return f"Sent to {agent_id}."

    async def interrupt_agent(args: InterruptArgs, call: Invocation) -> str:
        """Stop a subagent's turn."""
        was_running = subagents.interrupt(call.agent, args.agent_id)
        return f"{args.agent_id} {'was interrupted' if was_running else 'is not running'}."

    async def list_agents(args: ListArgs, call: Invocation) -> str:
        """List your subagents."""
        found = await subagents.list(call.agent, descendants=args.scope == "descendants")
        return "\n".join(_line(each, call.agent.id) for each in found) or "(no subagents)"

    with (
        tools.register(tool(send_message, traits=ToolTraits(subject="message"))),
        tools.register(tool(interrupt_agent, traits=ToolTraits(subject="agent_id"))),
        tools.register(tool(list_agents, traits=ToolTraits(read_only=True))),
    ):
        yield


def _line(listed: Listed, caller_id: str) -> str:
    child = listed.child
    status = "running" if listed.running else "inactive"
    under = "" if listed.parent_id == caller_id else f" (under {listed.parent_id})"
    return f"{child.id} [{child.provider}] {status}: {child.label}{under}"
