"""From events to entries. Only a rewind looks back further than its own step."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self, cast

from typing_extensions import override

from dsh_compaction import CompactionEnded, CompactionStarted
from dsh_llm import Message
from dsh_session import (
    Appended,
    AssistantAttempt,
    AssistantMessage,
    FellBack,
    HistoryRewound,
    InboxSpliced,
    InboxTarget,
    InnerCalled,
    InnerReturned,
    LazySequence,
    Projection,
    Record,
    RetryScheduled,
    SessionEvent,
    StepStarted,
    SystemMessage,
    ToolCalled,
    ToolReturned,
    TurnEnded,
    TurnStarted,
    UserMessage,
)
from dsh_transcript._calls import Call, Result, traits_of
from dsh_transcript._entries import (
    Answer,
    Context,
    Dequeued,
    Entry,
    Notice,
    Other,
    Prompt,
    Rewind,
    StepStart,
    TurnEnd,
    TurnStart,
)


class _Undone(NamedTuple):
    """What the model no longer sees, from the event `since` until the next rewind."""

    since: int
    spans: tuple[range, ...] = ()
    """Of events, in order and apart."""
    turns: frozenset[int] = frozenset()


class _Entries(LazySequence[Entry]):
    """Made again from the log at each read, so that a transcript keeps no message in memory."""

    def __init__(self, log: Sequence[SessionEvent]) -> None:
        self._log = log
        self._seqs = array("i")
        self._calls = array("i")
        """For a result, the `seq` of its call. Otherwise -1."""
        self._kept: dict[int, Entry] = {}
        """The few that one event cannot give."""

    @override
    def __len__(self) -> int:
        return len(self._seqs)

    @override
    def item(self, index: int) -> Entry:
        if kept := self._kept.get(seq := self._seqs[index]):
            return kept
        call = self._calls[index]
        return cast("Entry", _entry(self._log[seq], None if call < 0 else _call(self._log[call])))

    def append(self, entry: Entry) -> None:
        self._calls.append(entry.call.seq if isinstance(entry, Result) and entry.call else -1)
        self._seqs.append(entry.seq)
        if isinstance(entry, Dequeued | Rewind):
            self._kept[entry.seq] = entry


class Transcript:
    def __init__(
        self, events: Iterable[SessionEvent] = (), log: Sequence[SessionEvent] | None = None
    ) -> None:
        """With the `log` that its events come from, it looks entries up there and holds none."""
        self._entries: list[Entry] | _Entries = [] if log is None else _Entries(log)
        self.entries: Sequence[Entry] = self._entries
        """It only grows: neither compaction nor undo removes or changes an entry."""
        self.latest: Entry | None = None
        self.running: list[Call] = []
        """The calls that have no result yet."""
        self._inbox: dict[InboxTarget, list[Message]] = {"next-turn": [], "next-step": []}
        self._turns: list[TurnStart] = []
        self._undone = [_Undone(0)]
        for event in events:
            self.add(event)

    @property
    def waiting(self) -> list[Message]:
        """What the person has sent and the agent has not read yet."""
        return [each for queue in self._inbox.values() for each in queue if _is_typed(each)]

    @property
    def undone_turns(self) -> frozenset[int]:
        return self._undone[-1].turns

    def is_undone(self, entry: Entry) -> bool:
        """As things stand: a redo brings it back."""
        # A rewind to the start of a turn leaves nothing of that turn.
        seq = entry.seq + isinstance(entry, TurnStart)
        spans = self._undone[-1].spans
        begun = bisect_right(spans, seq, key=lambda span: span.start)
        return begun > 0 and seq in spans[begun - 1]

    def add(self, event: SessionEvent) -> Self:
        if entry := _entry(event) if event.replaces else self._tracked(event):
            self._entries.append(entry)
            self.latest = entry
        return self

    def _tracked(self, event: SessionEvent) -> Entry | None:
        """Some entries depend on earlier ones, and later ones on them."""
        match record := event.record:
            case ToolCalled():
                self.running.append(_call(event))
                return self.running[-1]
            case ToolReturned(message=message):
                return _entry(event, self._finish(message.tool_call_id, _parent(record)))
            case InboxSpliced():
                typed = tuple(filter(_is_typed, record.apply(self._inbox)))
                return Dequeued(event.seq, typed, record.outcome is not None) if typed else None
            case TurnStarted(turn=turn):
                self._turns.append(TurnStart(event.seq, turn))
            case TurnEnded():
                self.running.clear()
            case HistoryRewound(to=to):
                return self._rewind(event.seq, to)
        return _entry(event)

    def _finish(self, call_id: str | None, parent: int | None) -> Call | None:
        """Results keep the order of their calls, also of two that share an id."""
        for index, call in enumerate(self.running):
            if (call.id, call.parent) == (call_id, parent):
                return self.running.pop(index)
        return None

    def _rewind(self, seq: int, to: int) -> Rewind:
        """What was undone at `to` is undone again, and so is all that came after it."""
        then = self._undone[bisect_right(self._undone, to, key=lambda each: each.since) - 1]
        later = self._turns[bisect_left(self._turns, to, key=lambda start: start.seq) :]
        before, now = self.undone_turns, then.turns.union(start.turn for start in later)
        self._undone.append(_Undone(seq, (*then.spans, range(to + 1, seq)), now))
        return Rewind(seq, to, tuple(sorted(now - before)), tuple(sorted(before - now)))


def _entry(event: SessionEvent, call: Call | None = None) -> Entry | None:
    """What an event gives by itself, or a result with its `call`."""
    seq, record = event.seq, event.record
    if event.replaces:
        return _summary(seq, record)
    match record:
        case ToolCalled():
            return _call(event)
        case ToolReturned(message=message, error=error, meta=meta):
            return Result(seq, call, message, error, meta or {})
        case TurnStarted(turn=turn):
            return TurnStart(seq, turn)
        case TurnEnded(turn=turn, reason=reason):
            return TurnEnd(seq, turn, reason)
    return _plain(seq, record)


def _call(event: SessionEvent) -> Call:
    record = cast("ToolCalled", event.record)
    traits = traits_of(record.name, record.traits)
    return Call(event.seq, record.call_id, record.name, record.arguments, traits, _parent(record))


def _parent(record: Record) -> int | None:
    return record.parent if isinstance(record, InnerCalled | InnerReturned) else None


def _is_typed(message: Message) -> bool:
    return message.source.kind == "user"


def _summary(seq: int, record: Record) -> Context | None:
    """Any other replacement only shortens a message that has its entry already."""
    if isinstance(record, UserMessage | AssistantMessage):
        return Context(seq, "summary", record.message)
    return None


def _plain(seq: int, record: Record) -> Entry | None:
    match record:
        case StepStarted():
            return StepStart(seq)
        case AssistantMessage(message=message, usage=usage):
            return Answer(seq, message, usage)
        case UserMessage(message=message):
            return Prompt(seq, message) if _is_typed(message) else Context(seq, "plugin", message)
        case SystemMessage(message=message):
            return Context(seq, "system", message)
    return _notice(seq, record) or (Other(seq, record) if record.ignorable else None)


def _notice(seq: int, record: Record) -> Notice | None:
    match record:
        case AssistantAttempt(failure=failure):
            return Notice(seq, "attempt", f"A model call failed: {failure.code}")
        case RetryScheduled(retry=number, failure=failure):
            return Notice(seq, "retry", f"Retry {number}, after: {failure.message}")
        case FellBack(failed=failed, model=model):
            return Notice(seq, "fallback", f"Using {model} for this turn, as {failed} failed.")
        case CompactionStarted():
            return Notice(seq, "compacting", "Summarising the history to make room.")
        case CompactionEnded(error=error, tokens=tokens):
            text = error.message if error else f"The history is now about {tokens:,} tokens."
            return Notice(seq, "compacted", text)
    return None


TRANSCRIPT = Projection(Transcript, Transcript.add, lambda log: Transcript(log=log), eager=True)


def entry_of(appended: Appended) -> Entry | None:
    """For a listener of `SESSION_EVENT`: the entry that this event has just added, if any."""
    latest = appended.session.project(TRANSCRIPT).latest
    return latest if latest and latest.seq == appended.event.seq else None
