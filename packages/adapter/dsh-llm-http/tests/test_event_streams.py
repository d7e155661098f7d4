import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_llm import LlmError, Text, TextDelta
from dsh_llm_http._sse import MAX_EVENT_BYTES, EventParser
from dsh_llm_http.wire import Draft
from dsh_testing.model_server import Raw, call, chat_chunk, raw_sse, say, think

MARKUP = '<｜DSML｜tool_calls><｜DSML｜invoke name="read">x</｜DSML｜invoke></｜DSML｜tool_calls>'
lines = st.text(st.characters(codec="utf-8", exclude_characters="\r\n")).map(str.encode)


def split(whole, cuts):
    edges = [0, *sorted(cut % (len(whole) + 1) for cut in cuts), len(whole)]
    return [whole[start:end] for start, end in pairwise(edges)]


@given(
    events=st.lists(st.lists(lines, min_size=1, max_size=3), max_size=4),
    newline=st.sampled_from([b"\n", b"\r\n", b"\r"]),
    bom=st.sampled_from([b"", b"\xef\xbb\xbf"]),
    cuts=st.lists(st.integers(0, 200)),
)
def test_events_survive_any_line_ending_and_any_split(events, newline, bom, cuts):
    stream = bom + b"".join(
        newline.join([*(b"data: " + line for line in event), b": note", b"event: x", b"", b""])
        for event in events
    )
    parser = EventParser()
    found = [data for chunk in split(stream, cuts) for data in parser.feed(chunk)]
    assert found == [b"\n".join(event) for event in events]


@pytest.mark.parametrize("ending", [b"", b"\n"])
def test_an_endless_event_is_refused(ending):
    parser, piece = EventParser(), b"data: " + b"x" * (MAX_EVENT_BYTES // 2) + ending
    parser.feed(piece)
    with pytest.raises(ValueError, match="8 MiB"):
        parser.feed(piece)


@given(
    words=st.lists(st.sampled_from(["a", "<", "</", "｜", "`", "\n", "\ud83d\ude42", MARKUP])),
    cuts=st.lists(st.integers(0, 200)),
)
def test_deltas_always_add_up_to_the_reply(words, cuts):
    draft, streamed = Draft(), ""
    part = draft.open("text")
    draft.open("tool-call").name = "read"
    for piece in split("".join(words), cuts):
        part.fresh.append(piece)
        streamed += "".join(delta.text for delta in draft.take_deltas())
    draft.ending = "stop"
    reply, rest = draft.finish(())
    assert streamed + rest == "".join(b.text for b in reply.content if isinstance(b, Text))
    assert ("\ufffd" in streamed, "DSML" in streamed) == (False, False)


def test_an_endless_reply_is_refused():
    draft = Draft()
    draft.open("text").fresh.append("x" * 16_000_001)
    with pytest.raises(ValueError, match="longer than"):
        draft.take_deltas()
    with pytest.raises(ValueError, match="1024 blocks"):
        [draft.open("text") for _ in range(1024)]


async def test_a_stray_tag_beside_a_real_call_is_hidden(talk, wire):
    async with talk(wire, [call("read").saying("ok <｜DSML｜tool_calls>")]) as chat:
        assert (await chat.ask()).finish == "tool-calls"
    assert chat.said.text == chat.streamed(TextDelta) == "ok "


async def test_markup_without_a_call_is_a_bad_response_unless_quoted(talk, wire):
    quoted = f"It looks like `{MARKUP}` or\n```\n{MARKUP}\n```"
    async with talk(wire, [say(f"ok {MARKUP}"), say(quoted)]) as chat:
        assert (await chat.fail()).code == "MALFORMED_RESPONSE"
        assert chat.streamed(TextDelta) == "ok "
        assert (await chat.ask()).content == (Text(text=quoted),)
        assert chat.streamed(TextDelta) == quoted


@pytest.mark.parametrize("keep_alive", [None, 0.02])
async def test_keep_alives_are_not_progress(talk, wire, keep_alive):
    script = [think("Hm").stalled(keep_alive=keep_alive)]
    async with talk(wire, script, progress_timeout=0.2) as chat:
        error = await chat.fail()
        await chat.server.until(lambda: not chat.server.stalled)
    assert error.code == "TIMEOUT"
    assert f"[llm-{wire}] progress_timeout" in str(error)


async def test_a_pause_with_keep_alives_passes(talk, wire):
    async with talk(wire, [say("Late").stalled(0, seconds=0.1, keep_alive=0.01)]) as chat:
        assert (await chat.ask()).content == (Text(text="Late"),)


async def test_a_dropped_connection_is_a_transport_failure(talk, wire):
    async with talk(wire, [say("Half").cut(abrupt=True), "Whole"]) as chat:
        assert (await chat.fail()).code == "TRANSPORT"
        assert (await chat.ask()).finish == "stop"


@pytest.mark.parametrize(
    "stream",
    [
        raw_sse(chat_chunk(content="Hi"), "[DONE]"),
        raw_sse(chat_chunk(content="Hi"), b"data:[DONE]"),
        raw_sse(chat_chunk("stop", content="Hi")),
        raw_sse(chat_chunk("stop", content="Hi")).cut(abrupt=True),
        raw_sse(chat_chunk(content="Hi"), "[DONE]").stalled(keep_alive=0.01),
        raw_sse(chat_chunk(content="Hi"), "", "[DONE]", "rubbish"),
    ],
)
async def test_either_ending_makes_an_answer_whole(talk, stream):
    async with talk("openai", [stream]) as chat:
        assert (await chat.ask()).content == (Text(text="Hi"),)


async def test_broken_characters_are_repaired(talk):
    halves = [chat_chunk(content=text) for text in ("\ud83d", "\ude42", "\ud83d!")]
    latin = (
        b"data: " + json.dumps(chat_chunk(content="?")).encode().replace(b"?", b"\xe9") + b"\n\n"
    )
    async with talk("openai", [raw_sse(*halves, latin, "[DONE]")]) as chat:
        assert (await chat.ask()).content == (Text(text="🙂\ufffd!\ufffd"),)


@pytest.mark.parametrize(
    ("stream", "code"),
    [
        (raw_sse("{not json"), "MALFORMED_RESPONSE"),
        (raw_sse("[1]"), "MALFORMED_RESPONSE"),
        (raw_sse("[" * 100_000), "MALFORMED_RESPONSE"),
        (raw_sse(b'data: {"half'), "STREAM_CLOSED"),
        (raw_sse(b": nothing\n\n"), "STREAM_CLOSED"),
        (raw_sse("[DONE]"), "EMPTY_RESPONSE"),
        (raw_sse({"type": "error", "error": {"type": "overloaded_error"}}), "SERVER"),
        (raw_sse({"error": {"code": 429, "message": "Slow"}}), "RATE_LIMIT"),
        (Raw([b"<html>Log in</html>"], headers={"Content-Type": "text/html"}), "NOT_A_STREAM"),
        (Raw([b'{"error": {"message": "Insufficient Balance"}}']), "QUOTA"),
    ],
)
async def test_a_bad_stream_gets_its_code(talk, wire, stream, code):
    async with talk(wire, [stream]) as chat:
        assert (await chat.fail()).code == code


async def test_a_listeners_error_is_not_blamed_on_the_server(talk):
    async with talk("openai", ["Hi"]) as chat:
        with pytest.raises(LlmError) as caught:
            await chat.ask(lambda _: {}["missing"])
    assert isinstance(caught.value.__cause__, KeyError)
