import pytest

from dsh_llm import CallConfig, Message, ReasoningDelta, Request, Usage
from dsh_llm_openai import OpenAiConfig, _either_wire
from dsh_testing.model_server import call, calls, json_reply, raw_sse, say
from dsh_testing.suites.llm import LlmSuite

STRICT = {"official": True}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
WORDS = {"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": "Hi"}]}
CALL = {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"}


class TestResponses(LlmSuite):
    @pytest.fixture
    def connect(self, connect_over):
        return connect_over("responses")


def done(item):
    return {"type": "response.output_item.done", "item": item}


def ended(how="completed", **response):
    return {"type": f"response.{how}", "response": response}


def refused(message, param):
    error = {"message": message, "type": "invalid_request_error", "param": param}
    return json_reply({"error": error}, 400)


def kinds(seen):
    return [(item["type"], "id" in item) for item in seen.body["input"][1:]]


async def test_reasoning_goes_back_with_its_items_and_nothing_is_stored(talk):
    both = calls(call("read"), call("read")).thinking("plan A").saying("Looking")
    usage = Usage(input_tokens=7, output_tokens=5, cache_read_tokens=100, reasoning_tokens=3)
    async with talk("responses", [both, say("Done", usage=usage)], serving=STRICT) as chat:
        await chat.ask()
        assert chat.streamed(ReasoningDelta) == "plan A"
        counted = (await chat.ask()).usage
    first, second = chat.server.requests
    issued = [("reasoning", True), ("message", True), *[("function_call", True)] * 2]
    assert kinds(second) == [*issued, *[("function_call_output", False)] * 2]
    assert second.body["input"][2]["phase"] == "commentary"
    assert (second.body["store"], second.body["tools"][0]["strict"]) == (False, False)
    assert first.body["prompt_cache_key"] == second.body["prompt_cache_key"]
    assert (counted.input_tokens, counted.cache_read_tokens, counted.reasoning_tokens) == (
        7,
        100,
        3,
    )


@pytest.mark.parametrize("change", ["model", "history"])
async def test_ids_go_when_their_reasoning_does(talk, change):
    script = [call("read").thinking("plan A").saying("Looking"), "Done"]
    async with talk("responses", script, serving=STRICT) as chat:
        await chat.ask()
        if change == "model":
            chat.config = CallConfig.parse("openai-responses/gpt-6-luna")
        else:
            chat.messages[0] = Message.from_user("A summary")
        await chat.ask()
    seen = chat.server.requests[1]
    assert kinds(seen) == [(k, False) for k in ("message", "function_call", "function_call_output")]
    assert ("phase" in seen.body["input"][1]) == (change == "history")
    assert not chat.server.refusals


@pytest.mark.parametrize(
    "events",
    [
        [done(WORDS), done(THOUGHT), ended()],
        [done(THOUGHT | {"encrypted_content": None}), done(WORDS), ended()],
        [done(THOUGHT | {"status": "incomplete"}), done(WORDS), ended("incomplete")],
    ],
    ids=["last", "never stored", "cut off"],
)
async def test_reasoning_that_would_be_refused_is_not_sent(talk, events):
    async with talk("responses", [raw_sse(*events), "Done"]) as chat:
        await chat.ask()
        await chat.ask()
    assert kinds(chat.server.requests[1]) == [("message", False)] * 2


@pytest.mark.parametrize(
    "events",
    [
        [done(WORDS), done({"type": "web_search_call"}), done(CALL), ended()],
        [ended(output=[WORDS, CALL])],
        [
            {"type": "response.output_item.added", "item": WORDS | {"content": []}},
            {"type": "response.output_text.delta", "delta": "Hi"},
            *(done(WORDS), done(CALL), ended(output=[WORDS, CALL])),
        ],
    ],
    ids=["no deltas", "only the end", "no indexes"],
)
async def test_a_sparing_server_is_read(talk, events):
    async with talk("responses", [raw_sse(*events)]) as chat:
        await chat.ask()
    assert (chat.said.text, [each.id for each in chat.said.tool_calls]) == ("Hi", ["c"])


@pytest.mark.parametrize(
    ("event", "code"),
    [
        (ended("failed", error={"code": "server_error", "message": "Oh"}), "SERVER"),
        (ended("failed", error={"code": "context_length_exceeded"}), "CONTEXT_WINDOW_EXCEEDED"),
        (ended("incomplete", incomplete_details={"reason": "content_filter"}), "CONTENT_FILTERED"),
        ({"type": "error", "code": "rate_limit_exceeded", "message": "Slow"}, "RATE_LIMIT"),
    ],
)
async def test_what_is_no_answer(talk, event, code):
    async with talk("responses", [raw_sse(done(WORDS), event)]) as chat:
        assert (await chat.fail()).code == code


async def test_an_organisation_that_may_not_see_summaries_goes_on_without(talk):
    unverified = refused("Your organization must be verified", "reasoning.summary")
    async with talk("responses", [unverified, "One", "Two"], reasoning_effort="low") as chat:
        await chat.ask()
        await chat.ask()
    assert [seen.body["reasoning"] for seen in chat.server.requests[1:]] == [{"effort": "low"}] * 2


async def test_a_model_that_does_not_reason_is_not_asked_to(talk):
    async with talk("responses", ["Hi"], route="openai-responses/gpt-4.1") as chat:
        await chat.ask()
    assert not chat.server.refusals


async def test_openai_changes_over_once_when_the_server_says_so(talk):
    script = [call("read").thinking("Hm"), "Done", "Local"]
    async with talk("openai", script, route="openai/gpt-6.2-sol", serving=STRICT) as chat:
        await chat.ask()
        await chat.ask()
        chat.config = CallConfig.parse("openai/gpt-test")
        await chat.ask()
    assert [seen.wire for seen in chat.server.requests] == ["responses", "responses", "openai"]
    assert len(chat.server.refusals) == 1


async def test_a_field_of_the_older_wire_changes_over_only_for_as_long_as_it_must(talk):
    async with talk("openai", ["One", "Two", "Three"], route="openai/gpt-6.2-sol") as chat:
        await chat.ask()
        stopping = chat.config.model_copy(update={"stop": ("END",)})
        await chat.llm.stream(Request(stopping, chat.messages))
        await chat.ask()
    assert [seen.wire for seen in chat.server.requests] == ["responses", "openai", "responses"]


@pytest.mark.parametrize(
    ("url", "path"),
    [
        (None, "/responses"),
        ("https://eu.api.openai.com/v1", "/responses"),
        ("https://api.openai.com.example.com/v1", "/chat/completions"),
        ("http://127.0.0.1:8080/v1", "/chat/completions"),
    ],
)
def test_only_openais_own_address_starts_on_responses(url, path):
    assert _either_wire(OpenAiConfig(base_url=url), {}).path("") == path
