"""Puts requests for approval to whoever listens, and logs the answers."""

import hashlib
import json
import logging
from collections.abc import AsyncIterator
from contextlib import nullcontext
from typing import get_args

from typing_extensions import override

from dsh_agent import Agent
from dsh_approval import (
    APPROVAL_REQUEST,
    APPROVED_IN_ADVANCE,
    Answer,
    Approval,
    ApprovalPolicy,
    ApprovalRequest,
    ground_of,
)
from dsh_kernel import Config, DshError, describe, provider
from dsh_session import POSITION, Projection, Record, Session, SessionEvent
from dsh_system_prompt import SystemPrompt

__all__ = ["ApprovalConfig", "Asked", "Decided", "PolicyChanged", "approval_broker"]

_log = logging.getLogger("dsh")


class ApprovalConfig(Config):
    policy: ApprovalPolicy = "ask"
    """`never` refuses without asking."""


class PolicyChanged(Record):
    """From here on, the session asks for approvals or refuses them without asking."""

    type = "approval/policy"
    policy: ApprovalPolicy


class Asked(Record):
    """A call needs approval. An `approval/decided` with the same `call_id` follows."""

    type = "approval/asked"
    call_id: str
    tool_name: str
    reason: str


class Decided(Record):
    """How a request for approval ended."""

    type = "approval/decided"
    call_id: str
    outcome: str
    note: str | None = None
    remembered: str | None = None
    """A digest of the action, if it is allowed for the rest of the session."""


def _apply_grant(grants: set[str], event: SessionEvent) -> set[str]:
    if isinstance(event.record, Decided) and event.record.remembered:
        grants.add(event.record.remembered)
    return grants


_OUTCOMES = get_args(Answer.__annotations__["outcome"])
_GRANTS = Projection[set[str]](set, _apply_grant, eager=True)
_POLICY = Projection[ApprovalPolicy | None](
    lambda: None,
    lambda last, event: event.record.policy if isinstance(event.record, PolicyChanged) else last,
    eager=True,
)


class Broker(Approval):
    def __init__(self, default: ApprovalPolicy) -> None:
        self._default = default

    @override
    async def request(self, request: ApprovalRequest) -> Answer:
        session, call_id, action = request.agent.session, request.call_id, _action(request)
        if not (request.between_turns or session.project(POSITION).in_turn):
            raise DshError("NO_OPEN_TURN", "Approval can be requested only during a turn.")
        session.append(Asked(call_id=call_id, tool_name=request.tool_name, reason=request.reason))
        answer = Answer("cancelled")
        try:
            answer = await self._decide(request, action)
        finally:
            remembered = action if answer.remember and answer.outcome == "allowed-once" else None
            session.append(
                Decided(
                    call_id=call_id, outcome=answer.outcome, note=answer.note, remembered=remembered
                )
            )
        await session.flush()
        return answer

    @override
    def policy(self, session: Session) -> ApprovalPolicy:
        if session.header.delegation_depth:
            return "never"
        return session.project(_POLICY) or self._default

    @override
    def set_policy(self, session: Session, policy: ApprovalPolicy) -> None:
        session.append(PolicyChanged(policy=policy))

    async def describe(self, agent: Agent) -> str | None:
        if self.policy(agent.session) == "never":
            return "Approvals are off: whatever needs one is refused, so do not ask."
        changed = agent.session.project(_POLICY) is not None
        return "Approvals are on: the user is asked when a call needs one." if changed else None

    async def _decide(self, request: ApprovalRequest, action: str) -> Answer:
        agent = request.agent
        try:
            if request.may_be_approved_in_advance and await agent.events.run(
                APPROVED_IN_ADVANCE, request, _no
            ):
                return Answer("allowed-once")
            if self.policy(agent.session) == "never":
                return Answer("rejected")
            if action in agent.session.project(_GRANTS):
                return Answer("allowed-once")
            await agent.session.flush()  # An answer may take days, and the process may not last.
            return _checked(await agent.events.run(APPROVAL_REQUEST, request, _nobody))
        except Exception as error:
            _log.error("The request for approval failed: %s", describe(error))
            return Answer("unavailable")


def _checked(answer: object) -> Answer:
    if not (isinstance(answer, Answer) and answer.outcome in _OUTCOMES):
        raise TypeError(f"an approver must return Answer({' | '.join(_OUTCOMES)}), not {answer!r}")
    return answer


async def _no(_: ApprovalRequest) -> bool:
    return False


async def _nobody(_: ApprovalRequest) -> Answer:
    return Answer("unavailable")


def _action(request: ApprovalRequest) -> str:
    """What makes two requests the same. The model's wording is left out, and a fork starts anew."""
    ground = None if request.portable else ground_of(request.agent)
    action = [request.agent.session.id, ground, request.tool_name, request.essential_arguments]
    if request.rule:  # A yes to a rule's question is not one to the same call's wider sandbox.
        action.append(request.rule)
    text = json.dumps(action, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


@provider(Approval)
async def approval_broker(
    config: ApprovalConfig, prompt: SystemPrompt | None
) -> AsyncIterator[Approval]:
    broker = Broker(config.policy)
    with prompt.context("approval", broker.describe) if prompt else nullcontext():
        yield broker
