"""Events leave memory, and nobody who reads the session can tell."""

import copy
import errno
import gc
import random
import subprocess
import sys
import tempfile
import weakref
from functools import reduce
from types import SimpleNamespace

import pytest

import dsh_session_persistence_sqlite
from dsh_kernel import DshError, Events
from dsh_llm import Message, Source, Text, ToolCall
from dsh_session import (
    HISTORY,
    POSITION,
    AssistantMessage,
    EventLog,
    HistoryRewound,
    InboxSpliced,
    Projection,
    Record,
    SessionEvent,
    SessionHeader,
    SystemMessage,
    ToolCalled,
    ToolReturned,
    TurnEnded,
    TurnReason,
    TurnStarted,
    UnknownRecord,
    UserMessage,
    _lazy,
    _pages,
)
from dsh_session_log import LoggedSessions
from dsh_session_persistence_jsonl import JsonlPersistence
from dsh_session_persistence_sqlite import SqlitePersistence
from dsh_transcript import TRANSCRIPT, Transcript

FORKS_AND_EXITS = """
import atexit
atexit.register(lambda: print("at exit", log == events))

import os
from dsh_llm import Message
from dsh_session import EventLog, SessionEvent, UserMessage, _pages

def grow(text):
    for _ in range(100):
        events.append(SessionEvent(len(log), 0, UserMessage(message=Message.from_user(text))))
        log.add(events[-1], events[-1].to_json())

_pages.PAGE_BYTES, _pages._BYTES_IN_MEMORY = 1500, 0
log, events, (wait, go) = EventLog(), [], os.pipe()
grow("both")
if not os.fork():
    os.read(wait, 1)
    grow("child")
    print("child", log == events, flush=True)
    os._exit(0)
grow("parent")
os.write(go, b".")
os.wait()
"""


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(_pages, "PAGE_BYTES", 1500)
    monkeypatch.setattr(_pages, "_BYTES_IN_MEMORY", 3000)
    monkeypatch.setattr(_lazy, "_LONGEST_COPY", 10)
    monkeypatch.setattr(dsh_session_persistence_sqlite, "_BATCH_BYTES", 5000)


@pytest.fixture(params=[JsonlPersistence, SqlitePersistence])
def store(request, tmp_path):
    return request.param(tmp_path / "store")


def said(text):
    return UserMessage(message=Message.from_user(text))


def numbered(count):
    return [SessionEvent(seq, 0, said(f"é{seq}")) for seq in range(count)]


def take_turns(session, seed, turns=40):
    """Gives every event, and the system prompt and history that a plain list says should stand."""
    chance, events, states = random.Random(seed), [], [("", [])]

    def log(record, replaces=None, state=None):
        events.append(session.append(record, replaces=replaces))
        states.append(state or states[-1])

    def add(record):
        system, history = states[-1]
        log(record, state=(system, [*history, (len(events), record.message)]))

    for turn in range(1, turns + 1):
        log(InboxSpliced(target="next-turn", start=0, inserted=(Message.from_user("Go"),)))
        log(TurnStarted(turn=turn))
        log(InboxSpliced(target="next-turn", start=0, removed_count=1))
        add(said(f"Task {turn}"))
        call = ToolCall(id="same", name="bash", arguments=f'{{"command": "{turn}"}}')
        message = Message(role="assistant", content=(call,), source=Source(kind="model"))
        add(AssistantMessage(turn=turn, step=1, message=message))
        log(ToolCalled(turn=turn, step=1, call_id="same", name="bash", arguments=call.arguments))
        add(ToolReturned.answering(call, turn, 1, (Text(text=chance.randbytes(99).hex()),)))
        log(TurnEnded(turn=turn, reason=TurnReason(kind="completed")))
        system, history = states[-1]
        match chance.choice(["prompt", "summary", "rewind", "nothing"]):
            case "prompt":
                prompt = Message.from_user(f"Prompt {turn}")
                log(SystemMessage(turn=turn, step=1, message=prompt), state=(prompt.text, history))
            case "summary":
                first, last = sorted(chance.choices(range(len(history)), k=2))
                summary = said(f"Summary {turn}")
                after = [*history[:first], (len(events), summary.message), *history[last + 1 :]]
                log(summary, (history[first][0], history[last][0]), (system, after))
            case "rewind":
                log(HistoryRewound(to=(to := chance.randrange(len(events)))), state=states[to + 1])
    return events, states[-1]


@pytest.mark.parametrize("seed", range(2))
async def test_a_long_session_reads_as_if_it_were_all_in_memory(store, seed):
    sessions = LoggedSessions(store)

    def check(session):
        history = session.project(HISTORY)
        assert (history.system, [*zip(history.seqs, history.messages, strict=True)]) == expected
        assert reduce(HISTORY.apply, events, HISTORY.initial()) == history
        assert session.events == events
        assert session.project(TRANSCRIPT).entries == Transcript(events).entries

    async with sessions.create(SessionHeader(id="s"), Events()) as session:
        events, expected = take_turns(session, seed)
        check(session)
    await sessions.fork("s", child_id="copy")
    for name in ("s", "copy"):
        async with sessions.resume(name, Events()) as session:
            check(session)
        await store.delete(name)
        check(session)


async def test_a_resume_parses_each_line_once_and_keeps_only_the_history(store, monkeypatch):
    async with store.create(SessionHeader(id="s")) as writer:
        summary = SessionEvent(200, 0, said("Summary"), (0, 199))
        await writer.append([event.to_json() for event in (*numbered(200), summary)])
    parse, messages = SessionEvent.from_json, []

    def watched(line):
        messages.append(weakref.ref((event := parse(line)).record.message))
        return event

    monkeypatch.setattr(SessionEvent, "from_json", watched)
    async with LoggedSessions(store).resume("s", Events()) as session:
        assert [each.text for each in session.derive_messages()] == ["Summary"]
        assert len(session.project(TRANSCRIPT).entries) == 201
        assert session.project(POSITION).turn == 0
        gc.collect()
        assert len(messages) == 201
        assert sum(each() is not None for each in messages) < 25


async def test_an_interrupt_while_paging_leaves_no_gap_in_the_log(store):
    def interrupt(*_):
        raise KeyboardInterrupt

    sessions = LoggedSessions(store)
    async with sessions.create(SessionHeader(id="s"), Events()) as session:
        session.project(Projection(int, interrupt))
        session.append(said("x" * 2000))
        with pytest.raises(KeyboardInterrupt):
            session.append(said("y" * 2000))
        session.append(said("z"))
    async with sessions.resume("s", Events()) as resumed:
        assert [each.text[0] for each in resumed.derive_messages()] == ["x", "y", "z"]


async def test_damage_deep_in_a_long_log_refuses_the_resume(store):
    async with store.create(SessionHeader(id="s")) as writer:
        lines = [event.to_json() for event in numbered(200)]
        await writer.append([*lines[:150], b"{", *lines[151:]])
    with pytest.raises(DshError, match=":152: this line cannot be read"):
        async with LoggedSessions(store).resume("s", Events()):
            pass


async def test_a_torn_tail_is_dropped_from_a_log_of_several_blocks(tmp_path):
    store = JsonlPersistence(tmp_path)
    events = [SessionEvent(seq, 0, said("x" * 100_000)) for seq in range(7)]
    async with store.create(SessionHeader(id="s")) as writer:
        await writer.append([event.to_json() for event in events[:6]])
    with open(store.location("s"), "ab") as file:
        file.write(events[6].to_json()[:-1])
    async with store.load("s") as (stored, writer):
        assert stored.events == events[:6]
        await writer.append([events[6].to_json()])
    assert (await store.inspect("s")).events == events


def test_it_is_indexed_and_sliced_as_a_list_is():
    log = EventLog(events := numbered(100))
    assert (log[-100], log[57], [*reversed(log)]) == (events[0], events[57], events[::-1])
    for part in (slice(3, 8), slice(20, None), slice(None, None, -3), slice(200, 300)):
        assert log[part] == events[part]
        assert log[part][1:] == events[part][1:]
    assert log != events[:-1]
    assert copy.deepcopy(log) == events
    with pytest.raises(IndexError):
        log[100]


def test_adding_and_copying_give_lists():
    log = EventLog(events := numbered(100))
    first = events[:1]
    for got, expected in [
        (log[1:] + first, events[1:] + first),
        (first + log, first + events),
        (log[50:] + log[:50], events[50:] + events[:50]),
        (log.copy(), events),
    ]:
        assert (type(got), got) == (list, expected)
    with pytest.raises(TypeError):
        log + "text"


def test_a_projection_that_is_defined_late_or_fails_troubles_no_other():
    failing = Projection(int, lambda _, event: 1 // (event.seq - 5), eager=True)
    log = EventLog(numbered(100))
    assert log.project(Projection(list, lambda seqs, e: [*seqs, e.seq])) == [*range(100)]
    assert len(log.project(HISTORY).messages) == 100
    with pytest.raises(ZeroDivisionError):
        log.project(failing)


def test_a_projection_sees_only_the_logs_that_were_asked_for_it():
    seen = []
    mine = Projection(lambda: seen, lambda state, event: state.append(event.seq) or state)
    EventLog(numbered(100))
    assert seen == []
    (asked := EventLog()).project(mine)
    for event in numbered(100):
        asked.add(event, event.to_json())
    assert seen
    assert asked.project(mine) == [*range(100)]


def test_an_unknown_event_stays_readable_after_its_plugin_loads():
    unknown = SessionEvent(0, 0, UnknownRecord(name="test/late", data={"old": 1}))
    log = EventLog([unknown, *numbered(100)[1:]])

    class Late(Record):
        type = "test/late"
        new: int

    assert log[0] == unknown


def test_the_record_of_a_plugin_keeps_its_class_and_its_values():
    def load():
        class Note(Record):
            type = "test/paged-note"
            limit: int | None = 10

        return Note

    note = load()
    events = [SessionEvent(0, 0, note(limit=None)), SessionEvent(1, 0, note()), *numbered(100)[2:]]
    log = EventLog(events)
    assert log[0].record.limit is None
    load()
    assert type(log[1].record) is note
    assert log == events


def test_a_full_disk_loses_no_event(monkeypatch):
    attempts = []

    def refuse(**_):
        attempts.append(1)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    assert EventLog(events := numbered(300)) == events
    assert attempts


@pytest.mark.only_on("linux")
def test_old_events_are_read_in_a_forked_child_and_at_exit():
    ran = subprocess.run([sys.executable, "-c", FORKS_AND_EXITS], capture_output=True, check=True)
    assert (ran.stdout, ran.stderr) == (b"child True\nat exit True\n", b"")


def test_pages_are_kept_where_there_is_no_pread(monkeypatch):
    monkeypatch.setattr(_pages, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(_pages, "os", SimpleNamespace(getpid=int))
    assert EventLog(events := numbered(300)) == events
