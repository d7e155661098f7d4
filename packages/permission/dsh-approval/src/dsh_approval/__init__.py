"""The approval seam: one decision by a person about one action."""

import json
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from pydantic import JsonValue

from dsh_agent import Agent
from dsh_approval._ground import Ground, ground_of
from dsh_kernel import DshError, Service, Waterfall
from dsh_session import Session, StepStarted, ToolCalled, ToolTraits

__all__ = [
    "APPROVAL_REQUEST",
    "APPROVED_IN_ADVANCE",
    "KEPT_APPROVALS",
    "Answer",
    "Approval",
    "ApprovalPolicy",
    "ApprovalRequest",
    "Ground",
    "KeptQuery",
    "Offer",
    "ground_of",
    "require_approval",
]

_WORDING = ("description", "justification")
_ESCALATING = ("sandbox_permissions", "sandbox_grants")

ApprovalPolicy = Literal["ask", "never"]
"""`never` rejects without asking."""


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    agent: Agent
    tool_name: str
    call_id: str
    arguments: Mapping[str, JsonValue]
    reason: str
    preview: str | None = None
    """The command with where it runs, or a unified diff of the change."""
    can_keep: bool = False
    """Whether `Answer.keep` would be honoured. Offer that choice only then."""
    widens_sandbox: bool = False
    """Whether a yes gives more than the sandbox does. No `allow` rule answers such a request."""
    portable: bool = False
    """Whether the action means the same in every workspace and mode, as reaching a host does.

    With `can_keep`, `Answer.everywhere` would be honoured too.
    """
    between_turns: bool = False
    """Whether it may be asked while no turn runs, as when a job starts to listen on a port."""
    prefix: str | None = None
    """How the commands start that `Answer.as_prefix` would allow. Offer that choice only then."""
    rule: str | None = None
    """The rules that raised it. No `allow` rule answers it, nor a yes to another question."""
    only_once: bool = False
    """Whether no answer is remembered, so that only a plain yes is offered."""

    @property
    def may_be_approved_in_advance(self) -> bool:
        escalates = any(self.arguments.get(name) is not None for name in _ESCALATING)
        return not (self.widens_sandbox or escalates or self.rule or self.only_once)

    @property
    def offers(self) -> "list[Offer]":
        """The ways to say yes that would be honoured, from the narrowest."""
        what = "this host" if self.tool_name == "network" else "the same again"
        yes = partial(Answer, "allowed-once")
        offers = [Offer("once", "once", yes())]
        if self.only_once:
            return offers
        offers.append(Offer("session", f"{what} for this session", yes(remember=True)))
        if self.can_keep:
            offers.append(Offer("keep", "always in this project", yes(keep=True)))
        if self.can_keep and self.prefix:
            extent = f"every `{self.prefix} ...` in this project"
            offers.append(Offer("prefix", extent, yes(keep=True, as_prefix=True)))
        if self.can_keep and self.portable:
            answer = yes(keep=True, everywhere=True)
            offers.append(Offer("everywhere", "always, in every project", answer))
        return offers

    @property
    def traits(self) -> ToolTraits:
        """What the tool declares itself to be, from the log of this step."""
        for event in reversed(self.agent.session.events):
            match event.record:
                case ToolCalled(call_id=self.call_id, name=self.tool_name, traits=traits) if traits:
                    return traits
                case StepStarted():
                    break
        return ToolTraits()

    @property
    def is_diff(self) -> bool:
        """Whether to draw `preview` as a diff. A command may be written to look like one."""
        return (self.preview or "").startswith("--- ") and self.traits.kind == "edit"

    @property
    def details(self) -> str:
        """All that a person must see before allowing it."""
        return self.preview or json.dumps(dict(self.arguments), indent=2, ensure_ascii=False)

    @property
    def essential_arguments(self) -> dict[str, JsonValue]:
        """What makes two calls of a tool the same action. The model's wording is left out."""
        wording = _WORDING if self.arguments.keys() & _ESCALATING else ()
        return {name: value for name, value in self.arguments.items() if name not in wording}


@dataclass(frozen=True, slots=True)
class Answer:
    outcome: Literal["allowed-once", "rejected", "cancelled", "unavailable"]
    """Only the first permits."""
    remember: bool = False
    """Allow the same action again in this session without asking."""
    note: str | None = None
    """The person's reason, for the model."""
    keep: bool = False
    """Allow the same action in this workspace until it is revoked, in later sessions too."""
    everywhere: bool = False
    """With `keep`, for a `portable` request: in every workspace."""
    as_prefix: bool = False
    """With `keep`: every command that starts with the request's `prefix`, with the same grant."""


class Offer(NamedTuple):
    name: Literal["once", "session", "keep", "prefix", "everywhere"]
    extent: str
    """How far it reaches, in words that can follow "Allow"."""
    answer: Answer


class KeptQuery(NamedTuple):
    agent: Agent
    tool_name: str


KEPT_APPROVALS = Waterfall[KeptQuery, list[Mapping[str, JsonValue]]]("approval/kept")
"""Gathers the arguments of each kept approval of one tool that holds for this agent now."""


APPROVED_IN_ADVANCE = Waterfall[ApprovalRequest, bool]("approval/advance")
"""Answer `True` to allow an action without asking, also in a subagent or with approvals off.

It never runs for a request that widens the sandbox, or that an `ask` rule raised.
"""


APPROVAL_REQUEST = Waterfall[ApprovalRequest, Answer]("approval/request")
"""Runs when an action needs a person's approval. A listener answers, or passes it on."""


class Approval(Service):
    @abstractmethod
    async def request(self, request: ApprovalRequest) -> Answer:
        """Ask, and log both question and answer. It needs an open turn, or `between_turns`.

        The question is durable before anyone is asked. If it cannot be stored, or there is no
        listener, or one fails, the outcome is `unavailable`. Cancelling the call withdraws it.
        """

    @abstractmethod
    def policy(self, session: Session) -> ApprovalPolicy: ...

    @abstractmethod
    def set_policy(self, session: Session, policy: ApprovalPolicy) -> None: ...


async def require_approval(approval: Approval | None, request: ApprovalRequest) -> None:
    """Return if the action is allowed. Otherwise raise, in words meant for the model."""
    if approval is None:
        message = "this needs approval, and the profile has no approval service. It did not run."
        raise DshError("APPROVAL_MISSING", message)
    answer = await approval.request(request)
    if answer.outcome == "allowed-once":
        return
    message = {
        "rejected": "approval was refused. It did not run; do not try to work around this.",
        "cancelled": "the request for approval was cancelled. It did not run.",
        "unavailable": "this needs approval, and nobody is there to give it. It did not run.",
    }[answer.outcome]
    note = f" The user said: {answer.note}" if answer.note else ""
    raise DshError(f"APPROVAL_{answer.outcome.upper()}", message + note)
