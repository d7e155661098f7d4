import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_llm import Message, ReasoningDelta, TextDelta, Usage
from dsh_llm_chat._think_tags import ThinkTags
from dsh_testing.model_server import CURRENT_ROUTES, call, chat_chunk, http_error, raw_sse


def piece(name=None, arguments=None, **more):
    return chat_chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **more}])


A, B = '{"a":1}', '{"b":2}'
STREAMS = {
    "m4_no_index": ([piece("read", A, id="x"), piece("read", B, id="y")], [A, B]),
    "m4_index_from_one": ([piece("read", A, id="x", index=1)], [A]),
    "m4_arguments_before_name": ([piece(None, A, index=0), piece("read", id="x", index=0)], [A]),
    "m4_one_index": (
        [piece("read", A, id="x", index=0), piece("read", B, id="y", index=0)],
        [A, B],
    ),
    "m5_no_arguments": ([piece("read", "", id="x")], ["{}"]),
    "m11_blanked": (
        [
            piece("read", id="x", index=0),
            piece("", A[:3], id="", index=0),
            piece(None, A[3:], id=None, index=0),
        ],
        [A],
    ),
    "interleaved": (
        [
            piece("read", "{", id="x", index=0),
            piece("read", B, id="y", index=1),
            piece(None, A[1:], index=0),
        ],
        [A, B],
    ),
    "name_repeated": ([piece("read", '{"a":'), piece("read", "{}}"), piece("read")], ['{"a":{}}']),
    "same_ids": ([piece("read", A, id="x", index=0), piece("read", B, id="x", index=1)], [A, B]),
    "no_ids": ([piece("read", A), piece("read", B)], [A, B]),
    "object_arguments": ([piece("read", {"a": 1}, id="x")], [A]),
}


@pytest.mark.parametrize("case", STREAMS)
async def test_calls_are_assembled(talk, case):
    pieces, expected = STREAMS[case]
    # The server refuses the later requests unless every id in the history is unique.
    async with talk("openai", [raw_sse(*pieces, chat_chunk("stop"), "[DONE]")] * 3) as chat:
        for _ in range(3):
            assert (await chat.ask()).finish == "tool-calls"
            made = [(each.name, each.arguments) for each in chat.said.tool_calls]
            assert made == [("read", arguments) for arguments in expected]


@pytest.mark.parametrize(
    ("event", "code"),
    [
        (piece(None, A, id="x"), "MALFORMED_RESPONSE"),
        (piece(7, A, id="x"), "MALFORMED_RESPONSE"),
        (chat_chunk(content=7), "MALFORMED_RESPONSE"),
        (chat_chunk("content_filter", content="So"), "CONTENT_FILTERED"),
        (chat_chunk("abort", content="So"), "SERVER"),
        (chat_chunk("insufficient_system_resource", content="So"), "SERVER"),
    ],
)
async def test_what_is_no_answer(talk, event, code):
    async with talk("openai", [raw_sse(event, "[DONE]")]) as chat:
        assert (await chat.fail()).code == code


async def test_other_servers_spellings(talk):
    counts = {"prompt_tokens": 10, "prompt_cache_hit_tokens": 6, "completion_tokens": 2}
    events = [chat_chunk(reasoning="Hm"), chat_chunk("stop", content="Hi"), {"usage": counts}]
    async with talk("openai", [raw_sse(*events, "[DONE]")]) as chat:
        reply = await chat.ask()
    assert [block.text for block in reply.content] == ["Hm", "Hi"]
    assert reply.usage == Usage(input_tokens=4, output_tokens=2, cache_read_tokens=6)


@pytest.mark.parametrize(("rule", "refusals"), [("always", 0), ("own", 1)])
async def test_a_flag_sends_the_reasoning_key_on_every_message(talk, rule, refusals):
    script = [call("read"), "Done"]
    async with talk("openai", script, route="openai/deepseek-x", send_reasoning=rule) as chat:
        await chat.ask()
        await (chat.fail() if refusals else chat.ask())
    assert len(chat.server.refusals) == refusals


@pytest.mark.parametrize("field", [None, "max_completion_tokens"])
async def test_the_output_cap_has_two_names(talk, field):
    async with talk("openai", ["Hi"], max_output_tokens=9, max_tokens_field=field) as chat:
        await chat.ask()
    assert chat.server.requests[0].body[field or "max_tokens"] == 9


def thinking(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


@pytest.mark.parametrize(
    ("contents", "reasoning", "text"),
    [
        (
            [[thinking("h")], [thinking("m"), {"type": "text", "text": "Use"}], " it"],
            "hm",
            "Use it",
        ),
        (["<think>hm</think>Use a queue."], "hm", "Use a queue."),
        (["\n<th", "ink>a<b</", "think>", "\n\n", "  Yes"], "a<b", "  Yes"),
        (["Write `<think>a</think>`."], "", "Write `<think>a</think>`."),
        (["<think>a</think><think>b</think>"], "a", "<think>b</think>"),
        (["<thi"], "", "<thi"),
    ],
)
async def test_reasoning_inside_the_content(talk, contents, reasoning, text):
    events = [chat_chunk(content=content) for content in contents]
    async with talk("openai", [raw_sse(*events, "[DONE]")]) as chat:
        await chat.ask()
    assert (chat.streamed(ReasoningDelta), chat.streamed(TextDelta)) == (reasoning, text)
    assert chat.said.text == text


@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "</", "think>", "a", " ", "\n"])))
def test_tags_are_read_alike_wherever_the_stream_is_split(pieces):
    def read(chunks):
        thought, said = [], []
        tags = ThinkTags(thought.append, said.append)
        for chunk in chunks:
            tags.add(chunk)
        tags.flush()
        return "".join(thought), "".join(said)

    whole = "".join(pieces)
    assert read(whole) == read(pieces) == read([whole])
    assert whole.lstrip().startswith("<think>") or read(whole) == ("", whole)


async def test_any_field_on_a_call_or_a_message_goes_back_whole(talk):
    detail = {"type": "reasoning.text", "index": 0, "format": "f"}
    events = [
        chat_chunk(reasoning_details=[detail | {"text": "so "}], channel="analysis", token_id=7),
        chat_chunk(reasoning_details=[detail | {"text": "so ", "signature": "s"}], opaque="a"),
        chat_chunk(reasoning_details=[{"type": "reasoning.encrypted", "data": "d"}], opaque="b"),
        piece("read", "{}", id="x", index=0, ticket={"kind": "k"}),
        piece(index=0, ticket={"kind": "k", "number": 1}),
    ]
    async with talk("openai", [raw_sse(*events, "[DONE]"), "Done"]) as chat:
        await chat.ask()
        await chat.ask()
    sent = chat.server.requests[1].body["messages"][2]
    details = [
        detail | {"text": "so so ", "signature": "s"},
        {"type": "reasoning.encrypted", "data": "d"},
    ]
    assert (sent["reasoning_details"], sent["opaque"]) == (details, "ab")
    assert sent["tool_calls"][0]["ticket"] == {"kind": "k", "number": 1}
    assert not {"channel", "token_id"} & sent.keys()


async def test_a_field_that_the_server_will_not_take_back_is_left_out_from_then_on(talk):
    answer = raw_sse(chat_chunk("stop", content="Hi", trace="t"), "[DONE]")
    script = [answer, http_error(400, "property 'trace' is unsupported"), answer, "Done"]
    async with talk("openai", script) as chat:
        for _ in range(3):
            await chat.ask()
    assert ["trace" in json.dumps(seen.body) for seen in chat.server.requests[1:]] == [1, 0, 0]


@pytest.mark.parametrize("vendor", ["gemini", "mistral", "groq"])
async def test_a_server_with_no_preset_teaches_its_habits(talk, monkeypatch, vendor):
    script = [call("read"), call("read").thinking("Hm"), call("read"), "Done"]
    route = "openai/" + CURRENT_ROUTES[vendor].partition("/")[2]
    async with talk("anthropic", script) as chat:
        monkeypatch.setenv("OPENAI_BASE_URL", chat.server.env[f"{vendor.upper()}_BASE_URL"])
        await chat.ask()
        chat.adapter, chat.config = chat.llm.adapter("openai"), chat.config.parse(route)
        await chat.ask()
        chat.messages.append(Message.from_user("Nested instructions"))
        await chat.ask()
        learnt = len(chat.server.refusals)
        await chat.ask()
    assert chat.server.requests[-1].prompts[-1] == "Nested instructions"
    assert len(chat.server.refusals) == learnt > 0
