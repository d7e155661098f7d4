"""Which turns stand and which were undone, from the log."""

from dataclasses import dataclass, field
from typing import NamedTuple

from dsh_checkpoint import CheckpointSaved
from dsh_session import (
    HistoryRewound,
    Projection,
    SessionEvent,
    TurnStarted,
    UserMessage,
    WorkspaceMoved,
)
from dsh_undo._records import UndoEnded, UndoStarted


class Turn(NamedTuple):
    number: int
    seq: int
    saved: CheckpointSaved | None = None
    """`None` if no call could have changed a file."""
    prompt: str = ""
    """How the person's first message in it begins."""
    precedes_move: bool = False


class Undone(NamedTuple):
    turns: tuple[Turn, ...]
    seq: int
    record: UndoStarted
    git_checkpoint: str | None = None
    """Git just before it was restored, if it was."""


@dataclass
class Timeline:
    standing: list[Turn] = field(default_factory=list)
    undone: list[Undone] = field(default_factory=list)
    unfinished: Undone | None = None
    """An undo or a redo that may have restored only some files."""
    abandoned: Undone | None = None
    """The one that was unfinished when the last turn began."""
    files_rewound_to: int | None = None
    """The earliest turn whose files, but not whose words, were gone when the last turn began."""


def _apply(timeline: Timeline, event: SessionEvent) -> Timeline:
    standing = timeline.standing
    match event.record:
        case TurnStarted(turn=number):
            seen = {turn.number for turn in standing} if timeline.undone else set()
            silent = (e.turns[0].number for e in timeline.undone if e.record.only == "files")
            earliest = min(seen.intersection(silent), default=None)
            standing.append(Turn(number, event.seq))
            return Timeline(standing, abandoned=timeline.unfinished, files_rewound_to=earliest)
        case CheckpointSaved() as saved if standing and not standing[-1].saved:
            standing[-1] = standing[-1]._replace(saved=saved)
        case UserMessage(message=message) if standing and not standing[-1].prompt:
            if message.source.kind == "user":
                standing[-1] = standing[-1]._replace(prompt=message.text[:1000])
        case WorkspaceMoved():
            standing[:] = [turn._replace(precedes_move=True) for turn in standing]
        case UndoStarted() as record if not timeline.unfinished:
            _begin(timeline, event.seq, record)
        case UndoEnded(reverted=reverted):
            begun, timeline.unfinished = timeline.unfinished, None
            if begun and not reverted:
                _finish(timeline, begun)
        case HistoryRewound(to=to):
            _rewind(timeline, to)
    return timeline


def _begin(timeline: Timeline, seq: int, record: UndoStarted) -> None:
    if record.redo or record.only == "git":
        turns = timeline.undone[-1].turns if timeline.undone else ()
    elif record.to is None:
        turns = tuple(timeline.standing[-1:])
    else:
        turns = tuple(turn for turn in timeline.standing if turn.seq >= record.to)
    if turns:
        git_checkpoint = record.checkpoint if record.git == "restored" else None
        timeline.unfinished = Undone(turns, seq, record, git_checkpoint)


def _finish(timeline: Timeline, begun: Undone) -> None:
    if begun.record.redo:
        timeline.undone.pop()
    elif begun.record.only == "git":
        last = timeline.undone[-1]
        timeline.undone[-1] = last._replace(
            record=last.record.model_copy(update={"git": begun.record.git or last.record.git}),
            git_checkpoint=last.git_checkpoint or begun.git_checkpoint,
        )
    else:
        timeline.undone.append(begun)


def _rewind(timeline: Timeline, to: int) -> None:
    begun, timeline.unfinished = timeline.unfinished, None
    if timeline.undone and timeline.undone[-1].seq == to:
        timeline.standing += timeline.undone.pop().turns
        return
    timeline.standing[:] = [turn for turn in timeline.standing if turn.seq < to]
    if begun and begun.turns[0].seq == to:
        timeline.undone.append(begun)


TIMELINE = Projection(Timeline, _apply, eager=True)
