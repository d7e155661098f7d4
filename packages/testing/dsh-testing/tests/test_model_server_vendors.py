"""The rules of each vendor and of its real models."""

import base64
import http.client
import json
from contextlib import closing
from typing import NamedTuple

import pytest

from dsh_testing.model_server import CURRENT_ROUTES, ModelServer, call, calls, say, think

PATHS = {
    "deepseek": "/deepseek/v1/messages",
    "anthropic": "/anthropic/v1/messages",
    "openai": "/openai/v1/chat/completions",
    "responses": "/openai/v1/responses",
    "gemini": "/gemini/v1beta/openai/chat/completions",
    "openrouter": "/openrouter/api/v1/chat/completions",
    "mistral": "/mistral/v1/chat/completions",
    "groq": "/groq/openai/v1/chat/completions",
    "ollama": "/ollama/v1/chat/completions",
}
MESSAGES = ("deepseek", "anthropic")
HELLO = {"role": "user", "content": "hello"}
SCHEMA = {"type": "object"}
TOOLS = [{"type": "function", "function": {"name": "t", "parameters": SCHEMA}}]
FLAT = {"type": "function", "name": "t", "parameters": SCHEMA, "strict": False}
PIXELS = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(20)).decode()
IMAGE_URL = f"data:image/png;base64,{PIXELS}"
MARK = {"cache_control": {"type": "ephemeral"}}
PLACEHOLDER = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class Reply(NamedTuple):
    status: int
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def events(self):
        lines = self.text.splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]

    @property
    def deltas(self):
        return [choice["delta"] for event in self.events for choice in event["choices"]]

    def refuses(self, words, status=400):
        return self.status == status and words in self.text


def send(server, path, body=None, headers=None):
    headers = {"Authorization": f"Bearer {server.key}"} if headers is None else headers
    headers = {"Content-Type": "application/json", "anthropic-version": "2023-06-01", **headers}
    with closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return Reply(response.status, response.read().decode())


def post(server, wire, history=(HELLO,), headers=None, **fields):
    body = {"model": CURRENT_ROUTES[wire].split("/", 1)[1], "stream": True}
    body |= {"input": history, "store": False} if wire == "responses" else {"messages": history}
    if wire in MESSAGES:
        body["max_tokens"] = 2000
        headers = headers or {"x-api-key": server.key}
    return send(server, PATHS[wire], body | fields, headers)


def text(words, **more):
    return {"type": "text", "text": words, **more}


def user(*parts):
    return {"role": "user", "content": list(parts)}


def assistant(*parts, **more):
    return {"role": "assistant", "content": list(parts) or None, **more}


def chat_round(call_id="abcdefghi", on_call=None, **on_message):
    made = {"id": call_id, "type": "function", "function": {"name": "t", "arguments": "{}"}}
    reply = {"role": "assistant", "content": "a", "tool_calls": [made | (on_call or {})]}
    return [reply | on_message, {"role": "tool", "tool_call_id": call_id, "content": "out"}]


@pytest.fixture
def server():
    answer = calls(call("t"), call("t")).saying("Looking").thinking("A long thought")
    with ModelServer(lambda seen: answer) as server:
        yield server


@pytest.fixture
def official():
    with ModelServer(lambda seen: "fine", official=True) as server:
        yield server


def test_the_variables_lead_to_every_wire(server):
    assert set(CURRENT_ROUTES) == set(PATHS)
    for wire, path in PATHS.items():
        name = "OPENAI" if wire == "responses" else wire.upper()
        assert (server.url + path).startswith(server.env[f"{name}_BASE_URL"])
        assert server.env[f"{name}_API_KEY"] == server.key


def one_conversation(wire):
    if wire in MESSAGES:
        source = {"type": "base64", "media_type": "image/png", "data": PIXELS}
        use = {"type": "tool_use", "id": "abcdefghi", "name": "t", "input": {}}
        result = {"type": "tool_result", "tool_use_id": "abcdefghi", "content": "out"}
        history = [user({"type": "image", "source": source}), assistant(text("a"), use)]
        fields = {"system": "rules", "tools": [{"name": "t", "input_schema": SCHEMA}]}
        return [*history, user(result)], fields | {"model": "m", "thinking": {"type": "disabled"}}
    if wire == "responses":
        return [
            user({"type": "input_image", "image_url": IMAGE_URL, "detail": "auto"}),
            {"role": "assistant", "content": "a"},
            {"type": "function_call", "call_id": "abcdefghi", "name": "t", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "abcdefghi", "output": "out"},
        ], {"instructions": "rules", "tools": [FLAT]}
    image = user({"type": "image_url", "image_url": {"url": IMAGE_URL}})
    rest = chat_round(on_call={"extra_content": PLACEHOLDER} if wire == "gemini" else None)
    return [{"role": "system", "content": "rules"}, image, *rest], {"tools": TOOLS}


@pytest.mark.parametrize("wire", PATHS)
def test_a_conversation_reads_the_same_on_every_wire(official, wire):
    for each in ("openai", wire):
        history, fields = one_conversation(each)
        assert post(official, each, history, **fields).status == 200, official.refusals
    first, seen = official.requests
    assert (seen.wire, seen.messages, seen.tools) == (wire, first.messages, ("t",))
    assert seen.text == "rules\n<image image/png>\na\nout"


@pytest.mark.parametrize("wire", PATHS)
def test_every_kind_of_step_plays_on_every_wire(wire):
    script = [think("hm"), say("half").cut(), say("long").truncated(), say("").stalled(seconds=0)]
    with ModelServer(script) as server:
        thought, cut, truncated, stalled = (post(server, wire).text for _ in script)
    ends = ("message_stop", "response.completed", "[DONE]")
    ended = [any(end in stream for end in ends) for stream in (thought, cut, stalled)]
    assert (ended, "half" in cut) == ([True, False, True], True)
    assert any(word in truncated for word in ('"max_tokens"', "response.incomplete", '"length"'))


@pytest.mark.parametrize(
    ("wire", "status", "words"),
    [
        ("anthropic", 400, "prompt is too long"),
        ("openai", 400, '"code": "context_length_exceeded"'),
        ("responses", 200, "response.failed"),
        ("gemini", 400, "exceeds the maximum number of tokens allowed (100)"),
        ("openrouter", 400, '{"error": {"message": "This endpoint\'s maximum context length'),
        ("mistral", 400, "too large for model with 100 maximum context length"),
        ("groq", 400, "Please reduce the length"),
    ],
)
def test_a_long_prompt_is_refused_in_the_vendors_words(wire, status, words):
    with ModelServer(["fine"], window=100) as server:
        assert post(server, wire, [{"role": "user", "content": "x" * 400}]).refuses(words, status)
        assert "fine" in post(server, wire).text
    assert (len(server.refusals), server.truncated) == (1, [])


def test_ollama_needs_no_key_and_takes_a_long_prompt_in_silence():
    with ModelServer(["fine", "fine"], window=100) as server:
        post(server, "ollama", headers={})
        post(server, "ollama", [{"role": "user", "content": "x" * 400}])
    assert (server.truncated, server.refusals) == ([server.requests[1]], [])


def test_a_wrong_key_gets_the_vendors_error(server):
    replies = {wire: post(server, wire, headers={"Authorization": "Bearer no"}) for wire in PATHS}
    statuses = {wire: reply.status for wire, reply in replies.items()}
    assert statuses == dict.fromkeys(PATHS, 401) | {"gemini": 400, "ollama": 200}
    assert replies["gemini"].json[0]["error"]["status"] == "INVALID_ARGUMENT"
    assert replies["anthropic"].json["error"]["type"] == "authentication_error"
    assert replies["responses"].json["error"]["code"] == "invalid_api_key"
    token = {"Authorization": f"Bearer {server.key}"}
    assert post(server, "anthropic", headers=token).status == 200


def thinking(kind, budget=None):
    return {"thinking": {"type": kind, **({"budget_tokens": budget} if budget else {})}}


def effort(level):
    return {"output_config": {"effort": level}}


@pytest.mark.parametrize(
    ("wire", "model", "fields", "refusal"),
    [
        ("openai", "gpt-5.6", {"tools": TOOLS}, "/v1/responses"),
        ("openai", "gpt-5.6", {"tools": TOOLS, "reasoning_effort": "low"}, "/v1/responses"),
        ("openai", "gpt-5.6", {"tools": TOOLS, "reasoning_effort": "none"}, None),
        ("openai", "gpt-5.5", {"tools": TOOLS}, None),
        ("openai", "gpt-5.5", {"tools": TOOLS, "reasoning_effort": "low"}, "/v1/responses"),
        ("openai", "gpt-6.2-sol", {"tools": TOOLS}, '"param": "reasoning_effort"'),
        ("openai", "gpt-6.2-sol", {"reasoning_effort": "max"}, None),
        ("openai", "gpt-6.2-sol", {"reasoning_effort": "none"}, "does not support 'none'"),
        ("openai", "gpt-6-sol", {"reasoning_effort": "none"}, None),
        ("openai", "gpt-4o", {"reasoning_effort": "low"}, "Unrecognized"),
        ("openai", "gpt-test", {"tools": TOOLS, "reasoning_effort": "minimal"}, None),
        ("responses", "gpt-6.2-sol", {"reasoning": {"effort": "minimal"}}, "unsupported_value"),
        ("responses", "gpt-6.2-sol", {"reasoning": {"effort": "low"}, "tools": [FLAT]}, None),
        ("responses", "gpt-6.2-sol", {"tools": TOOLS}, "'tools[0].name'"),
        ("responses", "gpt-6.2-sol", {"stop": ["x"]}, "Unknown parameter: 'stop'"),
        ("responses", "gpt-6.2-sol", {"stream_options": {"include_usage": True}}, "Unknown"),
        ("responses", "gpt-6.2-sol", {"previous_response_id": "resp_1"}, "not found"),
        ("responses", "gpt-5.3-codex", {}, None),
        ("responses", "gpt-4o", {}, None),
        ("responses", "gpt-4o", {"reasoning": {"effort": "low"}}, "unsupported_parameter"),
        ("responses", "gpt-4.1", {"reasoning": {"summary": "auto"}}, "unsupported_parameter"),
        ("anthropic", "claude-sonnet-5-5", thinking("disabled"), "thinking.type.disabled"),
        ("anthropic", "claude-sonnet-5-5", thinking("between_tools"), None),
        ("anthropic", "claude-fable-5", thinking("disabled"), "thinking.type.disabled"),
        ("anthropic", "claude-haiku-5-5", thinking("disabled"), None),
        ("anthropic", "claude-opus-4-7", thinking("enabled", 1024), "thinking.type.enabled"),
        ("anthropic", "claude-opus-4-7", thinking("adaptive", 1024), "Extra inputs"),
        ("anthropic", "claude-opus-4-7", thinking("adaptive") | effort("xhigh"), None),
        ("anthropic", "claude-opus-4-6", thinking("enabled", 1024), None),
        ("anthropic", "claude-opus-4-6", effort("xhigh"), "effort level"),
        ("anthropic", "claude-haiku-4-5", thinking("adaptive"), "adaptive thinking"),
        ("anthropic", "claude-haiku-4-5", effort("low"), "effort parameter"),
        ("anthropic", "claude-haiku-4-5", thinking("enabled"), "Field required"),
        ("anthropic", "claude-haiku-4-5", thinking("enabled", 1023), "equal to 1024"),
        ("anthropic", "claude-haiku-4-5", thinking("enabled", 2000), "must be greater"),
        ("anthropic", "claude-haiku-4-5", thinking("enabled", 1999), None),
        ("anthropic", "claude-haiku-4-5", {"max_tokens": 64_001}, "64001 > 64000"),
        ("anthropic", "claude-opus-5-6", {"max_tokens": 128_000}, None),
        ("anthropic", "claude-test", thinking("disabled") | {"max_tokens": 999_999}, None),
    ],
)
def test_a_model_takes_only_its_own_settings(server, wire, model, fields, refusal):
    reply = post(server, wire, model=model, **fields)
    assert reply.refuses(refusal) if refusal else reply.status == 200, reply


@pytest.mark.parametrize(
    ("wire", "model", "words"),
    [
        ("openai", "gpt-5.3-codex", "only supported in v1/responses"),
        ("openai", "gpt-5", "model_not_found"),
        ("responses", "gpt-5", "model_not_found"),
        ("anthropic", "claude-sonnet-4-5", "not_found_error"),
    ],
)
def test_a_model_that_is_not_there_is_a_404(server, wire, model, words):
    assert post(server, wire, model=model).refuses(words, 404)


def output(item, result="out"):
    return {"type": "function_call_output", "call_id": item["call_id"], "output": result}


def without(item, *keys):
    return {key: value for key, value in item.items() if key not in keys}


def test_responses_items_must_come_back_as_they_were_issued(server):
    events = post(server, "responses", reasoning={"summary": "auto"}).events
    thought, message, made, _ = events[-1]["response"]["output"]
    other = post(server, "responses").events[-1]["response"]["output"]

    def ask(*items, **fields):
        return post(server, "responses", [HELLO, *items], **fields)

    assert ask(thought, message, made, output(made)).status == 200
    assert server.requests[-1].messages[1].reasoning == "A long thought"
    assert ask(without(message, "id", "phase"), without(made, "id"), output(made)).status == 200
    assert ask(thought, without(made, "id"), output(made)).status == 200
    for changed in (events[2]["item"], thought | {"summary": []}):
        assert ask(changed, message, HELLO).refuses("invalid_encrypted_content")
    assert ask(thought, message, HELLO, model="gpt-6-sol").refuses("could not be verified")
    bare = without(thought, "encrypted_content")
    assert ask(bare, message, HELLO).refuses("Items are not persisted", 404)
    assert ask(bare, message, HELLO, store=True).status == 200
    for rest in ([], [HELLO], [other[1], HELLO]):
        assert ask(thought, *rest).refuses("required following item")
    assert ask(made, output(made)).refuses("required 'reasoning' item")
    assert ask(message, HELLO).refuses("required 'reasoning' item")
    assert ask(thought, without(message, "phase"), HELLO).refuses("'phase'")
    assert ask(thought, message, thought, message, HELLO).refuses("Duplicate item")
    assert ask(made | {"id": "call_1"}, output(made)).refuses("begins with 'fc'")
    assert ask(thought, made, HELLO).refuses("No tool output found")
    assert ask(output(made)).refuses("No tool call found")


def test_responses_parts_have_a_direction(server):
    made = {"type": "function_call", "call_id": "c", "name": "t", "arguments": "{}"}
    parts = [
        {"type": "input_text", "text": "see "},
        {"type": "input_image", "image_url": IMAGE_URL},
    ]
    post(server, "responses", [HELLO, made, output(made, parts)])
    assert server.requests[0].results == ["see <image image/png>"]
    assert post(server, "responses", [HELLO, assistant(parts[0]), HELLO]).refuses("output_text")
    assert post(server, "responses", [user(text("a"))]).refuses("input_text")


def test_responses_shows_reasoning_only_when_asked(server):
    hidden = post(server, "responses").text
    assert ("encrypted_content" in hidden, "summary_text" in hidden) == (True, False)
    assert "summary_text.delta" in post(server, "responses", reasoning={"summary": "auto"}).text
    assert "rs_" not in post(server, "responses", model="gpt-4o").text


def claude_thought(server, history, **fields):
    deltas = [
        event.get("delta", {}) for event in post(server, "anthropic", history, **fields).events
    ]
    keys = ("thinking", "signature")
    return {"type": "thinking"} | {k: "".join(each.get(k, "") for each in deltas) for k in keys}


@pytest.mark.parametrize(
    ("model", "is_bound"),
    [
        ("claude-sonnet-5-5", True),
        ("claude-fable-5-1", True),
        ("claude-fable-5", False),
        ("claude-opus-5", False),
        ("claude-test", False),
    ],
)
def test_new_claudes_bind_thinking_to_what_came_before(server, model, is_bound):
    tool = {"name": "t", "input_schema": SCHEMA}
    request = {"model": model, "system": "rules", "tools": [tool]}
    thought = claude_thought(server, [HELLO], **request)

    def ask(first=HELLO, thoughts=(thought,), **changes):
        history = [first, assistant(*thoughts, text("a")), HELLO]
        return post(server, "anthropic", history, **request | changes)

    marked = {"system": [text("rules", **MARK)], "tools": [tool | MARK]}
    assert ask(user(text("hello", **MARK)), **marked).status == 200
    assert ask(thoughts=(), system="other").status == 200
    assert ask(thoughts=[thought | {"thinking": "other"}]).refuses("signature")
    for reply in (ask(system="other"), ask(tools=[tool | {"name": "u"}]), ask(user(text("hi")))):
        assert reply.refuses("different conversation") if is_bound else reply.status == 200


def test_thinking_may_be_left_out_at_either_end_but_not_between(server):
    def history(*thoughts):
        turns = [(assistant(*filter(None, [each]), text("a")), HELLO) for each in thoughts]
        return [HELLO, *(message for turn in turns for message in turn)]

    a = claude_thought(server, history())
    b = claude_thought(server, history(a))
    c = claude_thought(server, history(a, b))
    with ModelServer(lambda seen: "fine") as later:
        for kept in [(a, b, c), (None, b, c), (a, b, None), (None, None, c)]:
            assert post(later, "anthropic", history(*kept)).status == 200
        assert post(later, "anthropic", history(a, None, c)).refuses("thinking block before it")


def test_from_opus_4_7_thinking_is_hidden_unless_asked_for(server):
    def shown(model, **more):
        fields = {"model": model, "thinking": {"type": "adaptive", **more}}
        return claude_thought(server, [HELLO], **fields)["thinking"]

    assert shown("claude-opus-4-6") == shown("claude-opus-4-7", display="summarized") != ""
    assert shown("claude-opus-4-7") == shown("claude-opus-4-6", display="omitted") == ""
    assert "event: ping" in post(server, "anthropic").text


def test_gemini_wants_the_signatures_of_the_current_turn(server):
    reply = post(server, "gemini")
    first, second = (each for delta in reply.deltas for each in delta.get("tool_calls", ()))
    assert "extra_content" not in second
    assert ("A long" in reply.text, "index" in first) == (False, False)
    assert reply.events[-1]["choices"][0]["finish_reason"] == "stop"

    def ask(extra, *rest, **fields):
        history = [HELLO, *chat_round(on_call=extra and {"extra_content": extra}), *rest]
        return post(server, "gemini", history, **fields)

    assert ask(first["extra_content"]).status == ask(PLACEHOLDER).status == 200
    assert ask(None, HELLO).status == ask(None, model="gemini-2.5-flash").status == 200
    assert "missing a thought_signature" in ask(None).json[0]["error"]["message"]
    assert ask({"google": {"thought_signature": "made up"}}).refuses("Corrupted")
    assert ask(first["extra_content"], model="gemini-3.7-flash").refuses("Corrupted")


def test_openrouter_wants_reasoning_details_merged_or_left_out(server):
    deltas = post(server, "openrouter").deltas
    pieces = [piece for delta in deltas for piece in delta.get("reasoning_details", ())]
    merged = [pieces[-1] | {"text": "A long thought"}]

    def ask(first=HELLO, **more):
        return post(server, "openrouter", [first, *chat_round(**more)])

    assert ask(user(text("hello", **MARK)), reasoning_details=merged).status == 200
    assert ask(user(text("hi")), reasoning="A long thought").status == 200
    assert {seen.messages[1].reasoning for seen in server.requests[1:]} == {"A long thought"}
    assert ask(user(text("hi")), reasoning_details=merged).refuses("different conversation")
    error = ask(reasoning_details=pieces).json["error"]
    assert error["message"] == "Provider returned error"
    assert "Invalid `signature`" in error["metadata"]["raw"]


def test_mistral_is_strict_about_fields_ids_and_order(server):
    def ask(*history, **fields):
        return post(server, "mistral", [HELLO, *history], **fields)

    reply = ask()
    thoughts = [part for delta in reply.deltas[1:3] for part in delta["content"]]
    assert "usage" in reply.events[-1]
    assert ask(*chat_round(content=thoughts), assistant(text("a")), HELLO).status == 200
    assert server.requests[-1].messages[1].reasoning == "A long thought"
    assert ask(*chat_round(), HELLO).refuses("Unexpected role 'user' after role 'tool'")
    assert ask(*chat_round("call_1234")).refuses("with a length of 9")
    assert ask(*chat_round(reasoning_content="hm")).refuses("extra_forbidden", 422)
    (detail,) = ask(stream_options={"include_usage": True}).json["message"]["detail"]
    assert detail["loc"] == ["body", "stream_options"]
    assert post(server, "groq", [HELLO, *chat_round(content=thoughts)]).refuses("'thinking'")


def test_groq_refuses_a_property_that_it_does_not_know(server):
    history = [HELLO, *chat_round(reasoning_content="hm")]
    assert post(server, "groq", history).refuses("property 'reasoning_content' is unsupported")
    assert post(server, "groq", [HELLO, *chat_round(reasoning="hm", content=None)]).status == 200


@pytest.mark.parametrize(
    ("local", "owner", "listed", "words"),
    [
        (None, "system", None, "maximum context length is 100"),
        ("vllm", "vllm", 100, "maximum context length is 100"),
        ("llama.cpp", "llamacpp", None, "exceeds the available context size (100 tokens)"),
    ],
)
def test_a_local_server_tells_its_window_in_its_own_way(local, owner, listed, words):
    with ModelServer([], window=100, local=local) as server:
        (model,) = send(server, "/openai/v1/models").json["data"]
        props = send(server, "/openai/props")
        assert post(server, "openai", [{"role": "user", "content": "x" * 400}]).refuses(words)
    assert (model["id"], model["owned_by"]) == ("gpt-test", owner)
    assert model.get("max_model_len") == listed
    if local == "llama.cpp":
        assert props.json["default_generation_settings"]["n_ctx"] == 100
    else:
        assert props.status == 404


def test_lookups_need_the_key_where_the_vendor_does_and_use_no_step():
    statuses = {
        "/anthropic/v1/models": 401,
        "/anthropic/v1/models/claude-opus-5-6": 401,
        "/openai/v1/models": 401,
        "/openrouter/api/v1/models": 200,
        "/openrouter/api/v1/model/anthropic/absent": 404,
        "/ollama/api/ps": 200,
        "/groq/openai/v1/models": 404,
        "/": 404,
    }
    with ModelServer([]) as server:
        assert {
            path: send(server, f"{path}?a=1", headers={}).status for path in statuses
        } == statuses
    assert (server.lookups, server.requests, server.refusals) == (list(statuses), [], [])


@pytest.mark.parametrize("wire", PATHS)
def test_the_official_types_refuse_an_unknown_key_at_any_depth(official, server, wire):
    part = {"type": "input_text" if wire == "responses" else "text", "text": "a", "odd": 1}
    history = [user(without(part, "odd"), part)]
    assert post(official, wire, history).refuses("0.content.1.odd: this key is unknown")
    assert post(server, wire, history).status == 200
    assert post(official, wire, odd=1).status in (400, 422)
    assert (len(official.refusals), official.requests) == (2, [])


@pytest.mark.parametrize(
    ("wire", "fields", "refusal"),
    [
        ("openai", {"max_tokens": "9"}, "max_tokens"),
        ("openai", {"max_tokens": True}, "max_tokens"),
        ("openai", {"reasoning_effort": "off"}, "reasoning_effort"),
        ("openai", {"tools": [without(TOOLS[0], "type")]}, "tools.0.type"),
        ("openai", thinking("enabled"), None),
        ("openai", thinking("enabled") | {"model": "gpt-5.5"}, "thinking"),
        ("responses", {"tools": [without(FLAT, "strict")]}, "tools.0.strict"),
        ("responses", {"include": ["reasoning"]}, "include.0"),
        ("responses", {"include": ["reasoning.encrypted_content"]}, None),
        ("anthropic", thinking("enabled") | {"model": "m"}, "thinking.budget_tokens"),
        ("deepseek", thinking("enabled"), None),
        ("openrouter", {"reasoning": {"effort": "off"}}, "reasoning.effort"),
        ("openrouter", {"reasoning": {"effort": "low"}, **MARK}, None),
        ("mistral", {"reasoning_effort": "off"}, "reasoning_effort"),
        ("mistral", {"messages": [user({"type": "odd", "text": "a"})]}, "messages.0.content"),
        ("groq", {"reasoning_effort": "max"}, "reasoning_effort"),
        ("groq", {"stream_options": {"include_usage": True}}, None),
        (
            "gemini",
            {"messages": [HELLO, *chat_round(reasoning="a"), HELLO]},
            "messages.1.reasoning",
        ),
        ("ollama", {"messages": [HELLO, *chat_round(reasoning="a")]}, None),
    ],
)
def test_the_official_types_judge_values(official, wire, fields, refusal):
    reply = post(official, wire, **fields)
    assert reply.refuses(f"types refuse {refusal}") if refusal else reply.status == 200, reply
