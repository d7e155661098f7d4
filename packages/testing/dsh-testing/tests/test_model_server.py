import http.client
import json
import re
import socket
from contextlib import closing

import pytest

from dsh_testing.model_server import ModelServer, call, http_error, say

PATHS = {
    "deepseek": "/deepseek/v1/messages",
    "anthropic": "/anthropic/v1/messages",
    "openai": "/openai/v1/chat/completions",
}
HELLO = {"role": "user", "content": "hello"}
MARKED = {"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}
TEXT = {"type": "text", "text": "a"}


def post(server, wire, messages=(HELLO,), key=None, **fields):
    key = key or server.key
    body = {"model": "m", "stream": True, "max_tokens": 9, "messages": messages, **fields}
    headers = {"Content-Type": "application/json", "anthropic-version": "2023-06-01"}
    headers |= {"Authorization": f"Bearer {key}"} if wire == "openai" else {"x-api-key": key}
    with closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
        connection.request("POST", PATHS[wire], json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def use(**changes):
    return {"type": "tool_use", "id": "c", "name": "t", "input": {}, **changes}


def result(**changes):
    return {"type": "tool_result", "tool_use_id": "c", "content": "out", **changes}


def thinking(signature):
    return {"type": "thinking", "thinking": "hm", "signature": signature}


def chat_call(arguments="{}", call_id="c", **more):
    called = {"id": call_id, "type": "function", "function": {"name": "t", "arguments": arguments}}
    return {"role": "assistant", "content": "", "tool_calls": [called], **more}


def chat_result(text="out", call_id="c"):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


@pytest.mark.parametrize(
    ("wire", "history", "complaint"),
    [
        ("anthropic", [assistant(use()), HELLO], "need results"),
        ("anthropic", [assistant(use())], "need results"),
        ("anthropic", [assistant(use()), user(TEXT, result())], "need results"),
        ("anthropic", [assistant(TEXT), user(result())], "no open call"),
        ("anthropic", [assistant(use()), user(result())] * 2, "unique"),
        ("anthropic", [assistant(use(input="{")), user(result())], "must be an object"),
        ("anthropic", [assistant(use(id="a.b:0")), user(result())], "bad characters"),
        ("anthropic", [assistant(use(name="a b")), user(result())], "tool name"),
        ("anthropic", [assistant(use()), user(result(content=[], is_error=True))], "is_error"),
        ("anthropic", [assistant({"type": "text", "text": " "}), HELLO], "non-whitespace"),
        ("anthropic", [assistant(), HELLO], "non-empty"),
        ("anthropic", [HELLO], "alternate"),
        ("anthropic", [assistant(thinking(""), TEXT), HELLO], "signature"),
        ("anthropic", [assistant(thinking("foreign"), TEXT), HELLO], "signature"),
        ("anthropic", [assistant(TEXT), user(*[MARKED] * 5)], "maximum of 4"),
        ("deepseek", [assistant(thinking("foreign"), TEXT), HELLO], "signature"),
        ("deepseek", [assistant(thinking("")), HELLO], "text or a tool call"),
        ("deepseek", [assistant(TEXT), HELLO], "passed back"),
        ("openai", [chat_call(), HELLO], "need results"),
        ("openai", [chat_result()], "no open call"),
        ("openai", [chat_call('{"a": "b'), chat_result()], "JSON object"),
        ("openai", [chat_call(""), chat_result()], "JSON object"),
        ("openai", [chat_call(content=None), chat_result()], "null"),
        ("openai", [chat_call(), chat_result("")], "needs content"),
        ("openai", [{"role": "assistant", "content": ""}, HELLO], "needs content"),
        ("openai", [{"role": "system", "content": "late"}], "unexpected role"),
        ("openai", [{"role": "user", "content": "\ud800"}], "malformed"),
    ],
)
def test_a_bad_history_is_refused_and_uses_no_step(wire, history, complaint):
    with ModelServer(["fine"]) as server:
        status, body = post(server, wire, [HELLO, *history])
        assert (status, complaint in body) == (400, True), body
        assert post(server, wire)[0] == 200
    assert (len(server.refusals), len(server.requests)) == (1, 1)


@pytest.mark.parametrize("wire", PATHS)
@pytest.mark.parametrize("names", [["a.b"], ["x" * 65], [""], ["twice", "twice"], []])
def test_bad_tools_are_refused(wire, names):
    schema = {"type": "object"}
    tools = [
        {"function": {"name": name, "parameters": schema}}
        if wire == "openai"
        else {"name": name, "input_schema": schema}
        for name in names
    ]
    with ModelServer(["fine"]) as server:
        assert post(server, wire, tools=tools)[0] == 400
    assert server.refusals[0].startswith("tool")


@pytest.mark.parametrize("wire", PATHS)
def test_key_and_window_are_checked(wire):
    with ModelServer(["fine"], window=100) as server:
        assert post(server, wire, key="wrong")[0] == 401
        status, body = post(server, wire, [{"role": "user", "content": "x" * 400}])
        assert (status, "maximum" in body) == (400, True)
        assert post(server, wire)[0] == 200


def test_thinking_mode_demands_the_reasoning_that_was_issued():
    with ModelServer([call("t").thinking("plan A"), "done"]) as server:
        stream = post(server, "openai", model="deepseek-x")[1]
        issued = re.search(r"call_\w+", stream)[0]

        def status(**more):
            history = [HELLO, chat_call(call_id=issued, **more), chat_result(call_id=issued)]
            return post(server, "openai", history, model="deepseek-x")[0]

        assert status() == status(reasoning_content="") == 400
        assert status(reasoning_content="plan A") == 200


def test_a_script_sees_the_same_request_on_every_wire():
    with ModelServer(lambda seen: say(seen.last_result)) as server:
        assert '"out"' in post(server, "anthropic", [HELLO, assistant(use()), user(result())])[1]
        assert '"out"' in post(server, "openai", [HELLO, chat_call(), chat_result()])[1]
    assert server.requests[0].messages == server.requests[1].messages


def test_errors_cuts_and_the_end_of_the_script():
    with ModelServer([http_error(503, "busy"), say("half").cut()]) as server:
        assert post(server, "openai")[0] == 503
        stream = post(server, "openai")[1]
        assert "half" in stream
        assert "stop" not in stream
        assert "no step 3" in post(server, "openai")[1]


def test_a_failing_script_fails_the_test():
    with pytest.raises(ZeroDivisionError), ModelServer(lambda seen: 1 / 0) as server:
        post(server, "openai")


def test_a_client_that_leaves_mid_request_is_not_refused():
    with ModelServer([]) as server:
        host, port = server.url.removeprefix("http://").split(":")
        with socket.create_connection((host, port)) as client:
            client.sendall(f"POST {PATHS['openai']} HTTP/1.1\r\nContent-Length: 9\r\n\r\n".encode())
            client.shutdown(socket.SHUT_WR)
            assert client.recv(100) == b""
    assert not server.refusals
