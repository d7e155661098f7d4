"""What a model seals goes back only to it, and only while nothing before it has changed."""

from dataclasses import replace

import pytest

from dsh_llm import CallConfig, Message, Reasoning, Request, ToolSpec
from dsh_testing.model_server import CURRENT_ROUTES, call, http_error

BINDING = ["anthropic", "responses", "openrouter"]
TOOL = ToolSpec(name="read", description="Read a file.", parameters={"type": "object"})
STEP = call("read").thinking("plan")


def changed_result(request):
    first, answer, result, *rest = request.messages
    pruned = Message(**dict(result) | {"id": "pruned", "content": first.content})
    return replace(request, messages=[first, answer, pruned, *rest])


CHANGES = {
    "nothing": (lambda r: r, [True, True]),
    "system": (lambda r: replace(r, system="Another profile"), [False, False]),
    "tools": (lambda r: replace(r, tools=[TOOL, TOOL.model_copy(update={"name": "b"})]), [0, 0]),
    "summary": (lambda r: replace(r, messages=[Message.from_user("S"), *r.messages[3:]]), [False]),
    "pruned": (changed_result, [True, False]),
}


def sealed(seen):
    """For each call, whether what the vendor checks came back with it."""
    if seen.wire == "openrouter":
        return ["reasoning_details" in m for m in seen.body["messages"] if "tool_calls" in m]
    return [message.reasoning is not None for message in seen.messages if message.calls]


def talking(talk, name, script):
    return talk(name, script, route=CURRENT_ROUTES[name], serving={"official": True})


def request_of(chat):
    return Request(chat.config, chat.messages, "Be brief.", [TOOL])


@pytest.mark.parametrize("name", BINDING)
@pytest.mark.parametrize("change", CHANGES)
async def test_it_is_left_out_from_the_first_change_on(talk, name, change):
    apply, expected = CHANGES[change]
    async with talking(talk, name, [STEP, STEP, "Done"]) as chat:
        await chat.ask()
        await chat.ask()
        await chat.llm.stream(apply(request_of(chat)))
    assert (sealed(chat.server.requests[-1]), chat.server.refusals) == (expected, [])


@pytest.mark.parametrize("name", BINDING)
async def test_a_log_with_no_digests_goes_on_and_new_reasoning_is_kept(talk, name):
    async with talking(talk, name, [STEP, STEP, "Done"]) as chat:
        await chat.ask()
        old = [
            block.model_copy(update={"bound_to": None}) if isinstance(block, Reasoning) else block
            for block in chat.said.content
        ]
        chat.messages[1] = chat.said.model_copy(update={"content": tuple(old)})
        await chat.ask()
        await chat.ask()
    assert (sealed(chat.server.requests[-1]), chat.server.refusals) == ([False, True], [])


@pytest.mark.parametrize("name", BINDING)
async def test_state_that_the_server_refuses_is_given_up_once(talk, name):
    script = [STEP, http_error(400, "The encrypted content could not be verified"), STEP, "Done"]
    async with talking(talk, name, script) as chat:
        for _ in range(3):
            await chat.ask()
    assert [sealed(seen) for seen in chat.server.requests[1:]] == [[True], [False], [False, True]]


async def test_geminis_signature_outlives_a_compaction_and_goes_to_no_other_model(talk):
    async with talking(talk, "gemini", [STEP, STEP, "Done", "Done"]) as chat:
        await chat.ask()
        await chat.ask()
        request = CHANGES["summary"][0](request_of(chat))
        await chat.llm.stream(request)
        await chat.llm.stream(replace(request, config=CallConfig.parse("gemini/gemini-3.7-flash")))
    own, other = (seen.raw for seen in chat.server.requests[2:])
    signature = chat.said.tool_calls[0].state.encode()[1:-1]
    assert (signature in own, signature in other, chat.server.refusals) == (True, False, [])


@pytest.mark.parametrize("first", CURRENT_ROUTES)
async def test_a_conversation_moves_between_any_two_vendors(talk, current, first):
    async with talking(talk, first, [STEP] * 4) as chat:
        for name in (first, current, first, current):
            chat.config = CallConfig.parse(CURRENT_ROUTES[name])
            chat.adapter = chat.llm.adapter(chat.config.provider)
            await chat.ask()
    assert (len(chat.server.requests[-1].results), chat.server.refusals) == (3, [])
