import json
import socket
import time
import traceback
from email.utils import formatdate

import pytest

from dsh_kernel import FromEnv
from dsh_llm import LlmError
from dsh_llm_http import EndpointConfig, Vendor
from dsh_llm_http._endpoint import find_endpoint
from dsh_testing.model_server import (
    CURRENT_ROUTES,
    ModelServer,
    Raw,
    http_error,
    json_reply,
    raw_sse,
)

VENDOR = Vendor(name="v", base_url="http://v.test", url_variable="URL", key_variable="KEY")


@pytest.mark.parametrize(
    ("status", "words", "code"),
    [
        (403, "No", "AUTH"),
        (402, "Pay", "QUOTA"),
        (429, "You exceeded your current quota", "QUOTA"),
        (400, "Your credit balance is too low", "QUOTA"),
        (429, "Slow down", "RATE_LIMIT"),
        (400, "request exceeds the available context size", "CONTEXT_WINDOW_EXCEEDED"),
        (400, "Odd", "INVALID_REQUEST"),
        (413, "Big", "CONTEXT_WINDOW_EXCEEDED"),
        (400, "model_max_prompt_tokens_exceeded", "CONTEXT_WINDOW_EXCEEDED"),
        (400, "Please pass a valid API key", "AUTH"),
        (400, "reasoning_effort does not support 'max'", "UNSUPPORTED_REASONING_EFFORT"),
        (529, "Overloaded", "SERVER"),
        (404, "No such model", "HTTP_404"),
    ],
)
async def test_a_status_gets_its_code_and_keeps_the_servers_words(talk, status, words, code):
    async with talk("openai", [http_error(status, words, {"x-request-id": "r1"})]) as chat:
        failure = (await chat.fail()).failure
    assert (failure.code, failure.status, failure.request_id) == (code, status, "r1")
    assert words in failure.message


def exhausted(message, *details):
    error = {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}
    return json_reply([{"error": error}], 429)


@pytest.mark.parametrize(
    ("step", "code", "wait"),
    [
        (exhausted("You exceeded your current quota. Please retry in 2.5s."), "RATE_LIMIT", 2500),
        (exhausted("You exceeded your current quota", {"retryDelay": "2s"}), "RATE_LIMIT", 2000),
        (exhausted("You exceeded your current quota"), "RATE_LIMIT", None),
        (exhausted("Quota", {"quotaId": "RequestsPerDayPerProject"}), "QUOTA", None),
        (http_error(429, "Please try again in 1m2.5s"), "RATE_LIMIT", 62_500),
        (http_error(429, "Please try again in 20ms"), "RATE_LIMIT", 20),
        (Raw([], 413), "CONTEXT_WINDOW_EXCEEDED", None),
    ],
)
async def test_a_limit_that_passes_is_told_from_an_empty_account(talk, step, code, wait):
    async with talk("openai", [step]) as chat:
        failure = (await chat.fail()).failure
    assert (failure.code, failure.provider_retry_after_ms) == (code, wait)


@pytest.mark.parametrize("echo", ["Insufficient funds", "Invalid API key", "context size"])
async def test_words_that_an_error_repeats_are_not_its_cause(talk, echo):
    bad_call = {"message": "Failed", "code": "tool_use_failed", "failed_generation": echo}
    bad_field = {"message": {"detail": [{"msg": "Input should be a list", "input": echo}]}}
    script = [raw_sse({"error": bad_call}), json_reply({"error": bad_call}, 400)]
    script += [json_reply(bad_field, 422)]
    async with talk("openai", script) as chat:
        codes = [(await chat.fail()).code for _ in script]
    assert codes == ["MALFORMED_RESPONSE", "MALFORMED_RESPONSE", "INVALID_REQUEST"]


UPSTREAM = json.dumps({"type": "error", "error": {"message": "The real reason"}})


@pytest.mark.parametrize(
    "error",
    [
        {"message": "Provider returned error", "metadata": {"raw": UPSTREAM}},
        {"message": "Provider returned error", "metadata": {"raw": "The real reason"}},
        {"message": f"Gateway: UpstreamException - {UPSTREAM}. Model group: x"},
        {"message": json.dumps({"error": {"message": UPSTREAM}})},
    ],
)
async def test_the_deepest_reason_of_a_gateway_is_shown(talk, error):
    async with talk("openai", [json_reply({"error": error}, 400)]) as chat:
        assert "answered 400: The real reason. " in str(await chat.fail())


@pytest.mark.parametrize(
    ("route", "effort", "words"),
    [
        ("anthropic/claude-sonnet-4-5", None, ["answered 404", "`dsh models`", "was retired on"]),
        ("openai-responses/gpt-5", None, ["answered 404", "gpt-6.2-sol took its place"]),
        ("openai-responses/gpt-6.2-sol", "off", ["answered 400", "none", "has: low, medium"]),
        ("anthropic/claude-sonnet-5-5", "off", ["Choose from: low, medium, high, xhigh, max"]),
    ],
)
async def test_a_retired_model_or_a_refused_effort_gets_reason_and_remedy(
    talk, route, effort, words
):
    async with talk("openai", [], route=route) as chat:
        chat.config = chat.config.model_copy(update={"reasoning_effort": effort})
        message = str(await chat.fail())
    assert [each for each in words if each not in message] == [], message


async def test_a_wrong_key_is_named_on_every_wire(talk, current, monkeypatch):
    variable = f"{current.replace('responses', 'openai').upper()}_API_KEY"
    async with talk(current, [http_error(401)], route=CURRENT_ROUTES[current]) as chat:
        monkeypatch.setenv(variable, "sk-wrong-key")
        error = await chat.fail()
    assert (error.code, variable in str(error), "sk-wrong" in str(error)) == ("AUTH", True, False)


async def test_anthropic_takes_a_bearer_token(talk, monkeypatch):
    async with talk("anthropic", ["Hi"]) as chat:
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", chat.server.key)
        await chat.ask()
    headers = chat.server.requests[0].headers
    assert (headers["authorization"], "x-api-key" in headers) == (
        f"Bearer {chat.server.key}",
        False,
    )


@pytest.mark.parametrize("name", [name for name in CURRENT_ROUTES if name != "ollama"])
async def test_each_vendors_wording_of_a_full_window(talk, name):
    async with talk(name, [], route=CURRENT_ROUTES[name], serving={"window": 5}) as chat:
        assert (await chat.fail()).code == "CONTEXT_WINDOW_EXCEEDED"


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Retry-After": "1.5"}, 1500),
        ({"Retry-After": "9", "retry-after-ms": "20"}, 20),
        ({"Retry-After": "-3"}, 0),
        ({"Retry-After": "inf"}, 2**53),
        ({"Retry-After": "nan"}, None),
        ({"Retry-After": "soon"}, None),
        ({"Retry-After": formatdate(time.time() + 1e6, usegmt=True)}, pytest.approx(1e9, 0.01)),
    ],
)
async def test_retry_after(talk, headers, expected):
    async with talk("openai", [http_error(429, headers=headers)]) as chat:
        assert (await chat.fail()).failure.provider_retry_after_ms == expected


async def test_an_endless_error_page_is_cut_short_and_cannot_drive_the_terminal(talk):
    async with talk("openai", [Raw([b"\x1b[2J\n" + b"x" * 200_000], 502).stalled()]) as chat:
        message = str(await chat.fail())
    assert len(message) < 800
    assert message.isprintable()


async def test_keys_are_read_at_each_request_and_never_shown(talk, wire, monkeypatch):
    variable = f"{wire.upper()}_API_KEY"
    async with talk(wire, ["In"]) as chat:
        for key, code in [("sk-wrong-key", "AUTH"), ("sk-wrong\nkey", "INVALID_CREDENTIAL")]:
            monkeypatch.setenv(variable, key)
            error = await chat.fail()
            assert (error.code, variable in str(error)) == (code, True)
            assert "sk-wrong" not in "".join(traceback.format_exception(error.with_traceback(None)))
        monkeypatch.delenv(variable)
        error = await chat.fail()
        assert error.code == ("AUTH" if wire == "openai" else "MISSING_CREDENTIAL")
        assert variable in str(error)
        monkeypatch.setenv(variable, f" {chat.server.key}\r\n")
        assert (await chat.ask()).finish == "stop"


async def test_headers_are_sent_and_hidden(talk, monkeypatch):
    headers = {"X-Team": FromEnv(env="TEAM_TOKEN")}
    script = [lambda seen: http_error(400, seen.headers["x-team"])]
    async with talk("openai", script, headers=headers) as chat:
        assert "export TEAM_TOKEN=" in str(await chat.fail())
        monkeypatch.setenv("TEAM_TOKEN", "Token very-secret")
        assert "Token [hidden]" in str(await chat.fail())


async def test_a_renamed_slot_never_sends_the_vendors_key(talk):
    with ModelServer(["Hi"], key=None) as other:
        settings = {"providers": ["local"], "base_url": other.env["OPENAI_BASE_URL"] + "/"}
        async with talk("openai", [], route="local/m", **settings) as chat:
            await chat.ask()
    assert "authorization" not in other.requests[0].headers


def test_a_renamed_slot_never_sends_its_key_to_the_vendor():
    config = EndpointConfig(providers=["gateway"], api_key="the gateway's")
    with pytest.raises(LlmError, match=r"\[mine\] base_url is not set"):
        find_endpoint(VENDOR, config, "mine")


@pytest.mark.parametrize("echo", ["very%2Bsecret", "very+secret"])
def test_a_token_in_the_address_is_hidden(echo):
    config = EndpointConfig(base_url="http://v.test?v=1&key=very%2Bsecret", api_key="some key")
    said = find_endpoint(VENDOR, config, "mine").quote(f"Bad token {echo} in 1")
    assert said == "Bad token [hidden] in 1"


async def test_a_redirect_is_not_followed(talk):
    with ModelServer(["Hi"]) as other:
        moved = {"Location": other.env["OPENAI_BASE_URL"] + "/chat/completions"}
        async with talk("openai", [http_error(307, headers=moved)]) as chat:
            assert (await chat.fail()).code == "HTTP_307"
    assert not other.requests


@pytest.mark.parametrize(
    "url", ["localhost:1", "ftp://127.0.0.1", "http://", "http://127.0.0.1:x", "http://me:pw@[::1]"]
)
async def test_a_bad_address_is_explained(talk, url):
    async with talk("openai", [], base_url=url) as chat:
        error = await chat.fail()
    assert (error.code, "[llm-openai] base_url" in str(error)) == ("INVALID_BASE_URL", True)
    assert "pw" not in str(error)


async def test_a_refused_connection_names_the_variable(talk, wire, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        async with talk(wire, []) as chat:
            variable = f"{wire.upper()}_BASE_URL"
            monkeypatch.setenv(variable, f"http://127.0.0.1:{deaf.getsockname()[1]}")
            error = await chat.fail()
    assert error.code == "UNREACHABLE"
    assert f"the connection was refused. Check {variable}" in str(error)


async def test_an_unknown_host_is_explained(talk, monkeypatch):
    def not_found(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    async with talk("openai", [], base_url="http://model.invalid") as chat:
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(socket, "getaddrinfo", not_found)
        assert "the host name was not found" in str(await chat.fail())
