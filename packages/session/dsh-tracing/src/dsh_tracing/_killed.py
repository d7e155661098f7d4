"""What was open when a process died, from a log that a resume has just repaired."""

from collections.abc import Sequence
from typing import NamedTuple

from dsh_llm import CallConfig
from dsh_session import (
    CRASH_CODES,
    InboxSpliced,
    RequestHeaderChanged,
    SessionEvent,
    StepEnded,
    ToolCalled,
    ToolReturned,
    TurnEnded,
    TurnStarted,
)

UNKNOWN_OUTCOME = "TOOL_OUTCOME_UNKNOWN"


class KilledTurn(NamedTuple):
    start: SessionEvent
    calls: list[tuple[SessionEvent, ToolCalled]]
    until: int
    """The time of its last sign of life."""
    model: CallConfig | None


def killed_turn(events: Sequence[SessionEvent]) -> KilledTurn:
    start = next(each for each in reversed(events) if isinstance(each.record, TurnStarted))
    calls: dict[str | None, tuple[SessionEvent, ToolCalled]] = {}
    until = start.time
    for event in events[start.seq :]:
        match record := event.record:
            case StepEnded() | TurnEnded() | InboxSpliced():  # The repair may have added these.
                continue
            case ToolReturned(error=error) if error and error.code in CRASH_CODES:
                continue
            case ToolReturned(message=message):
                calls.pop(message.tool_call_id, None)
            case ToolCalled():
                calls[record.call_id] = event, record
        until = event.time
    records = (event.record for event in reversed(events))
    models = (each.header.config for each in records if isinstance(each, RequestHeaderChanged))
    return KilledTurn(start, [*calls.values()], until, next(models, None))
