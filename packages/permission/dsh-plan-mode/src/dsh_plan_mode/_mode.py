"""Whether a session is planning, and what it may do meanwhile."""

from typing_extensions import override

from dsh_agent import Agent, AgentRegistry
from dsh_plan import PlanMode, PlanModeChanged
from dsh_sandbox import SandboxMode, SandboxPolicy
from dsh_session import Projection, Session
from dsh_shell import Shell
from dsh_tools import Invocation

LAST_CHANGE = Projection[PlanModeChanged | None](
    lambda: None,
    lambda last, event: event.record if isinstance(event.record, PlanModeChanged) else last,
    eager=True,
)

# These only stop work or pass words, though their tools cannot promise to change nothing.
_HARMLESS = ("job_kill", "terminal_close", "interrupt_agent", "send_message", "structured_output")


class EnforcedPlanMode(PlanMode):
    def __init__(self, policies: SandboxPolicy | None) -> None:
        self._policies = policies

    @override
    def is_on(self, session: Session) -> bool:
        return (last := session.project(LAST_CHANGE)) is not None and last.on

    @override
    def set(self, session: Session, *, on: bool) -> None:
        afterwards, policies = self.afterwards(session), self._policies
        if on == self.is_on(session):
            return
        before = policies.mode(session) if policies and on else None
        session.append(PlanModeChanged(on=on, afterwards=before))
        mode = "read-only" if on else afterwards
        if policies and mode and mode != policies.mode(session):
            policies.set_mode(session, mode)

    @override
    def afterwards(self, session: Session) -> SandboxMode | None:
        return last.afterwards if (last := session.project(LAST_CHANGE)) else None

    @override
    def binding(self, agent: Agent) -> Session | None:
        header, agents = agent.session.header, agent.scope.find(AgentRegistry)
        if not header.delegation_depth:
            return agent.session if self.is_on(agent.session) else None
        parent = agents.get(header.parent_session or "") if agents else None
        return self.binding(parent) if parent else None

    def guard(self, call: Invocation) -> str | None:
        if self.binding(call.agent) is None or (why := self._objection(call)) is None:
            return None
        is_child = call.agent.session.header.delegation_depth
        remedy = (
            "Report what you found" if is_child else "Put your plan forward with exit_plan_mode"
        )
        return f"the session is in plan mode, and {why}. {remedy}."

    def _objection(self, call: Invocation) -> str | None:
        traits = call.traits
        if traits.external:
            return "nothing would hold another program to that"
        if traits.read_only or traits.kind == "delegate" or call.name in _HARMLESS:
            return None
        # A terminal keeps the sandbox that it was opened in.
        if not (traits.interpreter or call.name in ("bash", "pwsh")):
            return f"{call.name} could change something"
        shell, policies = call.agent.scope.find(Shell), self._policies
        if not (shell and shell.sandbox_mode and policies):
            return "no sandbox would keep a command read-only. Read and search instead"
        grants = call.arguments.get("sandbox_grants")
        writes = isinstance(grants, list) and any(str(each).startswith("write:") for each in grants)
        if writes or call.arguments.get("sandbox_permissions"):
            return "a command gets no wider sandbox"
        return None if policies.mode(call.agent.session) == "read-only" else "it is not read-only"
