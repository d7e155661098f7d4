"""Closing the turn that a crash left open, so that the history is valid again."""

from typing import NamedTuple

from dsh_llm import Message, Text, ToolCall
from dsh_session import (
    POSITION,
    AssistantMessage,
    InboxSpliced,
    InboxTarget,
    InnerCalled,
    InnerReturned,
    Projection,
    Session,
    SessionEvent,
    StepEnded,
    StepStarted,
    ToolCalled,
    ToolReturned,
    TurnEnded,
    TurnReason,
    UserMessage,
)

_EXPLANATIONS = {
    "TOOL_NOT_STARTED": "the session was interrupted before this call started. It did not run.",
    "TOOL_OUTCOME_UNKNOWN": (
        "the session was interrupted during this call, and its outcome is unknown. "
        "It may have had effects: check before you repeat it."
    ),
}


def close_open_turn(session: Session) -> None:
    turn, step, in_turn, in_step = session.project(POSITION)
    if in_step:
        for inner in _unanswered_inner_calls(session):
            call = ToolCall(id=inner.call_id, name=inner.name, arguments=inner.arguments)
            result = _failure(call, turn, step, "TOOL_OUTCOME_UNKNOWN")
            session.append(InnerReturned(parent=inner.parent, **dict(result)))
        for call, code in _unanswered_calls(session):
            session.append(_failure(call, turn, step, code))
        session.append(StepEnded(turn=turn, step=step))
    if in_turn:
        if lost := session.project(_CLAIMED).claimed:
            session.append(InboxSpliced(target="next-step", start=0, inserted=tuple(lost)))
        session.append(TurnEnded(turn=turn, reason=TurnReason(kind="interrupted")))


def _failure(call: ToolCall, turn: int, step: int, code: str) -> ToolReturned:
    content = (Text(text=f"Error: {_EXPLANATIONS[code]}"),)
    return ToolReturned.answering(call, turn, step, content, code)


class _Input(NamedTuple):
    queues: dict[InboxTarget, list[Message]]
    claimed: list[Message]
    """What left the inbox but never reached the history, as when a crash hits a slow summary."""


def _follow_input(state: _Input, event: SessionEvent) -> _Input:
    record, claimed = event.record, state.claimed
    if type(record) is InboxSpliced:
        removed = record.apply(state.queues)
        if record.outcome is None and not record.inserted:
            claimed += removed
        elif record.outcome is None:  # An earlier repair may have put them back.
            claimed[:] = [message for message in claimed if message not in record.inserted]
    elif type(record) in (TurnEnded, UserMessage) and not event.replaces:
        claimed.clear()
    return state


_CLAIMED = Projection(lambda: _Input({}, []), _follow_input, eager=True)


def _unanswered_inner_calls(session: Session) -> list[InnerCalled]:
    """The latest first, as it may be part of an earlier one."""
    unanswered: list[InnerCalled] = []
    answered: set[tuple[int, str | None]] = set()
    for event in reversed(session.events):
        match record := event.record:
            case InnerReturned():
                answered.add((record.parent, record.message.tool_call_id))
            case InnerCalled() if (record.parent, record.call_id) not in answered:
                unanswered.append(record)
            case StepStarted():
                break
    return unanswered


def _unanswered_calls(session: Session) -> list[tuple[ToolCall, str]]:
    started: set[str] = set()
    answered: set[str | None] = set()
    for event in reversed(session.events):
        match event.record:
            case InnerCalled() | InnerReturned():
                pass
            case ToolReturned(message=message):
                answered.add(message.tool_call_id)
            case ToolCalled(call_id=call_id):
                started.add(call_id)
            case AssistantMessage(message=message):
                return [
                    (call, "TOOL_OUTCOME_UNKNOWN" if call.id in started else "TOOL_NOT_STARTED")
                    for call in message.tool_calls
                    if call.id not in answered
                ]
            case StepStarted():
                break
    return []
