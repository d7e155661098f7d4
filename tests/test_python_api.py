import anyio
import pytest
from pydantic import BaseModel

import dsh_harness
from dsh_llm import TextDelta
from dsh_session import ProfileChanged, SessionEvent, TurnEnded
from dsh_shell import Command, Shell
from dsh_testing.model_server import ModelServer, call, say


@pytest.fixture
def model(monkeypatch):
    steps = []
    with ModelServer(lambda seen: steps.pop(0)) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        server.will = lambda *more: steps.extend(more)
        yield server


def test_run_sync(model, tmp_path):
    model.will(call("write", file_path="a.txt", content="A"), "Written.")
    result = dsh_harness.run_sync("Write a file", cwd=tmp_path)
    assert (result.text, result.reason, result.steps) == ("Written.", "completed", 2)
    assert result.usage.total_tokens > 0
    assert (tmp_path / "a.txt").read_text() == "A"


def test_a_failed_turn_is_a_result_and_a_bad_profile_an_exception(tmp_path):
    result = dsh_harness.run_sync("go", cwd=tmp_path)
    assert (result.reason, result.error.code) == ("error", "MISSING_CREDENTIAL")
    with pytest.raises(dsh_harness.DshError, match="timeout"):
        dsh_harness.run_sync("go", cwd=tmp_path, set={"shell.timeout": "soon"})


async def test_any_service_is_at_hand_and_the_callers_exception_stays_bare(tmp_path):
    async def use():
        async with dsh_harness.open(cwd=tmp_path) as harness:
            raise KeyError((await harness.get(Shell).run(Command("pwd", timeout=30))).output)

    with pytest.raises(KeyError, match=tmp_path.name):
        await use()


async def test_an_agent_lives_across_turns_and_harnesses(model, tmp_path):
    model.will("One.", "Two.", "Three.")
    async with dsh_harness.open(cwd=tmp_path) as harness, harness.agent() as agent:
        await agent.run("first")
        result = await agent.run("second")
    async with (
        dsh_harness.open(cwd=tmp_path) as harness,
        harness.agent(resume=result.session_id) as agent,
    ):
        assert (await agent.run("third")).text == "Three."
    assert {"first", "second", "third"} <= set(model.requests[-1].prompts)


async def test_the_event_stream_is_typed_and_leaving_it_aborts_the_turn(model, tmp_path):
    model.will("Streamed in pieces.", say("Never finished, this one").stalled())
    async with dsh_harness.open(cwd=tmp_path) as harness, harness.agent() as agent:
        async with agent.stream("go") as stream:
            items = [item async for item in stream]
        assert "".join(i.text for i in items if isinstance(i, TextDelta)) == stream.result.text
        assert isinstance(items[-1], SessionEvent)
        assert isinstance(items[-1].record, TurnEnded)

        async with agent.stream("again") as stream:
            async for item in stream:
                if isinstance(item, TextDelta):
                    break
        assert agent.agent.session.events[-1].record.reason.kind == "aborted"


async def test_functions_are_tools_and_a_model_is_the_output(model, tmp_path):
    class Total(BaseModel):
        euros: int

    def price(item: str, count: int = 1) -> dict:
        """Look up a price."""
        return {"euros": len(item) * count}

    async def greet(name: str) -> str:
        return f"Hello, {name}"

    model.will(
        call("greet", name="shop"),
        call("price", item="tea", count=2),
        call("structured_output", euros="many"),
        call("structured_output", euros=6),
    )
    async with dsh_harness.open(cwd=tmp_path) as harness:
        result = await harness.run("Shop", tools=[price, greet], output_type=Total)
    assert result.output == Total(euros=6)
    assert model.requests[2].results == ["Hello, shop", '{"euros":6}']


async def test_agents_run_side_by_side(model, tmp_path):
    arrived, both = [], anyio.Event()

    async def meet() -> str:
        arrived.append(1)
        if len(arrived) == 2:
            both.set()
        await both.wait()
        return "met"

    model.will(call("meet"), call("meet"), "ok", "ok")
    async with dsh_harness.open(cwd=tmp_path) as harness, anyio.create_task_group() as tasks:
        for _ in range(2):
            tasks.start_soon(lambda: harness.run("go", tools=[meet]))
    assert [request.results for request in model.requests[2:]] == [["met"], ["met"]]


async def test_a_provider_is_swapped_under_a_live_agent(model, tmp_path):
    (workspace := tmp_path / "workspace").mkdir()
    outside = tmp_path / "outside"
    step = call("bash", command=f"touch {outside}", description="Try")
    model.will(step, "ok", step, "ok")
    async with dsh_harness.open(cwd=workspace) as harness, harness.agent() as agent:
        await agent.run("go")
        assert not outside.exists()
        await harness.swap({"shell.use": "bash-local"})
        assert agent.agent.session.events[-1].record == ProfileChanged(slots=("shell",))
        await agent.run("again")
    assert outside.exists()


async def test_the_latest_session_is_one_that_was_spoken_in(model, tmp_path):
    model.will("Hello")
    async with dsh_harness.open("local", cwd=tmp_path) as harness:
        spoken = await harness.run("Hi")
        async with harness.agent():
            pass
        assert await harness.latest_session() == spoken.session_id
