"""Applies the verdicts to the calls of every agent."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from dsh_agent import AGENT_CREATED, Agent
from dsh_approval import APPROVED_IN_ADVANCE, Approval, ApprovalRequest, require_approval
from dsh_kernel import DshError, Events, Next
from dsh_launch import NOTICE
from dsh_rules._judge import Judge, Verdict
from dsh_rules._listings import Listing
from dsh_rules._record import Ruled
from dsh_rules._wildcards import fits
from dsh_tools import EXECUTE, PRE_EXECUTE, Decision, Deny, Invocation, ToolResult, Tools


@dataclass(frozen=True)
class Enforcer:
    judge: Judge

    @contextmanager
    def listening(self, events: Events) -> Iterator[None]:
        with (
            events.around(AGENT_CREATED, self._point_out_unknown_tools),
            events.around(PRE_EXECUTE, self._deny_early),
            events.around(EXECUTE, self._enforce),
            events.around(APPROVED_IN_ADVANCE, self._allow),
        ):
            yield

    async def _deny_early(self, call: Invocation, rest: Next[Invocation, Decision]) -> Decision:
        """So that nobody is asked about a call that would be denied afterwards."""
        verdict = await self.judge.objection(call)
        if verdict and verdict.decision == "deny":
            _log(call, verdict)
            return Deny(_denial(verdict))
        return await rest(call)

    async def _enforce(self, call: Invocation, rest: Next[Invocation, ToolResult]) -> ToolResult:
        """Only here are the arguments final, whatever hooks and other plugins did to them."""
        if verdict := await self.judge.objection(call):
            _log(call, verdict)
            if verdict.decision == "deny":
                raise DshError("DENIED", _denial(verdict))
            await _ask(call, verdict)
        result = await rest(call)
        if call.name == "grep" and not result.error_code:
            return replace(result, text=await self._without_hidden_files(call, result.text))
        return result

    async def _allow(self, request: ApprovalRequest, rest: Next[ApprovalRequest, bool]) -> bool:
        call = Invocation(
            request.agent, request.call_id, request.tool_name, request.arguments, request.traits
        )
        if verdict := await self.judge.allowance(call):
            _log(call, verdict)
            return True
        return await rest(request)

    async def _without_hidden_files(self, call: Invocation, text: str) -> str:
        if not any(rule.kind == "read" for _, rule in self.judge.forbidding):
            return text
        entries, notes = Listing.of(text, call.arguments.get("mode"))
        hidden = await self.judge.hidden(call, [path for path, _ in entries])
        pieces = ["".join(part for path, part in entries if path not in hidden).strip("\n"), notes]
        for verdict in dict.fromkeys(hidden.values()):
            _log(call, verdict)
            pieces.append(f"(Files are left out because of the rule {verdict.rule})")
        return "\n\n".join(filter(None, pieces))

    async def _point_out_unknown_tools(self, agent: Agent, rest: Next[Agent, None]) -> None:
        await rest(agent)
        suspects = [rule for _, rule in self.judge.forbidding if rule.may_be_misspelt]
        if suspects and not agent.session.header.delegation_depth:
            names = [spec.name.lower() for spec in await agent.scope.get(Tools).schemas()]
            for rule in suspects:
                if not any(fits(rule.tool, name) for name in names):
                    notice = (
                        f"The rule {rule.text} names no tool of this profile. Check its spelling."
                    )
                    agent.events.emit(NOTICE, notice)


async def _ask(call: Invocation, verdict: Verdict) -> None:
    reason = f"The rule {verdict.rule} asks first."
    if verdict.doubt:
        reason = f"The rule {verdict.rule} may apply: {verdict.doubt}."
    is_only_a_command = call.arguments.keys() <= {"command", "description", "timeout_ms"}
    preview = call.subject if call.traits.kind == "execute" and is_only_a_command else None
    if call.traits.interpreter and len(call.arguments) == 1:
        preview = str(*call.arguments.values())
    request = ApprovalRequest(
        call.agent, call.name, call.call_id, call.arguments, reason, preview, rule=verdict.rule
    )
    try:
        await require_approval(call.agent.scope.find(Approval), request)
    except DshError as error:
        can_reword = verdict.doubt and call.traits.kind == "execute"
        remedy = " A command that is spelt out plainly can be judged." if can_reword else ""
        raise DshError(error.code, f"{error} {reason}{remedy}") from None


def _denial(verdict: Verdict) -> str:
    return f"the user's rule {verdict.rule} denies this. It did not run; do not work around it."


def _log(call: Invocation, verdict: Verdict) -> None:
    decision, rule, doubt = verdict
    call.agent.session.append(
        Ruled(call_id=call.call_id, decision=decision, rule=rule, doubt=doubt)
    )
