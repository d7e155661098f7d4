"""The suite must fail an adapter that breaks a promise."""

from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import pytest

from dsh_kernel import Mount, open_scope
from dsh_llm import Adapter, CallConfig, Llm, LlmError, Reply, Text, ToolCall, Usage
from dsh_llm_openai import llm_openai
from dsh_llm_router import llm_router
from dsh_testing.model_server import ModelServer
from dsh_testing.suites.llm import LlmSuite


async def never_streams(ask, on_delta):
    return await ask(lambda _: None)


async def retries(ask, on_delta):
    with suppress(LlmError):
        return await ask(on_delta)
    return await ask(on_delta)


async def hides_failures(ask, on_delta):
    with suppress(LlmError):
        return await ask(on_delta)
    return Reply((Text(text="Half"),), "stop")


async def counts_the_cache_twice(ask, on_delta):
    reply = await ask(on_delta)
    return replace(reply, usage=reply.usage + Usage(input_tokens=reply.usage.cache_read_tokens))


async def repairs_arguments(ask, on_delta):
    reply = await ask(on_delta)
    return replace(reply, content=(ToolCall(id="c", name="read", arguments='{"path": "a"}'),))


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        (never_streams, LlmSuite.test_text_arrives_unchanged_and_is_streamed),
        (retries, LlmSuite.test_a_failure_is_reported_and_not_retried),
        (hides_failures, LlmSuite.test_a_cut_stream_is_no_answer),
        (hides_failures, LlmSuite.test_reasoning_alone_is_an_empty_response),
        (counts_the_cache_twice, LlmSuite.test_cached_tokens_are_counted_once),
        (repairs_arguments, LlmSuite.test_broken_arguments_are_kept_and_spoil_nothing),
    ],
)
async def test_a_broken_adapter_fails(fault, check, monkeypatch):
    async with open_scope(Mount("llm", llm_router), Mount("llm-openai", llm_openai)) as scope:
        sound = scope.get(Llm).adapter("openai")

        class Broken(Adapter):
            async def stream(self, request, on_delta):
                return await fault(lambda listener: sound.stream(request, listener), on_delta)

        @asynccontextmanager
        async def connect(script):
            with ModelServer(script, key=None) as server:
                monkeypatch.setenv("OPENAI_BASE_URL", server.env["OPENAI_BASE_URL"])
                yield Broken(), CallConfig.parse("openai/m")

        with pytest.raises((AssertionError, pytest.fail.Exception)):
            await check(LlmSuite(), connect)
