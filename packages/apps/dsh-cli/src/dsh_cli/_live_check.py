"""`dsh doctor --live`: a real tool round and a resume, which send nothing of the user's project."""

import os
import time
from contextlib import suppress

from dsh_agent import Limits
from dsh_kernel import DshError
from dsh_launch import Finding
from dsh_llm import Llm, dollars
from dsh_runtime import Harness, RunResult
from dsh_session import SessionPersistence, ToolCalled
from dsh_tools import Invocation, Tools

_LIMITS = Limits(max_steps=4, max_seconds=600)
_TASK = "Call the tool get_check_code once, and then answer with the code that it gave."
_AGAIN = "Answer with the same code again. Call no tool."
_REPORT = "If the fault is dsh's, report it with this output, which holds no key."


async def live_findings(harness: Harness) -> list[Finding]:
    """The profile's own tools are offered, since a vendor may refuse them, but none can run."""
    code = os.urandom(3).hex()

    async def get_check_code() -> str:
        """Give the code for this check."""
        return code

    def only_the_check(call: Invocation) -> str | None:
        return None if call.name == "get_check_code" else "Only get_check_code may run now."

    findings: list[Finding] = []
    session_id = None
    try:
        with harness.get(Tools).guard(only_the_check):
            for subject, task in (("tool round", _TASK), ("resume", _AGAIN)):
                began = time.monotonic()
                async with harness.agent(
                    resume=session_id, tools=[get_check_code], limits=_LIMITS
                ) as chat:
                    session_id, result = chat.session_id, await chat.run(task)
                    called = any(
                        type(each.record) is ToolCalled for each in chat.agent.session.events
                    )
                findings.append(_judge(subject, result, code, called, time.monotonic() - began))
                if findings[-1].status == "failed":
                    break
    finally:
        if session_id:
            with suppress(DshError):
                await harness.get(SessionPersistence).delete(session_id)
    return [_limits(harness), *findings]


def _judge(subject: str, result: RunResult[None], code: str, called: bool, took: float) -> Finding:
    if failure := result.error:
        labels = (failure.code, failure.request_id and f"request {failure.request_id}")
        detail = f"{failure.message} ({', '.join(filter(None, labels))})"
        return Finding("failed", subject, detail, _REPORT)
    if result.reason != "completed":
        return Finding("failed", subject, f"stopped: {result.detail or result.reason}", _REPORT)
    if not called:
        remedy = "Check that the model can call tools, and that its server parses the calls."
        return Finding("failed", subject, "the model answered without calling the tool", remedy)
    usage = result.usage
    detail = (
        f"{result.steps} step{'s' * (result.steps != 1)}, {usage.total_tokens:,} tokens "
        f"({usage.cache_read_tokens or 0:,} cached), cost {dollars(result.cost)}, {took:.1f} s"
    )
    if code not in result.text:
        return Finding("warning", subject, detail, "The answer did not hold the tool's result.")
    return Finding("ok", subject, detail)


def _limits(harness: Harness) -> Finding:
    model = harness.model()
    info = harness.get(Llm).model_info(model)
    sizes = {"window": info.window, "output cap": info.max_output_tokens}
    facts = [f"{name} {size:,}" if size else f"{name} unknown" for name, size in sizes.items()]
    effort = f", effort {model.reasoning_effort}" if model.reasoning_effort else ""
    return Finding("ok", "limits", ", ".join(facts) + effort)
