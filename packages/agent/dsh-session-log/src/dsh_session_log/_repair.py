"""Closing the turn that a crash left open, so that the history is valid again."""

from dsh_llm import Text, ToolCall
from dsh_session import (
    POSITION,
    AssistantMessage,
    Session,
    StepEnded,
    StepStarted,
    ToolCalled,
    ToolReturned,
    TurnEnded,
    TurnReason,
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
        session.append(TurnEnded(turn=turn, reason=TurnReason(kind="interrupted")))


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
