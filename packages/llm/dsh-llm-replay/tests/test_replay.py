import json
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from dsh_llm import CallConfig, Failure, LlmError, Message, Request, Source, Text, ToolCall
from dsh_llm_replay import ReplayAdapter
from dsh_session import AssistantAttempt, AssistantMessage, SessionEvent, SessionHeader
from dsh_testing.model_server import Raw
from dsh_testing.suites.llm import Conversation, LlmSuite


def written(step):
    if isinstance(step, Raw):
        return {"error": {"code": "SERVER", "message": step.pieces[0].decode()}}
    is_cut = step.fault and not step.fault.resumes
    return {
        "text": step.text,
        "reasoning": step.reasoning,
        "calls": [{"name": name, "arguments": text} for name, text in step.calls],
        "usage": step.usage and step.usage.model_dump(),
        "truncated": step.out_of_tokens,
        "hang": bool(step.fault and step.fault.resumes),
        "error": {"code": "STREAM_CLOSED", "message": "Cut"} if is_cut else None,
    }


@pytest.fixture
def playing(tmp_path):
    def playing(content):
        path = tmp_path / "a model.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return ReplayAdapter(), CallConfig.parse(f"replay/{path}")

    return playing


class TestReplay(LlmSuite):
    @pytest.fixture
    def connect(self, playing):
        @asynccontextmanager
        async def connect(script):
            yield playing([written(step) for step in script])

        return connect


def log(*records):
    events = [SessionEvent(seq, 0, record).to_json() for seq, record in enumerate(records)]
    return b"\n".join([SessionHeader().model_dump_json().encode(), *events, b""])


def said(*content, **more):
    message = Message(role="assistant", content=content, source=Source(kind="model"))
    return AssistantMessage(turn=1, step=1, message=message, **more)


async def test_cursors_are_per_session_and_purpose_and_leftovers_are_reported(playing):
    adapter, config = playing([{"text": "1"}, {"text": "T", "purpose": "title"}, {"text": "2"}])

    async def ask(**changes):
        request = replace(Request(config, (), session_id="a"), **changes)
        return (await adapter.stream(request, lambda _: None)).content[0].text

    assert [await ask(), await ask(), await ask(purpose="title")] == ["1", "2", "T"]
    adapter.assert_consumed()
    with pytest.raises(LlmError, match="no turn step 3"):
        await ask()
    assert await ask(session_id="b") == "1"
    with pytest.raises(LlmError, match="Session b left 2 "):
        adapter.assert_consumed()


async def test_a_log_plays_its_calls_interruptions_and_only_its_final_failures(playing):
    busy = Failure(code="SERVER", message="Busy")
    read = ToolCall(id="c1", name="read", arguments="{}")
    records = [
        AssistantAttempt(turn=1, step=1, failure=busy),
        said(read),
        said(read),
        said(Text(text="Hal"), interrupted=True),
        AssistantAttempt(turn=2, step=1, failure=busy),
    ]
    chat = Conversation(playing(log(*records) + b'{"type": "torn'))
    assert (await chat.ask()).content == (read,)
    assert (await chat.ask()).content[0].id != "c1"
    assert [(await chat.fail()).code for _ in range(3)] == [
        "ABORTED",
        "ABORTED",
        "REPLAY_EXHAUSTED",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", ['[\n{"text": "é"}\n]\n', log(said(Text(text="é"))).decode()], ids=["script", "log"]
)
async def test_files_play_as_editors_save_them(playing, text, encoding):
    chat = Conversation(playing(text.replace("\n", "\r\n").encode(encoding)))
    assert (await chat.ask()).content == (Text(text="é"),)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "header"),
        (b'{"text": "hi"}', "header"),
        (b'{"version": 99}\n', "newer dsh"),
        (b'{"version": 1}\nrubbish\n{}\n', "line 2"),
        (b'{"version": 1}\n{"type": "assistant/message", "data": {}}\n', "line 2: turn"),
        (b'[{"text": "hi"},]', "line 1"),
        (b'[{"text": "hi"}, {"txt": "hi"}]', "step 2: txt"),
        (b'[{"calls": [{"name": ""}]}]', "step 1: name"),
        (b"[" * 1000, "recursion"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_bad_file_is_explained(playing, content, complaint):
    error = await Conversation(playing(content)).fail()
    assert error.code == "INVALID_REPLAY"
    assert complaint in str(error)


async def test_a_folder_or_a_missing_file_is_explained(tmp_path):
    for path in (tmp_path, tmp_path / "absent"):
        error = await Conversation((ReplayAdapter(), CallConfig.parse(f"replay/{path}"))).fail()
        assert f"{path}: there is no such file" in str(error)
