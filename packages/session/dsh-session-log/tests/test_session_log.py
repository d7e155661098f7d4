import math
from typing import Any

import anyio
import pytest

from dsh_kernel import DshError, Events
from dsh_llm import Message
from dsh_session import (
    HISTORY,
    SESSION_EVENT,
    AssistantMessage,
    HistoryRewound,
    InboxSpliced,
    Record,
    SessionEvent,
    SessionHeader,
    SessionPersistence,
    Sessions,
    TurnStarted,
    UserMessage,
)
from dsh_session_log import LoggedSessions
from dsh_session_persistence_jsonl import JsonlPersistence


class Noted(Record):
    type = "test/noted"
    value: Any


def said(text):
    return UserMessage(message=Message.from_user(text))


def texts(session):
    return [message.text for message in session.derive_messages()]


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.fixture
def store(tmp_path):
    return JsonlPersistence(tmp_path)


@pytest.fixture
async def session(store):
    async with LoggedSessions(store).create(SessionHeader(id="s"), Events()) as opened:
        yield opened


@pytest.mark.parametrize("value", [object(), nested(230), None], ids=["object", "deep", "none"])
async def test_what_could_not_be_read_back_is_refused(session, value):
    with pytest.raises(DshError, match="does not survive as JSON"):
        session.append(Noted(value=value))
    assert not session.events


async def test_odd_values_leave_the_log_readable(session, store):
    session.append(said("half \ud83d a pair"))
    session.append(Noted(value={"n": 1, "none": None}))
    session.append(Noted(value=[math.nan]))
    await session.flush()
    *stored, last = (await store.inspect("s")).events
    assert (stored, last.record.value) == (session.events[:-1], [None])
    assert texts(session) == ["half \ufffd a pair"]


async def test_events_reach_the_disk_unasked(session, store):
    session.append(said("a"))
    with anyio.fail_after(30):
        while not (await store.inspect("s")).events:  # noqa: ASYNC110 - it is a file
            await anyio.sleep(0.02)


async def test_a_listener_may_not_append(store, caplog):
    events = Events()
    async with LoggedSessions(store).create(SessionHeader(), events) as session:
        with events.on(SESSION_EVENT, lambda _: session.append(said("echo"))):
            session.append(said("a"))
    assert texts(session) == ["a"]
    assert "may not append" in caplog.text


async def test_a_replacement_must_name_a_span_of_the_history(session, store):
    session.append(said("a"))
    session.append(said("b"))
    for span in [(1, 0), (0, 7)]:
        with pytest.raises(DshError, match="not a span"):
            session.append(said("x"), replaces=span)
    async with store.create(SessionHeader(id="edited")) as writer:
        await writer.append([SessionEvent(0, 1, said("x"), (3, 4)).to_json()])
    with pytest.raises(DshError, match=r"edited\.jsonl: a surfaceOp"):
        async with LoggedSessions(store).resume("edited", Events()):
            pass


async def test_a_turn_is_undone_and_redone_across_a_resume(bench):
    async with bench() as b:
        await b.say("one", "1")
        await b.say("two", "2")
        session = b.agent.session
        start = [e.seq for e in session.events if isinstance(e.record, TurnStarted)][-1]
        undo = session.append(HistoryRewound(to=start))
        await b.say("other", "3")
        assert [m.text for m in b.model.requests[-1].messages] == ["one", "1", "other"]
    async with bench(resume=session.id) as b:
        assert texts(b.agent.session) == ["one", "1", "other", "3"]
        b.agent.session.append(HistoryRewound(to=undo.seq - 1))
        assert texts(b.agent.session) == ["one", "1", "two", "2"]
        assert b.agent.session.project(HISTORY).system


async def test_a_rewind_into_a_step_or_the_future_is_refused(bench):
    async with bench() as b:
        await b.say("one", [("missing", {})], "1")
        events = b.agent.session.events
        call = next(e.seq for e in events if isinstance(e.record, AssistantMessage))
        for to in (call, len(events)):
            with pytest.raises(DshError, match="Cannot rewind"):
                b.agent.session.append(HistoryRewound(to=to))


async def test_a_crash_after_any_event_resumes_with_every_call_answered(bench):
    async with bench() as b:
        await b.say("go", [("a", {}), ("b", {}), ("c", {})], "done")
        sessions, store = b.scope.get(Sessions), b.scope.get(SessionPersistence)
        lines = [event.to_json() for event in b.agent.session.events]
        for count in range(1, len(lines)):
            async with store.create(SessionHeader(id=f"cut{count}")) as writer:
                await writer.append(lines[:count])
            async with sessions.resume(f"cut{count}", Events()) as repaired:
                messages = repaired.derive_messages()
            calls = [call.id for message in messages for call in message.tool_calls]
            assert calls == [message.tool_call_id for message in messages if message.role == "tool"]
            async with sessions.resume(f"cut{count}", Events()) as again:
                assert again.events == repaired.events


async def test_a_prompt_that_a_crash_caught_before_its_step_is_not_lost(bench):
    async with bench() as b:
        await b.say("first", "1")
        events = b.agent.session.events
        logged = next(e.seq for e in events if isinstance(e.record, UserMessage))
        for count in (logged - 2, logged, logged + 1):
            async with b.scope.get(SessionPersistence).create(SessionHeader(id=f"c{count}")) as log:
                await log.append([event.to_json() for event in events[:count]])
            async with bench(resume=f"c{count}") as resumed:
                await resumed.say("second", "2")
                assert texts(resumed.agent.session) == ["first", "second", "2"]


async def test_a_fork_is_cut_between_turns_and_runs_no_queued_prompt(bench):
    async with bench() as b:
        await b.say("one", "1")
        await b.say("two", "2")
        sessions, source = b.scope.get(Sessions), b.agent.session
        start = [e.seq for e in source.events if isinstance(e.record, TurnStarted)][-1]
        assert isinstance(source.events[start - 1].record, InboxSpliced)
        await source.flush()
        copy = await sessions.fork(source.id, start - 1, cwd="/elsewhere")
        for code, arguments in {
            "OPEN_TURN": (source.id, start),
            "INVALID_BOUNDARY": (source.id, 999),
            "SESSION_NOT_FOUND": ("none",),
            "SESSION_ALREADY_EXISTS": (source.id, None, copy.id),
        }.items():
            with pytest.raises(DshError) as caught:
                await sessions.fork(*arguments)
            assert caught.value.code == code
    async with bench(resume=copy.id) as b:
        await b.say("three", "3")
        assert texts(b.agent.session) == ["one", "1", "three", "3"]
        assert (b.agent.session.cwd, copy.parent_session) == ("/elsewhere", source.id)
