"""Closing the turn that a crash left open, so that the history is valid again."""

from dsh_llm import Message, Text, ToolCall
from dsh_session import (
    POSITION,
    AssistantMessage,
    InboxSpliced,
    InboxTarget,
    Session,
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
        for call, code in _unanswered_calls(session):
            content = (Text(text=f"Error: {_EXPLANATIONS[code]}"),)
            session.append(ToolReturned.answering(call, turn, step, content, code))
        session.append(StepEnded(turn=turn, step=step))
    if in_turn:
        if lost := _claimed_input(session):
            session.append(InboxSpliced(target="next-step", start=0, inserted=tuple(lost)))
        session.append(TurnEnded(turn=turn, reason=TurnReason(kind="interrupted")))


def _claimed_input(session: Session) -> list[Message]:
    """What left the inbox but never reached the history, as when a crash hits a slow summary."""
    queues: dict[InboxTarget, list[Message]] = {}
    claimed: list[Message] = []
    for event in session.events:
        record = event.record
        if type(record) is InboxSpliced:
            removed = record.apply(queues)
            if record.outcome is None and not record.inserted:
                claimed += removed
            elif record.outcome is None:  # An earlier repair may have put them back.
                claimed = [message for message in claimed if message not in record.inserted]
        elif type(record) in (TurnEnded, UserMessage) and not event.replaces:
            claimed = []
    return claimed


def _unanswered_calls(session: Session) -> list[tuple[ToolCall, str]]:
    started: set[str] = set()
    answered: set[str | None] = set()
    for event in reversed(session.events):
        match event.record:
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
