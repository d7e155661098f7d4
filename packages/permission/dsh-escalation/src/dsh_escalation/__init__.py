"""The arguments with which a tool call asks for a wider sandbox, and their check."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import Field

from dsh_approval import Approval, ApprovalRequest, require_approval
from dsh_escalation._grants import Grants, parse_grants
from dsh_kernel import DshError
from dsh_network import Network, Wanted
from dsh_sandbox import MODES, Policy, SandboxMode, SandboxPolicy
from dsh_tools import Arguments, Invocation, ToolArgs

__all__ = ["EscalatingArgs", "Escalation", "GrantingArgs", "denial_advice"]


def _mode(mode: object, given: Arguments) -> Arguments:
    if mode == "use_default":
        why = given.get("justification") if given.get("sandbox_grants") else None
        return {"sandbox_permissions": None, "justification": why}
    return {"sandbox_permissions": "danger-full-access"} if mode == "require_escalated" else {}


def _unconfined(wanted: object, given: Arguments) -> Arguments:
    if not isinstance(wanted, bool):
        raise ValueError("it must be true or false")
    why = given.get("justification") or given.get("description")
    return {"sandbox_permissions": "danger-full-access", "justification": why} if wanted else {}


class EscalatingArgs(
    ToolArgs,
    spellings={
        "sandbox_permissions": _mode,
        "dangerouslyDisableSandbox": _unconfined,
        "with_escalated_permissions": _unconfined,
        "prefix_rule": None,  # A suggestion. The prefix that the user is offered is derived.
    },
):
    sandbox_permissions: Literal["workspace-write", "danger-full-access"] | None = Field(
        default=None,
        description="Only to retry once after a sandbox denial: the narrowest mode that works.",
    )
    justification: str | None = Field(
        default=None, description="When asking for more: one sentence for the user."
    )


class GrantingArgs(EscalatingArgs):
    """For a tool that runs commands, which can ask for less than a whole mode."""

    sandbox_grants: list[str] | None = Field(
        default=None,
        max_length=20,
        description="Prefer this to sandbox_permissions, also before a denial. "
        "Each is host:NAME[:PORT], port:N (to publish), read:PATH or write:PATH.",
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
        named = args.sandbox_grants if isinstance(args, GrantingArgs) else None
        if wanted is None and not named:
            if justification:
                raise _invalid("justification goes only with sandbox_permissions or sandbox_grants")
            return await self.standing_policy(call)
        if not self.confines:
            raise _invalid("nothing is sandboxed here, so leave out the sandbox's arguments")
        grants = parse_grants(named or ())
        policy, parts, grants = await self._widened(call, wanted, grants)
        is_confined = policy.mode != "danger-full-access"
        needs_network = is_confined and not policy.network and (grants.hosts or grants.ports)
        if (parts or needs_network) and not justification:
            raise _invalid(f"sandbox_{'grants' if named else 'permissions'} needs a justification")
        if parts:
            # An answer that is remembered must not follow a link that is changed later.
            arguments = {**call.arguments, **({"sandbox_grants": grants.texts} if named else {})}
            await self._ask(replace(call, arguments=arguments), parts, justification, preview)
        if needs_network:
            if (network := call.agent.scope.find(Network)) is None:
                raise _invalid("this profile has no [network] slot, so it grants no host or port")
            asked = Wanted(grants.hosts, grants.ports, justification, preview or "")
            await network.request(call.agent.session, policy, asked)
        return policy

    async def _widened(
        self, call: Invocation, wanted: SandboxMode | None, grants: Grants
    ) -> tuple[Policy, list[tuple[str, str]], Grants]:
        """The policy that was asked for, the parts that need approval, and the real paths."""
        policies = self._required_policy()
        current = policies.mode(call.agent.session)
        policy, parts = await policies.resolve(call.agent.session, wanted), list[tuple[str, str]]()
        if MODES.index(policy.mode) < MODES.index(current):
            raise _invalid(f"{wanted} is narrower than {current}; leave out sandbox_permissions")
        if policy.mode != current:
            parts.append((policy.mode, _exposes(policy.mode, call)))
        if policy.mode != "danger-full-access" and (grants.reads or grants.writes):
            policy, exposes, reads, writes = await policies.widened(
                policy, grants.reads, grants.writes
            )
            grants = replace(grants, reads=[*reads], writes=[*writes])
            parts.append(("more paths", " ".join(exposes)))
        return policy, parts, grants

    async def _ask(
        self, call: Invocation, parts: Sequence[tuple[str, str]], why: str, preview: str | None
    ) -> None:
        """Each part is the name of something that widens, and what it exposes."""
        names, exposes = zip(*parts, strict=True)
        stop = "" if why.endswith((".", "!", "?")) else "."
        reason = f"Run with {' and '.join(names)}: {why}{stop} {' '.join(exposes)}"
        request = ApprovalRequest(
            call.agent, call.name, call.call_id, call.arguments, reason, preview
        )
        await require_approval(self.approval, replace(request, widens_sandbox=True))

    def _required_policy(self) -> SandboxPolicy:
        if self.policy is None:
            raise DshError("SANDBOX_UNAVAILABLE", "the profile has no [sandbox-policy] slot")
        return self.policy


def _exposes(mode: SandboxMode, call: Invocation) -> str:
    if call.traits.kind == "edit":
        is_one = len(call.traits.subjects(call.arguments)) < 2
        return f"Only {'this one file is' if is_one else 'these files are'} changed."
    if mode == "workspace-write":
        return "It can change or delete anything in the workspace."
    return "It runs with no sandbox: it can read your keys, change any file and reach any host."


def denial_advice(mode: SandboxMode) -> str:
    """What a model reads after the sandbox refused something."""
    return (
        f"[sandbox: file access denied under {mode} mode]\n"
        "[sandbox: escalation available. If the task needs this, retry once with "
        "sandbox_permissions and a justification; the user will be asked]"
    )


def _invalid(message: str) -> DshError:
    return DshError("INVALID_ARGS", message)
