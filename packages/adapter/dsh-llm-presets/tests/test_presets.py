import pytest

from dsh_llm import Message, Request, Usage
from dsh_testing.model_server import call, chat_chunk, raw_sse, say
from dsh_testing.suites.llm import LlmSuite


class TestPresets(LlmSuite):
    @pytest.fixture(params=["openrouter", "mistral", "groq", "ollama"])
    def connect(self, connect_over, request):
        return connect_over(request.param)


class TestGemini(LlmSuite):
    @pytest.fixture
    def connect(self, connect_over):
        return connect_over("gemini")

    async def test_reasoning_is_kept_apart_from_the_answer(self, talk):
        """Gemini streams none, but bills it."""
        usage = Usage(input_tokens=10, output_tokens=50, reasoning_tokens=45)
        async with talk("gemini", [say("Yes", reasoning="Let me see", usage=usage)]) as chat:
            reply = await chat.ask()
        assert (chat.said.text, reply.usage.output_tokens) == ("Yes", 50)


@pytest.mark.parametrize("name", ["openrouter", "mistral", "groq", "ollama"])
async def test_reasoning_goes_back_in_the_vendors_own_field(talk, name):
    script = [call("read").thinking("plan A"), "Done"]
    async with talk(name, script, serving={"official": True}) as chat:
        await chat.ask()
        chat.messages.append(Message.from_user("And also this"))
        await chat.ask()
    seen = chat.server.requests[1]
    assert (seen.messages[1].reasoning, seen.prompts[-1]) == ("plan A", "And also this")
    assert not chat.server.refusals


@pytest.mark.parametrize(
    ("reported", "settings", "cost"),
    [
        ({"cost": 0.25}, {}, 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}, {}, 1.25),
        ({"cost": 0.25}, {"price": {"input": 7.0, "output": 0.0}}, 7),
        ({"cost": -1}, {}, 2),
    ],
)
async def test_openrouter_tells_the_cost_unless_the_profile_does(talk, reported, settings, cost):
    usage = {"prompt_tokens": 1_000_000, "completion_tokens": 0, **reported}
    script = [raw_sse(chat_chunk("stop", content="Hi"), {"usage": usage}, "[DONE]")]
    async with talk("openrouter", script, **settings) as chat:
        reply = await chat.llm.stream(Request(chat.config, chat.messages))
    assert reply.usage.cost == cost
    assert chat.server.requests[0].body["cache_control"] == {"type": "ephemeral"}


async def test_a_slot_that_already_had_a_presets_name_keeps_it(talk):
    async with talk("openai", [], providers=["ollama"], base_url="http://mine.test/v1") as chat:
        assert chat.llm.accounts()["ollama"].address == "http://mine.test/v1"
