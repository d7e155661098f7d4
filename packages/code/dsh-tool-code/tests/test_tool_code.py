"""`run_code` over a real, unconfined Python."""

import sys
from contextlib import asynccontextmanager
from functools import partial

import anyio
import pytest

from dsh_approval import APPROVAL_REQUEST, Answer, Approval, ApprovalRequest
from dsh_approval_broker import approval_broker
from dsh_code_python import PythonConfig, code_python
from dsh_kernel import Mount, provider
from dsh_llm import Message
from dsh_loop_guard import LoopGuardConfig, loop_guard
from dsh_remote_testing import python38
from dsh_session import SESSION_EVENT, InnerCalled, InnerReturned, ToolReturned, TurnEnded
from dsh_shell import Shell, ShellConfig
from dsh_subprocess_local import subprocess_local
from dsh_tool_code import CodeConfig, tool_code
from dsh_tools import PRE_EXECUTE, Ask, ToolArgs, ToolResult, Tools, tool

pytestmark = pytest.mark.only_on("linux", "darwin")

CHANNEL = "channel = tools._Tools__channel._outgoing\n"


class Args(ToolArgs):
    word: str = ""


async def echo(args: Args) -> str:
    return args.word


@pytest.fixture
def coding(bench):
    @asynccontextmanager
    async def coding(*mounts, python=sys.executable, **settings):
        async with bench(
            Mount("subprocess", subprocess_local),
            Mount("code-runner", code_python, PythonConfig(program=python)),
            Mount("tool-code", tool_code, CodeConfig(**settings)),
            *mounts,
        ) as b:
            b.run = partial(outer_result, b)
            with b.scope.get(Tools).offer(echo):
                yield b

    return coding


async def outer_result(b, code):
    await b.say("go", [("run_code", {"code": code})], "done")
    return b.records(ToolReturned)[-1]


@pytest.mark.parametrize(
    ("code", "error", "said"),
    [
        ("while True: print('x' * 999)", "PROGRAM_LIMIT", "tool-code.max_output_chars"),
        ("while True: await tools.echo()", "PROGRAM_LIMIT", "over 20 calls"),
        ("while True: await tools.echo(word='x' * 999)", "PROGRAM_LIMIT", "max_argument_chars"),
        (f"{CHANNEL}channel.write(b'hello\\n'); await tools.echo()", "PROGRAM_PROTOCOL", "hello"),
        (f"{CHANNEL}while True: channel.write(b'x' * 9999)", "PROGRAM_PROTOCOL", "Send less"),
        ("asyncio.create_task(tools.echo())\nawait tools.nope()", "PROGRAM_FAILED", "no tool"),
        ("import os; os.kill(os.getpid(), 9)", "PROGRAM_FAILED", "SIGKILL"),
        ("await tools.run_code(code='1')", "PROGRAM_FAILED", "cannot start another"),
        ("await tools.echo('word')", "PROGRAM_FAILED", "name each argument"),
    ],
    ids=lambda value: value[-25:],
)
async def test_a_bad_program_costs_one_error(coding, code, error, said):
    async with coding(max_calls=20, max_argument_chars=5000, max_output_chars=9000) as b:
        result = await b.run(code)
        assert (result.error.code, said in result.message.text) == (error, True), result
        assert len(result.message.text) < 10_000
        assert len(b.records(InnerCalled)) == len(b.records(InnerReturned)) <= 20
        assert b.records(TurnEnded)[-1].reason.kind == "completed"


async def test_a_program_that_loops_is_stopped_and_its_output_is_kept(coding):
    async with coding(timeout=2) as b:
        result = await b.run("print('so far')\nwhile True: pass")
    assert result.error.code == "TOOL_TIMEOUT"
    assert result.message.text.startswith("so far\nError: the program was stopped after 2 s")


@pytest.mark.slow
@pytest.mark.parametrize("about", ["its call", "its connection"])
async def test_waiting_for_a_person_uses_up_no_time(coding, tmp_path, about):
    async def ask(call, rest):
        return Ask("Sure?") if call.parent and about == "its call" else await rest(call)

    async def answer_late(request, rest):
        await anyio.sleep(4)
        (tmp_path / "answered").touch()
        return Answer("allowed-once")

    def connect(appended):
        if about != "its call" and isinstance(appended.event.record, InnerReturned):
            request = ApprovalRequest(b.agent, "network", "1", {}, "A host")
            tasks.start_soon(b.scope.get(Approval).request, request)

    code = (
        "import os, time\nprint(await tools.echo(word='yes'))\n"
        "while not os.path.exists('answered'): time.sleep(0.01)\nprint('and')\nwhile True: pass"
    )
    async with (
        coding(Mount("approval", approval_broker), timeout=3) as b,
        anyio.create_task_group() as tasks,
    ):
        events = b.agent.events
        with (
            events.around(PRE_EXECUTE, ask),
            events.around(APPROVAL_REQUEST, answer_late),
            events.on(SESSION_EVENT, connect),
        ):
            result = await b.run(code)
    assert result.message.text.startswith("yes\nand\nError: the program was stopped after 3 s")


async def test_an_interrupt_answers_the_inner_call_and_then_the_outer(coding):
    async def hang(args: Args) -> str:
        b.agent.cancel()
        await anyio.sleep_forever()

    async with coding() as b:
        with b.scope.get(Tools).offer(hang):
            await b.run("await tools.hang()")
    results = [(each.message.source.name, each.error.code) for each in b.records(ToolReturned)]
    assert results == [("hang", "ABORTED"), ("run_code", "ABORTED")]


async def test_context_reaches_the_model_once_and_a_tool_can_end_the_turn(coding):
    async def last(args: Args) -> ToolResult:
        return ToolResult("", context=(Message.from_plugin("hook", "Mind"),), ends_turn=True)

    async with coding() as b:
        with b.scope.get(Tools).offer(last):
            await b.run("await tools.last(); await tools.last()")
        assert [each.text for each in b.agent.session.derive_messages()[-2:]] == [
            "(no output)",
            "Mind",
        ]
    assert len(b.model.requests) == 1


async def test_the_loop_guard_counts_steps_and_sees_progress_inside_them(coding):
    counts = iter([1, 2, 3, 4])

    async def step(args: Args) -> str:
        return str(next(counts, 4))

    program = [("run_code", {"code": "for _ in range(9): await tools.echo()\nawait tools.step()"})]
    guard = Mount("loop-guard", loop_guard, LoopGuardConfig(remind_after=2, stop_after=3))
    async with coding(guard) as b:
        with b.scope.get(Tools).offer(step):
            assert (await b.say("go", *[program] * 9)).kind == "blocked"
    assert len(b.model.requests) == 6


async def test_python_38_is_enough(coding):
    code = "import sys\nprint(await tools.echo(word=sys.version[:4]))\nawait tools.nope()"
    async with coding(python=python38()) as b:
        lines = (await b.run(code)).message.text.split("\n")
    assert lines[:4] == [
        "3.8.",
        "Traceback (most recent call last):",
        '  File "<program>", line 3, in <module>',
        "    await tools.nope()",
    ]
    assert lines[4].startswith('ToolError: nope: there is no tool "nope"')


@pytest.mark.parametrize("python", ["no-such-python", "false", "echo"])
async def test_a_world_without_python_names_the_remedy(coding, python):
    async with coding(python=python) as b:
        result = await b.run("print(1)")
    assert result.error.code == "PYTHON_UNAVAILABLE"
    assert "Install Python 3.8 or later" in result.message.text


async def test_no_program_runs_beside_a_shell_that_confines_in_its_own_way(coding, tmp_path):
    class Confining(Shell):
        sandbox_mode, launch = "read-only", None

    @provider(Shell)
    async def shell():
        yield Confining(ShellConfig(), str(tmp_path))

    async with coding(Mount("shell", shell)) as b:
        assert (await b.run("open('made', 'w')")).error.code == "SANDBOX_UNAVAILABLE"
    assert not (tmp_path / "made").exists()


async def test_a_users_own_tool_of_that_name_wins(coding):
    async with coding() as b:
        with b.scope.get(Tools).register(tool(echo, name="run_code")):
            assert (await b.call("run_code", word="mine")).text == "mine"
