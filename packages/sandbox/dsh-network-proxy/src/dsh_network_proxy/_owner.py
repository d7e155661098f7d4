"""Whom a session's network asks and tells, and what they have said before."""

from collections.abc import Mapping, Sequence

import anyio
from pydantic import JsonValue

from dsh_agent import Agent, AgentRegistry
from dsh_approval import KEPT_APPROVALS, Answer, Approval, ApprovalRequest, KeptQuery
from dsh_kernel import Events
from dsh_launch import NOTICE, Launch
from dsh_network import HostDecided, HostRule, PortDecided, Reason, is_public
from dsh_session import Projection, SessionEvent, StepStarted, ToolCalled, ToolReturned

Decided = HostDecided | PortDecided
_MAX_NOTES = 10


def _remember(records: list[Decided], event: SessionEvent) -> list[Decided]:
    if isinstance(event.record, Decided) and event.record.remembered_by:
        records.append(event.record)
    return records


_REMEMBERED = Projection[list[Decided]](list, _remember, eager=True)


class Owner:
    """With no agent, as for a program's own use of the shell, there is only the profile."""

    def __init__(self, agent: Agent | None, agents: AgentRegistry | None, events: Events) -> None:
        self._agent = self._root = agent
        while agents and self._root and self._root.session.header.delegation_depth:
            self._root = agents.get(self._root.session.header.parent_session or "")
        self._events = agent.events if agent else events
        self._notes: dict[str, None] = {}
        self._told: set[str] = set()
        self.asking = anyio.Lock(fast_acquire=True)
        """One question at a time, as its answer may settle the next."""

    @property
    def is_subagent(self) -> bool:
        return self._agent is not self._root

    def remembered(self) -> list[Decided]:
        records = self._root.session.project(_REMEMBERED) if self._root else ()
        return [each for each in records if self._root and each.remembered_by == self._root.id]

    async def kept(self, tool_name: str) -> Sequence[Mapping[str, JsonValue]]:
        async def none(_: KeptQuery) -> list[Mapping[str, JsonValue]]:
            return []

        if not (self._root and _approval_of(self._root)):
            return []
        return await self._root.events.run(KEPT_APPROVALS, KeptQuery(self._root, tool_name), none)

    async def ask(
        self, tool_name: str, arguments: Mapping[str, JsonValue], reason: str, preview: str
    ) -> Answer:
        if not (self._agent and (approval := _approval_of(self._agent))):
            return Answer("unavailable")
        launch = self._agent.scope.find(Launch)
        if launch and launch.isolated and not _is_for_the_internet(arguments):
            self.tell_model("only the profile can open this machine's ports and private addresses")
            return Answer("rejected")
        request = ApprovalRequest(
            self._agent,
            tool_name,
            _running_call(self._agent) or f"{tool_name}-{len(self._agent.session.events)}",
            arguments,
            reason,
            preview,
            widens_sandbox=True,
            portable=tool_name == "network",
            between_turns=True,
        )
        return await approval.request(request)

    def outcome(self, answer: Answer) -> tuple[bool, Reason, str | None]:
        """A record's `allowed`, `reason` and `remembered_by`."""
        if answer.outcome == "allowed-once":
            return True, "user", self._agent.id if self._agent and answer.remember else None
        reasons: dict[str, Reason] = {"unavailable": "unasked", "cancelled": "unanswered"}
        return False, reasons.get(answer.outcome, "user"), None

    def log(self, record: Decided) -> None:
        if self._agent:
            self._agent.session.append(record)

    def tell_user(self, text: str) -> None:
        """Each thing is said once."""
        if text not in self._told:
            self._told.add(text)
            self._events.emit(NOTICE, text)

    def tell_model(self, text: str) -> None:
        if self._agent is None:
            self.tell_user(text)
        elif len(self._notes) < _MAX_NOTES:
            self._notes[text] = None

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, {}
        return list(notes)


def _approval_of(agent: Agent) -> Approval | None:
    approval = agent.scope.find(Approval)
    return approval if approval and approval.policy(agent.session) == "ask" else None


def _is_for_the_internet(arguments: Mapping[str, JsonValue]) -> bool:
    """A service's user may approve no more. A name is asked about again if it leads inside."""
    if "host" not in arguments or "address" in arguments:
        return False
    networks = HostRule.parse(str(arguments["host"])).networks
    return all(each.num_addresses == 1 and is_public(str(each[0])) for each in networks)


def _running_call(agent: Agent) -> str | None:
    for event in reversed(agent.session.events):
        match event.record:
            case ToolCalled(call_id=call_id):
                return call_id
            case ToolReturned() | StepStarted():
                break
    return None
