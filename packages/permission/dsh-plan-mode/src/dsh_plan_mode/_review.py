"""Putting a plan to the user, in whichever way their interface has."""

import re
from typing import Literal, NamedTuple

from dsh_approval import APPROVAL_REQUEST, Answer, ApprovalRequest
from dsh_question import Question, Respondent
from dsh_tools import Invocation

_ACCEPT, _EDIT, _REJECT = "Accept the plan", "Edit the plan", "Reject it, and keep planning"
_WORDS = {
    **dict.fromkeys(("y", "yes", "accept", "ok", "1", "yes please", "do it", "lgtm"), _ACCEPT),
    **dict.fromkeys(("go", "go ahead", "yes go ahead", "ok go ahead"), _ACCEPT),
    **dict.fromkeys(("e", "edit", "2"), _EDIT),
    **dict.fromkeys(("n", "no", "reject", "3"), _REJECT),
}


class Review(NamedTuple):
    outcome: Literal["accepted", "rejected", "unanswered"]
    plan: str
    note: str | None = None


async def review(call: Invocation, plan: str) -> Review:
    if (person := call.agent.scope.find(Respondent)) is None:
        return await _as_an_approval(call, plan)
    while True:
        text = f"{plan}\n\nShall the agent go ahead with this plan? Or say what to change."
        said = await person.answer(
            Question(call.agent, call.call_id, text, (_ACCEPT, _EDIT, _REJECT))
        )
        choice = _WORDS.get(re.sub("[,.!]", "", said).strip().lower(), said) if said else _REJECT
        if choice == _ACCEPT:
            return Review("accepted", plan)
        if choice != _EDIT:
            return Review("rejected", plan, None if choice == _REJECT else said)
        plan = await person.revise(Question(call.agent, call.call_id, plan)) or plan


async def _as_an_approval(call: Invocation, plan: str) -> Review:
    """Past the approval service, as no rule, policy or earlier answer may accept a plan."""

    async def nobody(_: ApprovalRequest) -> Answer:
        return Answer("unavailable")

    reason = "Accept this plan, and let the agent make changes?"
    request = ApprovalRequest(
        call.agent, call.name, call.call_id, call.arguments, reason, plan, only_once=True
    )
    answer = await call.agent.events.run(APPROVAL_REQUEST, request, nobody)
    if answer.outcome == "unavailable":
        return Review("unanswered", plan)
    return Review("accepted" if answer.outcome == "allowed-once" else "rejected", plan, answer.note)
