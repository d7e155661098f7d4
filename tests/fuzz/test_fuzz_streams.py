"""What a model's server sends, over HTTP on loopback."""

import json

import pytest

from dsh_llm import Llm, LlmError, Price, TextDelta
from dsh_testing.model_server import ROUTES, Raw, chat_chunk, raw_call, raw_sse
from dsh_testing.suites.llm import Conversation

CALL = {"index": 0, "id": "c", "function": {"name": "read", "arguments": '{"path":'}}
CHAT = [
    chat_chunk(reasoning_content="Hm"),
    chat_chunk(content="Hé 😀"),
    chat_chunk(tool_calls=[CALL]),
    chat_chunk(tool_calls=[{"index": 0, "function": {"arguments": '"a"}'}}]),
    chat_chunk("tool_calls"),
    {
        "usage": {
            "prompt_tokens": 9,
            "completion_tokens": 4,
            "prompt_tokens_details": {"cached_tokens": 2},
            "completion_tokens_details": {"reasoning_tokens": 1},
        }
    },
]


def block(index, opening, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": opening},
        *({"type": "content_block_delta", "index": index, "delta": each} for each in deltas),
        {"type": "content_block_stop", "index": index},
    ]


MESSAGES = [
    {
        "type": "message_start",
        "message": {"usage": {"input_tokens": 9, "cache_read_input_tokens": 2}},
    },
    *block(
        0, {"type": "thinking", "thinking": "Hm"}, {"type": "signature_delta", "signature": "s"}
    ),
    *block(1, {"type": "text", "text": ""}, {"type": "text_delta", "text": "Hé 😀"}),
    *block(
        2,
        {"type": "tool_use", "id": "c", "name": "read", "input": {}},
        {"type": "input_json_delta", "partial_json": '{"path":"a"}'},
    ),
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 4}},
    {"type": "message_stop"},
]
DETAIL = {"type": "reasoning.text", "index": 0, "text": "Hm", "signature": "s"}
DIALECTS = [
    chat_chunk(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]),
    chat_chunk(reasoning_details=[DETAIL]),
    chat_chunk(reasoning_details=[DETAIL], content="<think>So</think>Hé 😀"),
    chat_chunk(tool_calls=[CALL | {"extra_content": {"google": {"thought_signature": "s"}}}]),
    *CHAT[3:5],
    {"usage": {"prompt_tokens": 9, "total_tokens": 20, "cost": 0.5, "is_byok": False}},
]


def item(index, fields, delta, text):
    place = {"output_index": index}
    return [
        {"type": "response.output_item.added", "item": fields, **place},
        {"type": f"response.{delta}.delta", "delta": text, **place},
        {"type": "response.output_item.done", "item": fields, **place},
    ]


COUNTS = {"input_tokens": 9, "output_tokens": 4, "input_tokens_details": {"cached_tokens": 2}}
RESPONSES = [
    *item(0, {"type": "reasoning", "id": "r", "encrypted_content": "e"}, "reasoning_text", "Hm"),
    *item(1, {"type": "message", "id": "m", "phase": "commentary"}, "output_text", "Hé 😀"),
    *item(
        2,
        {"type": "function_call", "id": "f", "call_id": "c", "name": "read"},
        "function_call_arguments",
        '{"path":"a"}',
    ),
    {"type": "response.completed", "response": {"usage": COUNTS}},
]
every_wire = pytest.mark.parametrize(
    ("wire", "events"),
    [
        pytest.param("openai", CHAT, id="chat"),
        pytest.param("openrouter/m", DIALECTS, id="dialects"),
        pytest.param("anthropic", MESSAGES, id="messages"),
        pytest.param("openai-responses/m", RESPONSES, id="responses"),
    ],
)


async def outcome(harness):
    """The content of the reply, or the code of the failure."""
    model = harness.model()
    chat = Conversation((harness.get(Llm).adapter(model.provider), model))
    try:
        reply = await chat.ask()
    except LlmError as error:
        message = str(error)
        assert (message.isprintable(), len(message) < 1000) == (True, True)
        return error.code
    assert chat.streamed(TextDelta) == chat.said.text
    assert type(chat.said).model_validate_json(chat.said.model_dump_json()) == chat.said
    if reply.usage:
        assert 0 <= Price(input=1, output=1).of(reply.usage) < 1e15
    return chat.said.text, [(each.name, each.arguments) for each in chat.said.tool_calls]


@every_wire
async def test_where_a_stream_is_split_changes_nothing(served, fuzz, wire, events):
    async with served(lambda _: answer, wire, profile="minimal") as (harness, _):
        for attempt in fuzz(15):
            with attempt:
                end = attempt.random.choice(["\n", "\r\n", "\r"])
                lines = (
                    f"data: {json.dumps(each, ensure_ascii=False)}{end * 2}" for each in events
                )
                answer = Raw(attempt.chunks("".join(lines).encode()))
                assert await outcome(harness) == ("Hé 😀", [("read", '{"path":"a"}')])


@every_wire
async def test_a_damaged_event(served, fuzz, wire, events):
    async with served(lambda _: answer, wire, profile="minimal") as (harness, _):
        for attempt in fuzz(150):
            with attempt:
                data = [json.dumps(each).encode() for each in events]
                at = attempt.random.randrange(len(events))
                data[at] = attempt.document(events[at])
                answer = Raw([b"".join(b"data: %b\n\n" % each for each in data)])
                await outcome(harness)


@every_wire
async def test_events_that_are_lost_repeated_or_out_of_order(served, fuzz, wire, events):
    async with served(lambda _: answer, wire, profile="minimal") as (harness, _):
        for attempt in fuzz(20):
            with attempt:
                mixed, random = list(events), attempt.random
                for _ in range(random.randint(1, 3)):
                    at = random.randrange(len(mixed))
                    mixed[at : at + random.randint(0, 1)] = random.sample(
                        events, random.randint(0, 2)
                    )
                answer = raw_sse(*mixed)
                await outcome(harness)


@pytest.mark.parametrize("count", [1024, 1025])
async def test_the_limit_on_the_items_of_a_response(served, count):
    items = (
        each for n in range(count) for each in item(n, {"type": "message"}, "output_text", "a")
    )
    answer = raw_sse(*items, RESPONSES[-1])
    async with served(lambda _: answer, "openai-responses/m", profile="minimal") as (harness, _):
        assert await outcome(harness) == (
            ("a" * count, []) if count == 1024 else "MALFORMED_RESPONSE"
        )


async def test_a_damaged_refusal(served, fuzz):
    body = {"error": {"message": "Slow down", "type": "rate_limit_error", "code": 429}}
    async with served(lambda _: answer, "openai", profile="minimal") as (harness, _):
        for attempt in fuzz(80):
            with attempt:
                wait = attempt.text(attempt.random.choice(["7", "Fri, 31 Dec 2027 23:59:59 GMT"]))
                headers = {"Retry-After": ascii(wait)[1:-1][:6000]}
                answer = Raw([attempt.document(body)], attempt.random.choice([200, 429]), headers)
                assert isinstance(await outcome(harness), str)


@pytest.mark.parametrize("count", [-1, 10**400, "many", [1]], ids=range(4))
async def test_a_count_that_cannot_be_one_costs_only_itself(served, count):
    usage = {"usage": {"prompt_tokens": 9, "completion_tokens": count}}
    async with served([raw_sse(chat_chunk("stop", content="Hi"), usage)], "openai") as (harness, _):
        result = await harness.run("Go")
    assert (result.text, result.usage.total_tokens) == ("Hi", 9)


@pytest.mark.parametrize("wire", ROUTES)
async def test_deep_arguments_do_not_spoil_later_requests(served, wire):
    script = [raw_call("bash", f'{{"command": {"[" * 197}{"]" * 197}}}'), "Done"]
    async with served(script, wire) as (harness, _):
        assert (await harness.run("Go")).text == "Done"
