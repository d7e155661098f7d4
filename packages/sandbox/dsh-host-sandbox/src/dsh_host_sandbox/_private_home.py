"""Tells the model when a command has put something in the home that the user will not find."""

import re
from contextlib import suppress
from dataclasses import replace

from dsh_host_sandbox._sandbox import HostSandbox
from dsh_kernel import DshError, Next
from dsh_sandbox import Policy, SandboxPolicy
from dsh_tools import Outcome, ToolResult

_OF_THE_HOME = re.compile(r"~/|~(?!\S)|\bHOME\b|--global\b")
_MAX_NAMED = 10


async def note_private_entries(
    sandbox: HostSandbox, outcome: Outcome, rest: Next[Outcome, ToolResult]
) -> ToolResult:
    call = outcome.call
    policies = call.agent.scope.find(SandboxPolicy)
    if policies and call.traits.kind == "execute" and call.subject:
        with suppress(DshError):
            policy = await policies.resolve(call.agent.session)
            if _may_add_some(call.subject, policy) and (names := await sandbox.left(policy)):
                note = (
                    f"[sandbox: only this session sees {', '.join(names[:_MAX_NAMED])}. The "
                    "user's home is unchanged. Put what is meant for the user in the workspace]"
                )
                result = replace(outcome.result, text=f"{outcome.result.text}\n{note}")
                outcome = replace(outcome, result=result)
    return await rest(outcome)


def _may_add_some(command: str, policy: Policy) -> bool:
    """Asking costs a round trip, which most commands should not pay."""
    if not policy.private or policy.mode == "danger-full-access":
        return False
    elsewhere = command.replace(policy.workspace_root, "")
    return policy.home in elsewhere or bool(_OF_THE_HOME.search(elsewhere))
