"""/context."""

from collections import Counter

from dsh_compaction import Compaction
from dsh_llm import Message, fixed_tokens, message_tokens
from dsh_session import HISTORY
from dsh_slash import Frontend
from dsh_system_prompt import SystemPrompt
from dsh_tools import Tools

_NAMES = {
    "agents-md": "instruction files",
    "agents-md-nested": "instruction files",
    "compaction": "summary",
    "mentions": "attached files",
    "skill": "skills",
    "skills": "skills",
}


async def show_context(frontend: Frontend, _: str) -> None:
    agent = frontend.agent
    prompt = await agent.scope.get(SystemPrompt).assemble(agent)
    sizes = Counter({"system prompt": fixed_tokens(prompt.system, ())})
    for spec in await agent.scope.get(Tools).schemas():
        kind = "MCP tools" if spec.name.startswith("mcp__") else "tools"
        sizes[kind] += fixed_tokens("", (spec,))
    tools: dict[str | None, str] = {}
    for message in (*agent.session.project(HISTORY).messages, *prompt.context):
        tools |= {call.id: call.name for call in message.tool_calls}
        sizes[_kind(message, tools.get(message.tool_call_id))] += message_tokens([message])
    compaction = agent.scope.find(Compaction)
    counted, window = await compaction.context_use(agent) if compaction else (0, None)
    # The parts are guesses, and the vendor's last count corrects their sum.
    total = max(counted, sizes.total())
    shares = [(name, size * total // sizes.total()) for name, size in sizes.most_common() if size]
    rows = [
        *shares,
        ("in all, about", total),
        *([("free", max(window - total, 0))] if window else []),
    ]
    frontend.show_table(
        [(name, f"{size:,} tokens", f"{size / (window or total):.1%}") for name, size in rows]
    )


def _kind(message: Message, tool: str | None) -> str:
    if message.role == "tool":
        return f"results of {tool}"
    if message.role == "assistant":
        return "the model's messages"
    if message.source.kind == "user":
        return "your messages"
    return _NAMES.get(message.source.name or "", "notes from dsh")
