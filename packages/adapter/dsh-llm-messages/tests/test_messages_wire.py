import anyio
import pytest

from dsh_llm import CallConfig, Message, Reasoning, ReasoningDelta, Source, Text, Usage
from dsh_llm_http._receiver import Receiver
from dsh_llm_http.wire import Draft
from dsh_llm_messages import MessagesWire
from dsh_testing.model_server import call, calls, raw_sse, say

SHOWN = {"type": "adaptive", "display": "summarized"}


def whole(*blocks, reason="end_turn"):
    events = [{"type": "ping"}]
    for index, block in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_stop", "index": index})
    ending = {"type": "message_delta", "delta": {"stop_reason": reason}}
    return raw_sse(*events, ending, {"type": "message_stop"})


@pytest.mark.parametrize(
    ("wire", "effort", "thinking", "sent"),
    [
        ("deepseek", None, {"type": "enabled"}, {"effort": "high"}),
        ("deepseek", "off", {"type": "disabled"}, None),
        ("anthropic", None, None, None),
        ("anthropic", "low", SHOWN, {"effort": "low"}),
    ],
)
async def test_effort(talk, wire, effort, thinking, sent):
    async with talk(wire, ["Hi"], reasoning_effort=effort) as chat:
        await chat.ask()
    body = chat.server.requests[0].body
    assert (body.get("thinking"), body.get("output_config")) == (thinking, sent)


@pytest.mark.parametrize(
    ("model", "effort", "thinking", "cap"),
    [
        ("claude-sonnet-5-5", None, SHOWN, 128_000),
        ("claude-opus-4-7", "xhigh", SHOWN, 128_000),
        ("claude-opus-9-1", None, SHOWN, 128_000),
        ("claude-haiku-4-5-20251001", None, None, 64_000),
        ("claude-haiku-4-5", "low", {"type": "enabled", "budget_tokens": 2048}, 64_000),
    ],
)
async def test_each_claude_thinks_in_its_own_way_and_shows_it(talk, model, effort, thinking, cap):
    script, route = [say("Hi", reasoning="Let me see")], f"anthropic/{model}"
    settings = {"reasoning_effort": effort, "serving": {"official": True}}
    async with talk("anthropic", script, route=route, **settings) as chat:
        await chat.ask()
    body = chat.server.requests[0].body
    assert (body.get("thinking"), body["max_tokens"]) == (thinking, cap)
    assert chat.streamed(ReasoningDelta) == "Let me see"


@pytest.mark.parametrize(("block", "is_put_off"), [("thinking", True), ("text", False)])
async def test_only_the_pings_of_a_thinking_model_put_off_the_timeout(block, is_put_off):
    read = MessagesWire(thinking="adaptive", send_reasoning="signed").reader(draft := Draft())
    receiver, deadlines = Receiver(None, draft, read, lambda _: None, 300), []

    async def chunks():
        start = {"type": "content_block_start", "index": 0, "content_block": {"type": block}}
        for piece in raw_sse(start, {"type": "ping"}).pieces:
            yield piece
            deadlines.append(receiver.deadline.deadline)
            await anyio.sleep(0.02)

    await receiver.receive((200, {}, chunks()))
    assert (deadlines[1] > deadlines[0]) == is_put_off


async def test_a_bare_deepseek_host_finds_the_messages_wire(talk, monkeypatch):
    async with talk("deepseek", ["Hi", "Again"], send_reasoning="signed") as chat:
        monkeypatch.setenv("DEEPSEEK_BASE_URL", chat.server.url)
        assert [(await chat.ask()).finish for _ in range(2)] == ["stop"] * 2
    assert len(chat.server.refusals) == 1


async def test_a_profile_that_sets_a_temperature_gets_no_thinking_unasked(talk):
    settings = {"route": "anthropic/claude-sonnet-4-6", "extra_body": {"temperature": 0}}
    async with talk("anthropic", ["Hi"], **settings) as chat:
        await chat.ask()
    assert "thinking" not in chat.server.requests[0].body


async def test_an_unknown_effort_lists_the_choices(talk):
    async with talk("deepseek", [], reasoning_effort="medium") as chat:
        assert "off, low, high, max" in str(await chat.fail())


async def test_v1_is_not_doubled(talk, monkeypatch):
    async with talk("deepseek", ["Hi"]) as chat:
        monkeypatch.setenv("DEEPSEEK_BASE_URL", chat.server.env["DEEPSEEK_BASE_URL"] + "/v1/")
        assert (await chat.ask()).finish == "stop"


async def test_breakpoints_mark_tools_system_and_the_ends_of_the_last_two_requests(talk):
    usage = Usage(input_tokens=1, output_tokens=2, cache_read_tokens=3, cache_write_tokens=4)
    batch = calls(call("read"), call("read"))
    async with talk("anthropic", [batch, batch, say("Done", usage=usage)]) as chat:
        assert [(await chat.ask()).usage for _ in range(3)][-1] == usage
    body = chat.server.requests[-1].body
    marked = [
        (turn, position)
        for turn, message in enumerate(body["messages"])
        for position, block in enumerate(message["content"])
        if "cache_control" in block
    ]
    assert marked == [(2, 1), (4, 1)]
    assert body["tools"][-1]["cache_control"] == body["system"][-1]["cache_control"]


async def test_only_signed_thinking_goes_back_and_only_to_its_model(talk):
    async with talk("anthropic", [say("One", reasoning="Signed"), "Two", "Three"]) as chat:
        await chat.ask()
        source = Source(kind="model", provider=chat.config.provider, model=chat.config.model)
        cancelled = (Reasoning(text="Unsigned"), Text(text="Hal"))
        chat.messages += [
            Message(role="assistant", content=cancelled, source=source),
            Message.from_user("go on"),
        ]
        await chat.ask()
        chat.config = CallConfig.parse("anthropic/another")
        await chat.ask()
    sent = [[m.reasoning for m in seen.messages if m.reasoning] for seen in chat.server.requests]
    assert sent == [[], ["Signed"], []]


@pytest.mark.parametrize(("rule", "sent"), [("own", "Hm"), ("signed", None)])
async def test_a_flag_serves_servers_that_never_sign(talk, rule, sent):
    unsigned = whole({"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Hi"})
    settings = {"send_reasoning": rule, "reasoning_effort": "off"}
    async with talk("deepseek", [unsigned, "Two"], **settings) as chat:
        await chat.ask()
        await chat.ask()
    assert chat.server.requests[1].messages[1].reasoning == sent


async def test_redacted_thinking_and_whole_calls_go_back_in_order(talk):
    blocks = [
        {"type": "text", "text": "Hi"},
        {"type": "redacted_thinking", "data": "sealed"},
        {"type": "tool_use", "id": "c", "name": "read", "input": {"a": 1}},
    ]
    async with talk("anthropic", [whole(*blocks, {"type": "novelty"}), "Two"]) as chat:
        await chat.ask()
        await chat.ask()
    assert chat.server.requests[1].body["messages"][1]["content"] == blocks


async def test_a_refusal_is_not_an_answer(talk):
    async with talk("anthropic", [whole({"type": "text", "text": "So"}, reason="refusal")]) as chat:
        assert (await chat.fail()).code == "CONTENT_FILTERED"
