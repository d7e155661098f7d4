from itertools import count

import pytest

from dsh_kernel import Mount
from dsh_loop_guard import loop_guard
from dsh_tools import ToolArgs, ToolResult, Tools, ToolTraits, tool


class Args(ToolArgs):
    command: str
    description: str = ""


@pytest.fixture
async def b(bench):
    ticks = count()

    async def run(args: Args) -> ToolResult:
        """Run it."""
        if args.command.startswith("open"):
            return ToolResult.error("DENIED", "no")
        if args.command.startswith("test"):
            return ToolResult(f"1 failed in 0.{next(ticks)}s", meta={"exitCode": 1})
        if args.command.startswith("find"):
            return ToolResult("(no output)\n[exit code: 1]", meta={"exitCode": 1})
        return ToolResult(str(next(ticks)) if args.command == "next" else "fine")

    traits = ToolTraits(kind="execute", subject="command")
    async with bench(Mount("loop-guard", loop_guard)) as opened:
        with opened.scope.get(Tools).register(tool(run, traits=traits)):
            yield opened


def steps(*commands):
    return [[("run", {"command": each, "description": str(n)})] for n, each in enumerate(commands)]


def reminders(b):
    return [m.text for m in b.model.requests[-1].messages if m.source.name == "loop-guard"]


@pytest.mark.parametrize(
    ("commands", "requests", "what"),
    [
        (["ls"] * 20, 8, "the same run call with the same result"),
        (["test"] * 20, 8, "the same run call with the same result"),
        (["a", "b"] * 20, 16, "the same run call with the same result"),
        ([f"open {n}" for n in range(20)], 8, "the same error from run"),
    ],
)
async def test_a_loop_is_pointed_out_and_then_ended(b, commands, requests, what):
    ended = await b.say("go", *steps(*commands))
    assert (ended.kind, len(b.model.requests)) == ("blocked", requests)
    assert f"{what}, 8 times" in ended.reason
    assert f"{what}, 3 times" in reminders(b)[0]
    assert "your turn ends" in reminders(b)[-1]
    b.model.replies.clear()
    assert (await b.say("again", *steps(*commands[:2]), "done")).kind == "completed"


@pytest.mark.parametrize(
    "script",
    [
        steps(*["next"] * 12),
        steps(*["sleep 30; status"] * 12),
        steps(*(f"find {n}" for n in range(12))),
        steps(*(each for n in range(12) for each in (f"edit {n}", "test"))),
        [[call for step in steps(*["open"] * 12) for call in step]],
    ],
)
async def test_work_that_only_looks_alike_goes_on(b, script):
    assert (await b.say("go", *script, "done")).kind == "completed"
    assert not reminders(b)


async def test_different_commands_that_fail_alike_get_a_reminder_and_go_on(b):
    ended = await b.say("go", *steps(*(f"test -{n}" for n in range(12))), "done")
    (reminder,) = reminders(b)
    assert (ended.kind, "the same error from run" in reminder) == ("completed", True)
