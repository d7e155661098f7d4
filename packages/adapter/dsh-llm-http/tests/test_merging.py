"""Old steps are merged into pieces, which must not change a byte of any request."""

import random
from dataclasses import replace

import pytest

from dsh_llm import CallConfig, Image, ImageRef, Message, Request, Source, Text, ToolCall
from dsh_llm_chat import ChatWire
from dsh_llm_http import _history
from dsh_llm_http._client import _Dialect
from dsh_llm_http._history import EncodedHistory
from dsh_llm_messages import MessagesWire
from dsh_llm_responses import ResponsesWire

CONFIG = CallConfig.parse("a/b")
CHAT = ChatWire(send_reasoning="never", max_tokens_field="max_tokens")
PICTURE = Image(
    attachment=ImageRef(attachment_id="p", media_type="image/png", bytes=1, width=1, height=1)
)


def step(chance, number):
    calls = [
        ToolCall(id=f"c{number}-{n}", name="read", arguments="{}")
        for n in range(chance.randrange(3))
    ]
    text = Text(text=chance.choice(["", "Next"]))
    yield Message(role="assistant", content=(text, *calls), source=Source(kind="model"))
    for call in calls:
        content = (chance.choice([Text(text=call.id), PICTURE]),)
        yield Message(
            role="tool", content=content, source=Source(kind="tool"), tool_call_id=call.id
        )
    if chance.random() < 0.3:
        yield Message.from_user(f"Also {number}")


@pytest.mark.parametrize(
    "wire",
    [
        MessagesWire(thinking="adaptive", send_reasoning="signed", cache_breakpoints=True),
        CHAT,
        replace(CHAT, bridges_tool_results=True),
        ResponsesWire(),
    ],
    ids=["messages", "chat", "bridged", "responses"],
)
def test_a_request_is_the_same_as_without_merging(wire, monkeypatch):
    monkeypatch.setattr(_history, "_MOST_UNMERGED", 12)
    merging, plain = EncodedHistory(wire.encode, merge=wire.merged), EncodedHistory(wire.encode)
    chance, messages = random.Random(1), [Message.from_user("Go")]
    for number in range(150):
        messages += step(chance, number)
        if number == 100:
            messages[5] = messages[5].model_copy(update={"id": "rewritten"})
        request = Request(CONFIG, (*messages,), "System", session_id="s", images={"p": b"."})
        few, every = merging.encode(request), plain.encode(request)
        sent, expected = (b"".join(wire.messages(request, t.encoded)) for t in (few, every))
        assert sent == expected
        assert few.call_ids == {call.id for each in messages for call in each.tool_calls}
    assert len(few.encoded) < len(every.encoded) / 3


def test_a_subclass_that_overrides_only_messages_gets_every_message():
    class Inheriting(ResponsesWire):
        pass

    class Overriding(ResponsesWire):
        def messages(self, request, history):
            return super().messages(request, history)

    chance = random.Random(1)
    messages = [message for number in range(100) for message in step(chance, number)]

    def pieces(wire):
        return len(_Dialect.of(wire).history.encode(Request(CONFIG, messages)).encoded)

    assert pieces(Overriding()) == len(messages)
    assert pieces(Inheriting()) == pieces(ResponsesWire()) < len(messages) / 3


def test_what_leaves_a_history_is_forgotten_but_not_for_another_session():
    encoded = []
    history = EncodedHistory(lambda message, *_: encoded.append(message.text) or (b"x", b""))
    kept, long, short, other = map(Message.from_user, ("kept", "long", "short", "other"))
    for session, messages in [
        ("s", [kept, long]),
        ("child", [other]),
        ("s", [kept, long]),
        ("s", [kept, short]),
        ("s", [kept, long]),
    ]:
        history.encode(Request(CONFIG, messages, session_id=session))
    assert encoded == ["kept", "long", "other", "short", "long"]
