import subprocess
import sys

import pytest

from dsh_llm import (
    CallConfig,
    Image,
    ImageRef,
    Llm,
    Message,
    Reasoning,
    Request,
    Source,
    Text,
    ToolCall,
)
from dsh_llm_http import ModelConfig
from dsh_llm_http._history import EncodedHistory
from dsh_testing.model_server import CURRENT_ROUTES, ROUTES, call, say

STRANGER = Source(kind="model", provider="other", model="other")


async def test_no_history_spoils_a_request(talk, current):
    picture = ImageRef(attachment_id="a", media_type="image/png", bytes=1, width=2, height=3)
    arguments = ["", "[]", '{"a": NaN}', '{"a": "\\ud800"}', '{"a": 1e999}', "[" * 5000]
    made = [
        ToolCall(id=f"functions.read:{n}", name="my.read " * 10, arguments=text)
        for n, text in enumerate(arguments)
    ]
    foreign = Reasoning(text="Theirs", signature="theirs")
    route, strict = CURRENT_ROUTES[current], {"official": True}
    async with talk(current, ["Fine"], route=route, serving=strict) as chat:
        chat.messages += [
            Message(role="assistant", content=(foreign,), source=STRANGER),
            Message.from_user(" "),
            Message(role="assistant", content=(foreign, Text(text=""), *made), source=STRANGER),
            *(
                Message(role="tool", content=(), source=STRANGER, tool_call_id=c.id, is_error=True)
                for c in made
            ),
            Message.from_user("caf\udce9"),
            Message(role="system", content=(Image(attachment=picture),), source=STRANGER),
        ]
        await chat.ask()
    seen = chat.server.requests[0]
    assert seen.prompts[-2:] == ["caf\ufffd", "[image not shown: image/png, 2x3]"]
    assert seen.results == ["(no output)"] * len(made)
    assert b"heirs" not in seen.raw


async def test_each_request_starts_with_the_bytes_of_the_last(talk, current):
    settings = {"cache_breakpoints": False} if current == "anthropic" else {}
    async with talk(current, [call("read").thinking("Hm"), "One", "Two"], **settings) as chat:
        for _ in range(3):
            await chat.ask()
    first, second, third = (seen.raw for seen in chat.server.requests)
    assert second.startswith(first.removesuffix(b"]}"))
    assert third.startswith(second.removesuffix(b"]}"))
    assert b"conversation" not in third, "the session's id is not for the vendor"


def test_messages_are_encoded_once_and_unused_ones_are_forgotten():
    encoded, config = [], CallConfig.parse("a/b")
    history = EncodedHistory(
        lambda message, *_: encoded.append(message) or (b"x" * 1000, b""), limit=5000
    )
    old, *messages = (Message.from_user(str(n)) for n in range(51))
    history.encode(Request(config, [old]))
    for length in range(1, 51):
        history.encode(Request(config, messages[:length]))
    assert encoded == [old, *messages]
    history.encode(Request(config, [old]))
    assert encoded[-1] is old


@pytest.mark.parametrize("first", ROUTES)
async def test_a_conversation_moves_between_vendors(talk, wire, first):
    script = [call("read").thinking("plan A"), call("read"), say("Done"), say("Again")]
    async with talk(first, script) as chat:
        await chat.ask()
        await chat.ask()
        for name in (wire, first):
            chat.config = CallConfig.parse(ROUTES[name])
            await chat.ask()
    *_, moved, back = chat.server.requests
    assert (b"plan A" in moved.raw) == (wire == first)
    assert back.messages[1].reasoning == "plan A"


async def test_settings_for_one_model_override_those_for_all(talk):
    models = {"deepseek-v4-pro": ModelConfig(max_output_tokens=99, reasoning_effort="max")}
    settings = {"window": 8000, "models": models, "extra_body": {"top_k": 3, "thinking": None}}
    async with talk("deepseek", ["Hi"], **settings) as chat:
        await chat.ask()
        info = chat.scope.get(Llm).adapter("deepseek-official").model_info("unlisted")
    body = chat.server.requests[0].body
    assert (info.window, info.max_output_tokens) == (8000, 2000)
    assert (body["max_tokens"], body["output_config"], body["top_k"]) == (99, {"effort": "max"}, 3)
    assert "thinking" not in body


def test_the_client_and_the_wires_wait_for_the_first_request():
    providers = "dsh_llm_deepseek, dsh_llm_anthropic, dsh_llm_openai, dsh_llm_presets"
    script = f"import sys, {providers}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {
        "h11",
        "dsh_llm_chat",
        "dsh_llm_messages",
        "dsh_llm_responses",
        "dsh_llm_http.wire",
    } & {*loaded}


@pytest.mark.parametrize("role", ["user", "tool"])
async def test_an_image_arrives_on_every_wire(talk, current, role):
    pixels = b"\x89PNG\r\n\x1a\n" + bytes(20)
    picture = ImageRef(attachment_id="a", media_type="image/png", bytes=1, width=2, height=3)
    route = CURRENT_ROUTES[current].replace("v4-pro", "flash")
    script, strict = [call("read"), "Seen"], {"official": True}
    async with talk(current, script, route=route, serving=strict) as chat:
        await chat.ask()
        *before, result = chat.messages
        shown = result.model_copy(update={"id": "b", "content": (Image(attachment=picture),)})
        added = [shown] if role == "tool" else [result, shown.model_copy(update={"role": "user"})]
        await chat.llm.stream(Request(chat.config, [*before, *added], images={"a": pixels}))
    assert "<image image/png>" in chat.server.requests[1].text
    assert not chat.server.refusals
