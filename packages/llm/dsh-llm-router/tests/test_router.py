import pytest

from dsh_kernel import DshError
from dsh_llm import LLM_STREAM, CallConfig, Llm, LlmError, Request

REQUEST = Request(CallConfig.parse("queued/a/b"), [])


async def test_names_are_claimed_all_or_nothing(bench):
    async with bench() as b:
        llm = b.scope.get(Llm)
        with (
            pytest.raises(DshError, match="queued"),
            llm.register_adapter(["new", "queued"], b.model),
        ):
            pass
        with pytest.raises(LlmError, match="This profile has: queued"):
            llm.adapter("new")


async def test_an_adapters_exception_is_a_model_failure_but_a_listeners_is_not(bench):
    async def broken(call, rest):
        raise KeyError("mine")

    async with bench() as b:
        b.model.replies.append(OSError("boom"))
        with pytest.raises(LlmError, match="OSError: boom"):
            await b.scope.get(Llm).stream(REQUEST)
        with b.scope.events.around(LLM_STREAM, broken), pytest.raises(KeyError):
            await b.scope.get(Llm).stream(REQUEST)
