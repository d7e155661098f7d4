"""Which spans are open, and what each new one belongs under.

Turns and tool calls follow the session's log, which has an end for each, however it came about.
"""

from contextvars import ContextVar
from dataclasses import dataclass, field
from time import time_ns

from opentelemetry.trace import Span, SpanKind

from dsh_agent import Agent
from dsh_kernel import Next
from dsh_llm import Reply, Streaming
from dsh_session import (
    SPENDING,
    Appended,
    Session,
    SessionEvent,
    ToolCalled,
    ToolReturned,
    TurnEnded,
    TurnReason,
    TurnStarted,
)
from dsh_subagent import ChildEnded, ChildStarted
from dsh_tools import Invocation, ToolResult
from dsh_tracing._content import Content
from dsh_tracing._killed import UNKNOWN_OUTCOME, killed_turn
from dsh_tracing._model_call import of_model, of_usage, traced_call
from dsh_tracing._spans import Spans, add, fail


@dataclass
class _Call:
    session_id: str
    span: Span
    ended: int | None = None
    """When the tool returned. Its result is logged later if an earlier call still runs."""


@dataclass
class _Turn:
    span: Span
    calls: dict[str | None, _Call] = field(default_factory=dict)


_RUNNING = ContextVar[_Call | None]("dsh running call", default=None)
"""The tool call that this task works for. A subagent's tasks inherit one of another session."""


class Recorder:
    def __init__(self, spans: Spans, content: Content) -> None:
        self._spans, self._content = spans, content
        self._agents: dict[str, Agent] = {}
        self._turns: dict[str, _Turn] = {}
        self._delegations: dict[str, tuple[str, Span | None]] = {}
        """For each subagent in this process, its kind and the span that started it."""
        self._programs: dict[str, Span] = {}

    def logged(self, appended: Appended) -> None:
        session, event = appended
        turn, record = self._turns.get(session.id), event.record
        if isinstance(record, TurnStarted):
            self._start_turn(session, event)
        elif turn is None:
            if isinstance(record, TurnEnded) and record.reason.kind == "interrupted":
                self._end_killed_turn(session)
        elif isinstance(record, ToolCalled):
            self._start_call(session, event, record, self._current(session.id))
        elif isinstance(record, ToolReturned):
            self._end_call(turn, record)
        elif isinstance(record, TurnEnded):
            self._end_turn(session, record.reason)
        elif event.type in ("approval/asked", "approval/decided"):
            facts = dict(record)
            if call := turn.calls.get(facts.get("call_id")):
                outcome = {"dsh.outcome": facts["outcome"]} if "outcome" in facts else {}
                call.span.add_event(f"dsh.{event.type.replace('/', '.')}", outcome)

    async def agent_created(self, agent: Agent, rest: Next[Agent, None]) -> None:
        self._agents[agent.id] = agent
        await rest(agent)

    def agent_disposed(self, agent: Agent) -> None:
        self._agents.pop(agent.id, None)

    async def around_model(self, call: Streaming, rest: Next[Streaming, Reply]) -> Reply:
        parent = self._current(call.request.session_id or "")
        return await traced_call(self._spans, self._content, parent, call, rest)

    async def around_tool(self, call: Invocation, rest: Next[Invocation, ToolResult]) -> ToolResult:
        turn = self._turns.get(call.agent.id)
        if not (running := turn and turn.calls.get(call.call_id)):
            return await rest(call)
        token = _RUNNING.set(running)
        try:
            return await rest(call)
        finally:
            running.ended = time_ns()
            _RUNNING.reset(token)

    def child_started(self, started: ChildStarted) -> None:
        child, parent = started.child, self._current(started.parent.id)
        if child.in_process:
            self._delegations[child.id] = child.provider, parent
            return
        attributes = {
            "gen_ai.provider.name": child.provider,
            "gen_ai.agent.name": child.provider,
            "gen_ai.conversation.id": child.id,
        }
        self._programs[child.id] = self._spans.start(
            "invoke_agent", child.provider, parent, attributes, kind=SpanKind.CLIENT
        )

    def child_ended(self, ended: ChildEnded) -> None:
        self._delegations.pop(ended.child.id, None)
        if span := self._programs.pop(ended.child.id, None):
            result = ended.result
            add(span, {"dsh.outcome": result.stop_reason, **of_usage(result.usage)})
            if result.stop_reason == "error":
                fail(span, "SUBAGENT_FAILED", self._content.text(result.diagnostic))
            span.end()

    def _current(self, session_id: str) -> Span | None:
        call = _RUNNING.get()
        if call and call.session_id == session_id and call.ended is None:
            return call.span
        return turn.span if (turn := self._turns.get(session_id)) else None

    def _start_turn(self, session: Session, event: SessionEvent, time: int | None = None) -> _Turn:
        name, parent = self._delegations.get(session.id, ("dsh", None))
        agent = self._agents.get(session.id)
        attributes = {
            **of_model(agent.options.model if agent else None),
            "gen_ai.agent.name": name,
            "gen_ai.conversation.id": session.id,
            "dsh.turn": dict(event.record)["turn"],
        }
        span = self._spans.start(
            "invoke_agent", name, parent, attributes, identity=_identity(session, event), time=time
        )
        self._turns[session.id] = _Turn(span)
        return self._turns[session.id]

    def _end_turn(self, session: Session, reason: TurnReason, time: int | None = None) -> None:
        span, spent = self._turns.pop(session.id).span, session.project(SPENDING).turn
        usage = of_usage(spent.usage if spent.usage.total_tokens else None)
        add(span, {**usage, "dsh.cost": spent.cost, "dsh.outcome": reason.kind})
        if reason.error:
            fail(span, reason.error.code, self._content.text(reason.error.message))
        elif reason.kind == "interrupted":
            fail(span, "INTERRUPTED")
        span.end(time)

    def _start_call(
        self,
        session: Session,
        event: SessionEvent,
        record: ToolCalled,
        parent: Span | None,
        time: int | None = None,
    ) -> Span:
        name = record.name if record.traits else "unknown"  # Then it is only the model's word.
        attributes = {
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": record.call_id,
            "gen_ai.tool.call.arguments": self._content.text(record.arguments),
            "gen_ai.conversation.id": session.id,
        }
        span = self._spans.start(
            "execute_tool", name, parent, attributes, identity=_identity(session, event), time=time
        )
        self._turns[session.id].calls[record.call_id] = _Call(session.id, span)
        return span

    def _end_call(self, turn: _Turn, record: ToolReturned) -> None:
        if (call := turn.calls.pop(record.message.tool_call_id, None)) is None:
            return
        text, code = self._content.text(record.message.text), (record.meta or {}).get("exitCode")
        add(call.span, {"process.exit.code": code if isinstance(code, int) else None})
        if record.error:
            fail(call.span, record.error.code, text)
        else:
            add(call.span, {"gen_ai.tool.call.result": text})
        call.span.end(call.ended)

    def _end_killed_turn(self, session: Session) -> None:
        """What it had finished was exported, and has lacked these parents since."""
        if session.header.delegation_depth:  # Its place in the parent's trace is not known.
            return
        start, calls, until, model = killed_turn(session.events)
        turn = self._start_turn(session, start, start.time * 10**6)
        add(turn.span, of_model(model))
        spans: dict[object, Span] = {}
        for event, record in calls:
            # A call that a tool made names the event of the outer one.
            parent = spans.get(dict(record).get("parent"), turn.span)
            spans[event.seq] = self._start_call(session, event, record, parent, event.time * 10**6)
        for span in spans.values():
            fail(span, UNKNOWN_OUTCOME)
            span.end(until * 10**6)
        self._end_turn(session, TurnReason(kind="interrupted"), until * 10**6)


def _identity(session: Session, event: SessionEvent) -> str:
    return f"{session.id} {event.seq} {event.time}"
