"""The arguments with which a tool call asks for a wider sandbox, and their check."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from dsh_approval import Approval, ApprovalRequest, require_approval
from dsh_kernel import DshError
from dsh_sandbox import MODES, Policy, SandboxMode, SandboxPolicy
from dsh_tools import Invocation, ToolArgs

__all__ = ["EscalatingArgs", "Escalation", "denial_advice"]


class EscalatingArgs(ToolArgs):
    sandbox_permissions: Literal["workspace-write", "danger-full-access"] | None = Field(
        default=None,
        description="Only to retry once after a sandbox denial: the narrowest mode that works.",
    )
    justification: str | None = Field(
        default=None, description="With sandbox_permissions: one sentence for the user."
    )


@dataclass(frozen=True, slots=True)
class Escalation:
    """Decides the policy of each call to one provider."""

    confines: bool
    """Whether the provider enforces a policy: its `sandbox_mode` is not `None`."""
    policy: SandboxPolicy | None
    approval: Approval | None

    @property
    def hidden_arguments(self) -> tuple[str, ...]:
        """For `tool(without=...)`: nothing can be widened where nothing confines."""
        return () if self.confines else tuple(EscalatingArgs.model_fields)

    async def standing_policy(self, call: Invocation) -> Policy | None:
        """The session's policy, or `None` if the provider does not confine."""
        if not self.confines:
            return None
        return await self._required_policy().resolve(call.agent.session)

    async def policy_for(
        self, args: EscalatingArgs, call: Invocation, preview: str | None
    ) -> Policy | None:
        """The policy that this call runs under. A wider one needs approval, or this raises."""
        wanted, justification = args.sandbox_permissions, (args.justification or "").strip()
        if wanted is None:
            if justification:
                raise _invalid("justification goes only with sandbox_permissions")
            return await self.standing_policy(call)
        if not self.confines:
            raise _invalid("nothing is sandboxed here, so leave out sandbox_permissions")
        policy, session = self._required_policy(), call.agent.session
        current = policy.mode(session)
        if MODES.index(wanted) < MODES.index(current):
            raise _invalid(f"{wanted} is narrower than {current}; leave out sandbox_permissions")
        if wanted != current:
            if not justification:
                raise _invalid("sandbox_permissions needs a justification")
            reason = f"Run with {wanted}: {justification}"
            await require_approval(
                self.approval,
                ApprovalRequest(
                    call.agent,
                    call.name,
                    call.call_id,
                    call.arguments,
                    reason,
                    preview,
                    widens_sandbox=True,
                ),
            )
        return await policy.resolve(session, wanted)

    def _required_policy(self) -> SandboxPolicy:
        if self.policy is None:
            raise DshError("SANDBOX_UNAVAILABLE", "the profile has no [sandbox-policy] slot")
        return self.policy


def denial_advice(mode: SandboxMode) -> str:
    """What a model reads after the sandbox refused something."""
    return (
        f"[sandbox: file access denied under {mode} mode]\n"
        "[sandbox: escalation available. If the task needs this, retry once with "
        "sandbox_permissions and a justification; the user will be asked]"
    )


def _invalid(message: str) -> DshError:
    return DshError("INVALID_ARGS", message)
