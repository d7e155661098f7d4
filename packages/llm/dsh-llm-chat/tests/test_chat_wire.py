import pytest

from dsh_llm import Usage
from dsh_testing.model_server import call, chat_chunk, raw_sse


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
async def test_m2_a_flag_sends_the_reasoning_key_on_every_message(talk, rule, refusals):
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
