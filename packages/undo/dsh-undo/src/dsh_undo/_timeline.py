"""Which turns stand and which were undone, from the log."""

from dataclasses import dataclass, field
from typing import NamedTuple

from dsh_checkpoint import CheckpointSaved
from dsh_session import HistoryRewound, Projection, SessionEvent, TurnStarted, UserMessage
from dsh_undo._recorder import UndoStarted


class Turn(NamedTuple):
    number: int
    seq: int
    saved: CheckpointSaved | None = None
    """`None` if no call could have changed a file."""
    prompt: str = ""
    """How the person's first message in it begins."""


class Undone(NamedTuple):
    turn: Turn
    seq: int
    checkpoint: str | None


@dataclass
class Timeline:
    standing: list[Turn] = field(default_factory=list)
    undone: list[Undone] = field(default_factory=list)
    unfinished: Undone | None = None
    """An undo of the last standing turn that may have restored only some files."""


def _apply(timeline: Timeline, event: SessionEvent) -> Timeline:
    standing = timeline.standing
    match event.record:
        case TurnStarted(turn=number):
            standing.append(Turn(number, event.seq))
            return Timeline(standing)
        case CheckpointSaved() as saved if standing and not standing[-1].saved:
            standing[-1] = standing[-1]._replace(saved=saved)
        case UserMessage(message=message) if standing and not standing[-1].prompt:
            if message.source.kind == "user":
                standing[-1] = standing[-1]._replace(prompt=message.text[:1000])
        case UndoStarted(checkpoint=checkpoint) if standing and not timeline.unfinished:
            timeline.unfinished = Undone(standing[-1], event.seq, checkpoint)
        case HistoryRewound(to=to):
            _rewind(timeline, to)
    return timeline


def _rewind(timeline: Timeline, to: int) -> None:
    begun, timeline.unfinished = timeline.unfinished, None
    if timeline.undone and timeline.undone[-1].seq == to:
        timeline.standing.append(timeline.undone.pop().turn)
        return
    timeline.standing[:] = [turn for turn in timeline.standing if turn.seq < to]
    if begun and begun.turn.seq == to:
        timeline.undone.append(begun)


TIMELINE = Projection(Timeline, _apply)
