from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_llm import Failure, Message, Text, ToolCall, ToolSpec
from dsh_session import (
    HISTORY,
    SESSION_EVENT,
    AssistantAttempt,
    FellBack,
    HistoryRewound,
    InboxSpliced,
    RetryScheduled,
    SessionEvent,
    ToolCalled,
    ToolReturned,
    ToolTraits,
    TurnStarted,
    UserMessage,
    read_events,
)
from dsh_tools import Tool, Tools
from dsh_transcript import (
    TRANSCRIPT,
    Call,
    Context,
    Dequeued,
    Prompt,
    Result,
    Transcript,
    TurnStart,
    entry_of,
)

LOGS = Path(__file__).parents[4] / "tests/logs"


def numbered(*records):
    return [SessionEvent(seq, 0, record) for seq, record in enumerate(records)]


def called(name, arguments="{}", traits=None):
    return ToolCalled(turn=1, step=1, call_id="same", name=name, arguments=arguments, traits=traits)


def returned(text):
    call = ToolCall(id="same", name="any", arguments="{}")
    return ToolReturned.answering(call, 1, 1, (Text(text=text),))


def turn(number):
    return TurnStarted(turn=number), UserMessage(message=Message.from_user(f"Task {number}"))


async def test_a_listener_hears_the_entries_that_a_reader_of_the_log_finds(bench):
    async def deploy(_):
        return "Live"

    traits = ToolTraits(kind="execute", subject="script")
    spec, heard = ToolSpec(name="deploy", description="", parameters={}), []
    async with bench() as b:
        with (
            b.scope.get(Tools).register(Tool(spec, deploy, traits=traits)),
            b.agent.events.on(SESSION_EVENT, lambda appended: heard.append(entry_of(appended))),
        ):
            await b.call("deploy", name="shop", script="make ship")
        entries = b.agent.session.project(TRANSCRIPT).entries
        assert list(filter(None, heard)) == entries == Transcript(b.agent.session.events).entries
    [result] = [entry for entry in entries if isinstance(entry, Result)]
    assert (result.call.gist, result.call.traits) == ("make ship", traits)
    assert (result.message.text, result.is_output, result.failed) == ("Live", True, False)


def test_calls_that_share_an_id_each_get_their_own_result():
    records = called("first"), called("second"), *map(returned, "123")
    transcript = Transcript(numbered(*records[:3]))
    assert [call.name for call in transcript.running] == ["second"]
    results = Transcript(numbered(*records)).entries[2:]
    assert [each.call and each.call.name for each in results] == ["first", "second", None]


@pytest.mark.parametrize(
    ("name", "arguments", "traits", "gist", "paths"),
    [
        (
            "patch",
            '{"name": "x", "to": ["a", "b"]}',
            {"kind": "edit", "subject": "to"},
            "a, b",
            "ab",
        ),
        ("read", '{"file_path": "a", "id": "7"}', {"kind": "fetch", "subject": "id"}, "7", "a"),
        ("steps", '{"list": [1]}', {"kind": "plan"}, "", ""),
        ("patch", '{"to": 7}', {"kind": "edit", "subject": "to"}, "to: 7", ""),
        ("patch", '{"to": "cut', {"kind": "edit", "subject": "to"}, '{"to": "cut', ""),
        ("undeclared", '{"limit": 3, "query": "cats"}', {}, "cats", ""),
        ("web_search", '{"queries": ["cats", "dogs"]}', None, "cats, dogs", ""),
    ],
)
def test_a_call_is_described_by_its_traits(name, arguments, traits, gist, paths):
    record = called(name, arguments, None if traits is None else ToolTraits(**traits))
    [call] = Transcript(numbered(record)).entries
    assert (call.gist, call.paths) == (gist, tuple(paths))


def test_a_log_from_before_traits_has_its_kinds_and_keeps_what_was_summarised():
    lines = (LOGS / "format-1-compacted.jsonl").read_bytes().splitlines()[1:]
    assert not any(b'"traits"' in line for line in lines)
    entries = Transcript(read_events(lines, "", "")).entries
    calls = [entry for entry in entries if isinstance(entry, Call)]
    assert {(call.name, call.traits.kind) for call in calls} == {("bash", "execute")}
    assert [entry.call for entry in entries if isinstance(entry, Result)] == calls
    assert [entry.kind for entry in entries if isinstance(entry, Context)].count("summary") == 1


def test_only_the_persons_messages_wait_and_are_given_back():
    typed, injected = Message.from_user("Stop"), Message.from_plugin("hook", "Friday")
    queued, withdrawn = numbered(
        InboxSpliced(target="next-step", start=0, inserted=(typed, injected)),
        InboxSpliced(target="next-step", start=0, removed_count=2, outcome="canceled"),
    )
    transcript = Transcript([queued])
    assert (transcript.waiting, transcript.entries) == ([typed], [])
    transcript.add(withdrawn)
    assert (transcript.waiting, transcript.entries) == ([], [Dequeued(1, (typed,), True)])


def test_a_failed_call_its_retry_and_its_fallback_are_notices():
    failure = Failure(code="SERVER", message="It is down.")
    events = numbered(
        AssistantAttempt(turn=1, step=1, failure=failure),
        RetryScheduled(retry=1, delay_ms=5, failure=failure),
        FellBack(failed="a/x", model="b/y", code="SERVER"),
    )
    assert [(each.text, each.was_announced) for each in Transcript(events).entries] == [
        ("A model call failed: SERVER", False),
        ("Retry 1, after: It is down.", True),
        ("Using b/y for this turn, as a/x failed.", True),
    ]


def test_a_rewind_names_the_turns_that_it_takes_and_brings_back():
    rewinds = (HistoryRewound(to=to) for to in (2, 0, 4))
    transcript = Transcript(numbered(*turn(1), *turn(2), *rewinds))
    changes = [(each.undone, each.redone) for each in transcript.entries[4:]]
    assert changes == [((2,), ()), ((1,), ()), ((), (1,))]
    assert transcript.undone_turns == {2}
    assert list(map(transcript.is_undone, transcript.entries[:4])) == [False, False, True, True]


@given(st.lists(st.none() | st.integers(0, 100), max_size=20))
def test_what_is_not_undone_is_what_the_model_sees(moves):
    records = [*turn(0)]
    for number, to in enumerate(moves, 1):
        records += turn(number) if to is None else [HistoryRewound(to=to % len(records))]
    history, transcript = HISTORY.initial(), Transcript(events := numbered(*records))
    for event in events:
        history = HISTORY.apply(history, event)
    prompts = [entry for entry in transcript.entries if isinstance(entry, Prompt)]
    assert [each.message for each in prompts if not transcript.is_undone(each)] == history.messages
    starts = [entry for entry in transcript.entries if isinstance(entry, TurnStart)]
    assert {each.turn for each in starts if transcript.is_undone(each)} == transcript.undone_turns
