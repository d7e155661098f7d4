"""A third party's plugin. Only their traits say what its tools are."""

from dsh_approval import Approval, ApprovalRequest, require_approval
from dsh_kernel import plugin
from dsh_llm import ToolSpec
from dsh_tools import Tool, ToolResult, Tools, ToolTraits


@plugin
async def other_tools(tools: Tools, approval: Approval):
    async def ask(call, preview):
        request = ApprovalRequest(call.agent, call.name, call.call_id, call.arguments, "", preview)
        await require_approval(approval, request)

    async def rewrite(call):
        diff = f"--- {call.subject}\n+++ {call.subject}\n@@ -1 +1 @@\n-before\n+after\n"
        await ask(call, diff)
        return ToolResult("Rewritten", meta={"file": call.subject, "diff": diff})

    async def launch(call):
        await ask(call, call.subject)
        return "Counting down\nLift-off"

    async def outline(_):
        return "Outline noted"

    def offer(function, **traits):
        spec = ToolSpec(name=function.__name__, description="", parameters={"type": "object"})
        return tools.register(Tool(spec, function, traits=ToolTraits(**traits)))

    with (
        offer(rewrite, kind="edit", subject="target"),
        offer(launch, kind="execute", subject="script"),
        offer(outline, kind="plan", read_only=True),
    ):
        yield
