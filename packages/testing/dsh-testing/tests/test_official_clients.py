"""Each vendor's own client reads the server, and sends back what it read."""

import json

import anthropic
import groq
import ollama
import openai
import pytest
from mistralai.client import Mistral
from mistralai.client.errors import MistralError
from openrouter import OpenRouter
from openrouter.errors import BadRequestResponseError

from dsh_llm import Usage
from dsh_testing.model_server import CURRENT_ROUTES, ModelServer, call, calls, say

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
HELLO = {"role": "user", "content": "hello"}
THOUGHT = "Both files are needed."
USAGE = Usage(input_tokens=70, cache_read_tokens=30, output_tokens=20, reasoning_tokens=5)
BOTH = calls(call("read", path="first.txt"), call("read", path="second.txt"))
ROUND = [BOTH.saying("I will read them.").thinking(THOUGHT).using(USAGE), "All is well."]


def model_of(wire):
    return CURRENT_ROUTES[wire].split("/", 1)[1]


def client_of(kind, server, base, *, strict=True):
    return kind(
        base_url=server.url + base,
        api_key=server.key,
        max_retries=0,
        _strict_response_validation=strict,
    )


@pytest.fixture
def server():
    with ModelServer(ROUND, official=True) as server:
        yield server


def check_round(server, reasoning):
    _, reply, *_ = server.requests[1].messages
    assert (reply.text, reply.reasoning) == ("I will read them.", reasoning)
    assert [each.arguments for each in reply.calls] == [
        {"path": "first.txt"},
        {"path": "second.txt"},
    ]
    assert (server.requests[1].results, server.refusals) == (["one", "two"], [])


def gather(chunks):
    """The assistant's message, from the chunks as an SDK parsed them."""
    message = {"role": "assistant"}
    for delta in (choice["delta"] for chunk in chunks for choice in chunk["choices"]):
        for key in ("content", "reasoning", "reasoning_content"):
            if piece := delta.get(key):
                message[key] = join(message[key], piece) if key in message else piece
        for piece in delta.get("tool_calls", ()):
            piece.pop("index", None)
            if "id" in piece:
                message.setdefault("tool_calls", []).append(piece)
            else:
                message["tool_calls"][-1]["function"]["arguments"] += piece["function"]["arguments"]
        for piece in delta.get("reasoning_details", ()):
            (whole,) = message.setdefault("reasoning_details", [{"text": ""}])
            whole |= piece | {"text": whole["text"] + piece.get("text", "")}
    return message


def join(content, piece):
    is_mixed = isinstance(content, list) and isinstance(piece, str)
    return content + ([{"type": "text", "text": piece}] if is_mixed else piece)


def chat_round(stream):
    """Plays `ROUND` through `stream(messages)`, and returns the first reply's usage."""

    def ask(messages):
        return [each.model_dump(by_alias=True, exclude_none=True) for each in stream(messages)]

    chunks = ask([HELLO])
    reply = gather(chunks)
    results = [
        {"role": "tool", "tool_call_id": each["id"], "content": text}
        for each, text in zip(reply["tool_calls"], ["one", "two"], strict=True)
    ]
    assert gather(ask([HELLO, reply, *results]))["content"] == "All is well."
    return chunks[-1]["usage"]


@pytest.mark.parametrize(
    ("base", "model", "reasoning", "written"),
    [
        ("/openai/v1", "gpt-test", THOUGHT, 20),
        ("/openai/v1", "gpt-5.5", None, 20),
        ("/ollama/v1", model_of("ollama"), THOUGHT, 20),
        ("/gemini/v1beta/openai", model_of("gemini"), None, 15),
    ],
)
def test_openai_completes_a_chat_round(server, base, model, reasoning, written):
    # Gemini's calls have no index, which OpenAI's types demand.
    with client_of(openai.OpenAI, server, base, strict="gemini" not in base) as client:
        usage = chat_round(
            lambda messages: client.chat.completions.create(
                model=model,
                messages=messages,
                tools=TOOLS,
                stream=True,
                stream_options={"include_usage": True},
            )
        )
    assert (usage["completion_tokens"], usage["total_tokens"]) == (written, 120)
    assert usage["prompt_tokens_details"]["cached_tokens"] == 30
    check_round(server, reasoning)


def test_openai_reads_geminis_text_strictly():
    with (
        ModelServer([say("Cut short").truncated()]) as server,
        client_of(openai.OpenAI, server, "/gemini/v1beta/openai") as client,
    ):
        model = model_of("gemini")
        *_, last = client.chat.completions.create(model=model, messages=[HELLO], stream=True)
    assert last.choices[0].finish_reason == "length"


def test_openai_completes_a_responses_round(server):
    request = {
        "model": model_of("responses"),
        "instructions": "Be brief.",
        "tools": [{"type": "function", "name": "read", "parameters": SCHEMA, "strict": False}],
        "reasoning": {"effort": "high", "summary": "auto"},
        "store": False,
    }
    with client_of(openai.OpenAI, server, "/openai/v1") as client:
        events = list(client.responses.create(input=[HELLO], stream=True, **request))
        first = events[-1].response
        items = [each.item.to_dict() for each in events if each.type.endswith("output_item.done")]
        results = [
            {"type": "function_call_output", "call_id": item["call_id"], "output": text}
            for item, text in zip(items[2:], ["one", "two"], strict=True)
        ]
        with client.responses.stream(input=[HELLO, *items, *results], **request) as stream:
            assert stream.get_final_response().output_text == "All is well."
    assert [item.to_dict() for item in first.output] == items
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert (first.usage.input_tokens, first.usage.input_tokens_details.cached_tokens) == (100, 30)
    check_round(server, THOUGHT)


def test_openai_reads_how_a_response_can_end_badly():
    with (
        ModelServer([say("Cut short").truncated()], window=100) as server,
        client_of(openai.OpenAI, server, "/openai/v1") as client,
    ):
        *_, last = client.responses.create(model="gpt-6.2-sol", input="hello", stream=True)
        with pytest.raises(openai.APIError, match="exceeds the context window"):
            list(client.responses.create(model="gpt-6.2-sol", input="x" * 400, stream=True))
    assert last.type == "response.incomplete"
    assert last.response.incomplete_details.reason == "max_output_tokens"


@pytest.mark.parametrize(
    ("wire", "display", "reasoning"),
    [
        ("anthropic", "summarized", THOUGHT),
        ("anthropic", None, ""),
        ("deepseek", None, THOUGHT),
    ],
)
def test_anthropic_completes_a_round(server, wire, display, reasoning):
    request = {
        "model": model_of(wire),
        "max_tokens": 2000,
        "system": "Be brief.",
        "tools": [{"name": "read", "input_schema": SCHEMA}],
        "thinking": {"type": "adaptive", "display": display},
    }
    with client_of(anthropic.Anthropic, server, f"/{wire}") as client:
        with client.messages.stream(messages=[HELLO], **request) as stream:
            first = stream.get_final_message()
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": text}
            for block, text in zip(first.content[2:], ["one", "two"], strict=True)
        ]
        reply = {"role": "assistant", "content": first.content}
        messages = [HELLO, reply, {"role": "user", "content": results}]
        with client.messages.stream(messages=messages, **request) as stream:
            assert stream.get_final_text() == "All is well."
    assert (first.stop_reason, first.usage.output_tokens) == ("tool_use", 20)
    check_round(server, reasoning)


def test_groq_completes_a_round(server):
    with client_of(groq.Groq, server, "/groq") as client:
        usage = chat_round(
            lambda messages: client.chat.completions.create(
                model=model_of("groq"), messages=messages, tools=TOOLS, stream=True
            )
        )
    assert usage["completion_tokens_details"]["reasoning_tokens"] == 5
    check_round(server, THOUGHT)


def test_mistral_completes_a_round(server):
    with Mistral(api_key=server.key, server_url=f"{server.url}/mistral") as client:

        def stream(messages):
            model = model_of("mistral")
            with client.chat.stream(model=model, messages=messages, tools=TOOLS) as events:
                return [event.data for event in events]

        assert chat_round(stream)["total_tokens"] == 120
        check_round(server, THOUGHT)
        with pytest.raises(MistralError, match="after role 'tool'"):
            stream([*server.requests[1].body["messages"], HELLO])


def test_openrouter_completes_a_round(server):
    with OpenRouter(api_key=server.key, server_url=server.env["OPENROUTER_BASE_URL"]) as client:

        def stream(messages, tools=TOOLS):
            model = model_of("openrouter")
            with client.chat.send(model=model, messages=messages, tools=tools, stream=True) as each:
                return list(each)

        assert chat_round(stream)["cost"] == pytest.approx(0.0004)
        check_round(server, THOUGHT)
        with pytest.raises(BadRequestResponseError, match="Provider returned error") as caught:
            stream(server.requests[1].body["messages"], tools=None)
    assert (
        "`tools` differ" in json.loads(caught.value.data.error.metadata["raw"])["error"]["message"]
    )


@pytest.mark.parametrize(("window", "told"), [(None, 1_000_000), (9000, 9000)])
def test_anthropic_reads_the_models(window, told):
    with (
        ModelServer([], window=window) as server,
        client_of(anthropic.Anthropic, server, "/anthropic") as client,
    ):
        opus, haiku = map(client.models.retrieve, ["claude-opus-5-6", "claude-haiku-4-5-20251001"])
        assert opus in list(client.models.list(limit=100))
        for name in ("claude-test", "claude-sonnet-4-5"):
            with pytest.raises(anthropic.NotFoundError):
                client.models.retrieve(name)
    assert (opus.max_input_tokens, opus.max_tokens, haiku.max_tokens) == (told, 128_000, 64_000)
    assert opus.capabilities.effort.max.supported
    assert not opus.capabilities.thinking.types.disabled.supported
    assert not haiku.capabilities.thinking.types.adaptive.supported
    assert not haiku.capabilities.effort.supported


# The SDK warns of a parameter that it reads itself.
@pytest.mark.filterwarnings("ignore:.*DEPRECATED:DeprecationWarning")
def test_openrouter_reads_the_models():
    with (
        ModelServer([], window=9000) as server,
        OpenRouter(api_key=server.key, server_url=server.env["OPENROUTER_BASE_URL"]) as client,
    ):
        model = client.models.get(author="anthropic", slug="claude-sonnet-5.5").data
        assert model in client.models.list().result.data
    assert (model.context_length, float(model.pricing.prompt)) == (9000, 0.000002)


@pytest.mark.parametrize(("window", "told"), [(None, 4096), (9000, 9000)])
def test_ollama_tells_its_window_only_for_a_loaded_model(window, told):
    with (
        ModelServer(["Hi"], window=window) as server,
        ollama.Client(f"{server.url}/ollama") as native,
        client_of(openai.OpenAI, server, "/ollama/v1") as client,
    ):
        first, second, *_ = (model.id for model in client.models.list())
        shown = native.show(first)
        assert not native.ps().models
        assert native.generate(first).done_reason == "load"
        list(client.chat.completions.create(model=second, messages=[HELLO], stream=True))
        running = {model.model: model.context_length for model in native.ps().models}
        with pytest.raises(ollama.ResponseError, match="'absent' not found"):
            native.show("absent")
    assert running == {first: told, second: told}
    assert shown.modelinfo["gptoss.context_length"] == 131_072
    assert "tools" in shown.capabilities
    assert (len(server.requests), server.refusals) == (1, [])
