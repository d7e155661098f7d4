"""What every model adapter promises.

class TestMine(LlmSuite):
    @pytest.fixture
    def connect(self):
        @asynccontextmanager
        async def connect(script):
            with ModelServer(script) as server:
                yield MyAdapter(server.url), CallConfig.parse("mine/a-model")

        return connect
"""

import json
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager

import anyio
import pytest

from dsh_llm import (
    Adapter,
    CallConfig,
    Delta,
    LlmError,
    Message,
    Reasoning,
    ReasoningDelta,
    Reply,
    Request,
    Source,
    Text,
    TextDelta,
    ToolSpec,
    Usage,
)
from dsh_testing.model_server import Answer, Raw, call, calls, http_error, raw_call, say, think

Model = tuple[Adapter, CallConfig]
Connect = Callable[[Sequence[Answer | Raw]], AbstractAsyncContextManager[Model]]
"""Gives an adapter, and the settings of a call, behind which a model plays this script."""

_AWKWARD = 'A "quote", é, 漢字, 🙂, a < sign,\r\n\ndata: [DONE]\n\n\u2028 and a space '
_TOOL = ToolSpec(name="read", description="Read a file.", parameters={"type": "object"})


class Conversation:
    """Keeps a history as an agent would, and the deltas of the latest call."""

    def __init__(self, model: Model) -> None:
        self.adapter, self.config = model
        self.messages = [Message.from_user("Begin")]
        self.deltas: list[Delta] = []

    async def ask(self, on_delta: Callable[[Delta], object] | None = None) -> Reply:
        """Ask, then answer each tool call, or else tell the model to go on."""
        self.deltas = []
        request = Request(self.config, (*self.messages,), "Be brief.", [_TOOL], "conversation")
        reply = await self.adapter.stream(request, on_delta or self.deltas.append)
        source = Source(kind="model", provider=self.config.provider, model=self.config.model)
        said = Message(role="assistant", content=reply.content, source=source)
        results = [
            Message(role="tool", content=(), source=Source(kind="tool"), tool_call_id=each.id)
            for each in said.tool_calls
        ]
        self.messages += [said, *(results or [Message.from_user("Go on")])]
        return reply

    async def fail(self) -> LlmError:
        with pytest.raises(LlmError) as caught:
            await self.ask()
        return caught.value

    @property
    def said(self) -> Message:
        return next(each for each in reversed(self.messages) if each.role == "assistant")

    def streamed(self, kind: type[Delta]) -> str:
        return "".join(delta.text for delta in self.deltas if isinstance(delta, kind))


def _words(reply: Reply) -> list[tuple[str, str | None]]:
    """Without the state that a vendor may have attached."""
    return [(b.type, b.text if isinstance(b, Text | Reasoning) else None) for b in reply.content]


@pytest.mark.anyio
class LlmSuite:
    @pytest.fixture
    def connect(self) -> Connect:
        raise NotImplementedError("Give the suite a `connect` fixture")

    async def test_text_arrives_unchanged_and_is_streamed(self, connect: Connect) -> None:
        async with connect([say(_AWKWARD)]) as model:
            reply = await (chat := Conversation(model)).ask()
        assert (_words(reply), reply.finish) == ([("text", _AWKWARD)], "stop")
        assert chat.streamed(TextDelta) == _AWKWARD

    async def test_reasoning_is_kept_apart_from_the_answer(self, connect: Connect) -> None:
        async with connect([say("Yes", reasoning="Let me see")]) as model:
            reply = await (chat := Conversation(model)).ask()
        assert _words(reply) == [("reasoning", "Let me see"), ("text", "Yes")]
        assert (chat.streamed(ReasoningDelta), chat.streamed(TextDelta)) == ("Let me see", "Yes")

    async def test_calls_keep_their_order_and_have_unique_ids(self, connect: Connect) -> None:
        both = calls(call("read", path=_AWKWARD), call("read", path="b")).thinking("Two files")
        async with connect([both, both, say("Done")]) as model:
            chat = Conversation(model)
            finishes = [(await chat.ask()).finish for _ in range(3)]
        made = [each for message in chat.messages for each in message.tool_calls]
        assert finishes == ["tool-calls", "tool-calls", "stop"]
        assert [json.loads(each.arguments)["path"] for each in made] == [_AWKWARD, "b"] * 2
        assert len({each.id for each in made}) == 4

    async def test_broken_arguments_are_kept_and_spoil_nothing(self, connect: Connect) -> None:
        broken = raw_call("read", '{"path": "a')
        async with connect([broken.truncated(), broken, say("Sorry")]) as model:
            chat = Conversation(model)
            for finish in ("max-tokens", "tool-calls"):
                assert (await chat.ask()).finish == finish
                assert chat.said.tool_calls[0].arguments == '{"path": "a'
            assert (await chat.ask()).finish == "stop"

    async def test_running_out_of_tokens_is_a_reply(self, connect: Connect) -> None:
        async with connect([think("On and on").truncated(), say("Done")]) as model:
            chat = Conversation(model)
            assert [(await chat.ask()).finish for _ in range(2)] == ["max-tokens", "stop"]

    async def test_cached_tokens_are_counted_once(self, connect: Connect) -> None:
        usage = Usage(input_tokens=7, output_tokens=5, cache_read_tokens=100)
        async with connect([say("Hi", usage=usage)]) as model:
            counted = (await Conversation(model).ask()).usage
        assert counted
        assert (counted.input_tokens, counted.cache_read_tokens) == (7, 100)
        assert counted.total_tokens == 112

    async def test_reasoning_alone_is_an_empty_response(self, connect: Connect) -> None:
        async with connect([think("Hm")]) as model:
            assert (await Conversation(model).fail()).code == "EMPTY_RESPONSE"

    async def test_a_cut_stream_is_no_answer(self, connect: Connect) -> None:
        async with connect([say("Half of it").cut()]) as model:
            assert (await Conversation(model).fail()).code == "STREAM_CLOSED"

    async def test_a_failure_is_reported_and_not_retried(self, connect: Connect) -> None:
        async with connect([http_error(503, "Overloaded"), say("Back")]) as model:
            error = await (chat := Conversation(model)).fail()
            assert (error.code, "Overloaded" in str(error)) == ("SERVER", True)
            assert _words(await chat.ask()) == [("text", "Back")]

    async def test_deltas_come_early_and_cancelling_ends_the_call(self, connect: Connect) -> None:
        async with connect([say("So far").stalled(), say("Again")]) as model:
            chat = Conversation(model)
            with anyio.fail_after(60), anyio.CancelScope() as asking:
                await chat.ask(lambda _: asking.cancel())
            assert asking.cancelled_caught
            assert _words(await chat.ask()) == [("text", "Again")]
