import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from pydantic_ai import messages as theirs

from dsh_kernel import Mount, open_scope
from dsh_llm import CallConfig, Llm, Message, Source
from dsh_llm_http.wire import Draft
from dsh_llm_pydantic_ai import PydanticAiConfig, llm_pydantic_ai
from dsh_llm_pydantic_ai._messages import fill, response_parts
from dsh_llm_router import llm_router
from dsh_testing.model_server import ModelServer, call, http_error, think
from dsh_testing.suites.llm import Conversation, LlmSuite


@pytest.fixture
def connect(monkeypatch):
    @asynccontextmanager
    async def connect(script, model="openai-chat:gpt-test", key=None, **settings):
        mount = Mount("pydantic-ai", llm_pydantic_ai, PydanticAiConfig(**settings))
        with ModelServer(script) as connect.server:
            monkeypatch.setenv("OPENAI_BASE_URL", connect.server.env["OPENAI_BASE_URL"])
            monkeypatch.setenv("OPENAI_API_KEY", key or connect.server.key)
            async with open_scope(Mount("llm", llm_router), mount) as scope:
                yield (
                    scope.get(Llm).adapter("pydantic-ai"),
                    CallConfig.parse(f"pydantic-ai/{model}"),
                )

    return connect


class TestPydanticAi(LlmSuite):
    @pytest.fixture
    def connect(self, connect):
        return connect


async def test_reasoning_goes_back(connect):
    async with connect(
        [call("read").thinking("plan A"), "Done"], "openai-chat:deepseek-x"
    ) as model:
        chat = Conversation(model)
        assert [(await chat.ask()).finish for _ in range(2)] == ["tool-calls", "stop"]
    assert connect.server.requests[1].messages[1].reasoning == "plan A"


def test_signatures_of_every_part_return_to_their_model_alone():
    signed = {"provider_name": "google", "provider_details": {"thought_signature": "abc"}}
    parts = [
        theirs.ThinkingPart("Hm", signature="s", provider_name="google"),
        theirs.TextPart("Look", **signed),
        theirs.ToolCallPart("read", "{}", "c1", **signed),
        theirs.ToolCallPart("read", "{}", "c2"),
    ]
    fill(draft := Draft(), parts)
    draft.ending = "stop"
    said = Message(
        role="assistant", content=draft.finish(())[0].content, source=Source(kind="model")
    )
    assert list(response_parts(said, is_own=True)) == parts
    assert [part.provider_details for part in response_parts(said, is_own=False)] == [None] * 3


@pytest.mark.parametrize(
    ("step", "code", "wait"),
    [
        (http_error(429, headers={"Retry-After": "2"}), "RATE_LIMIT", 2000),
        (
            http_error(400, "This model's maximum context length is 8 tokens"),
            "CONTEXT_WINDOW_EXCEEDED",
            None,
        ),
        (http_error(400), "INVALID_REQUEST", None),
        (think("Hm").cut(abrupt=True), "TRANSPORT", None),
    ],
)
async def test_failures_get_our_codes(connect, step, code, wait):
    async with connect([step]) as model:
        failure = (await Conversation(model).fail()).failure
    assert (failure.code, failure.provider_retry_after_ms) == (code, wait)


async def test_a_stalled_stream_times_out(connect):
    async with connect([think("Hm").stalled(keep_alive=0.05)], progress_timeout=0.3) as model:
        assert (await Conversation(model).fail()).code == "TIMEOUT"


async def test_a_bad_key_is_not_repeated_and_a_bad_name_is_explained(connect):
    async with connect([], key="sk-mistyped") as model:
        error = await Conversation(model).fail()
    assert (error.code, "sk-mistyped" in str(error)) == ("AUTH", False)
    async with connect([], "nobody:x") as model:
        assert "VENDOR:MODEL" in str(await Conversation(model).fail())


def test_the_library_is_not_imported_until_used():
    code = "import sys, dsh_llm_pydantic_ai; sys.exit('pydantic_ai' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
