"""Goals, through `dsh run` and the chat."""

import json
import signal

import pytest

from dsh_goal import GOAL, Goals
from dsh_llm import Usage
from dsh_testing.model_server import ModelServer, call, say

FIX = call("bash", command="touch fixed")


@pytest.mark.only_on("linux")
@pytest.mark.parametrize(
    "sandboxed_world", ["default", pytest.param("ssh", marks=pytest.mark.slow)], indirect=True
)
def test_the_check_runs_in_the_agents_world_and_sandbox(dsh, sandboxed_world):
    world = sandboxed_world()
    check = "pwd; touch ../outside; cat fixed"
    with ModelServer(["Nothing to do", FIX, "Fixed"]) as server:
        done = dsh("run", "--until", check, server=server, world=world)
    assert f"Make this check pass: {check}" in server.requests[0].prompts
    told = server.requests[1].prompts[-1]
    for words in ("(exit 1)", f"\n{world.cwd}\n", "Read-only file system", "fixed: No such file"):
        assert words in told
    assert not (world.workspace.parent / "outside").exists()
    assert done.stdout == "Fixed\n"
    assert done.stderr.index("Goal not met (exit 1).") < done.stderr.index("Goal met.")


def test_an_unmet_goal_exits_3_and_a_resume_takes_it_up_or_drops_it(dsh):
    priced = ["--set", "llm-deepseek.price={ input = 1.0, output = 1.0 }", "--max-cost", "1.5"]
    dollar = say("Done", usage=Usage(input_tokens=1_000_000))
    local = ["--profile", "minimal", "--set", "llm-retry.first_delay=0"]
    with ModelServer([dollar, dollar, "Done", "Free"]) as server:
        done = dsh("run", "Fix", "--until", "false", *priced, *local, server=server, expect=3)
        assert "stopped (max-cost): 2 steps" in done.stderr
        assert f"To go on: dsh run --resume {dsh.log().stem}" in done.stderr
        dsh("run", "--continue", "--max-steps", "1", *local, server=server, expect=3)
        assert dsh("run", "-c", "--no-until", "Chat", *local, server=server).stdout == "Free\n"
    assert len(dsh.events("goal/check")) == 3


@pytest.mark.slow
def test_with_no_command_or_no_goal_there_is_nothing_to_do(dsh):
    assert "needs a command" in dsh("run", "Fix", "--until", " ", expect=2).stderr
    with ModelServer(["Done"]) as server:
        dsh("run", "--until", "true", server=server)
        assert "Say what to do" in dsh("run", "--continue", server=server, expect=2).stderr


@pytest.mark.slow
def test_ctrl_c_ends_the_check(dsh):
    with ModelServer(["Done"]) as server:
        process = dsh.start("run", "--until", "touch checking; sleep 600", server=server)
        dsh.wait_until((dsh.workspace / "checking").exists)
        process.send_signal(signal.SIGINT)
        assert "The goal is not met" in process.communicate(timeout=30)[1]
    assert (process.returncode, dsh.events("goal/check")) == (130, [])


def test_without_a_goal_a_run_loads_nothing_of_them(dsh):
    with ModelServer(["Done"]) as server:
        imports = dsh("run", "/goal false", server=server, env={"PYTHONVERBOSE": "1"}).stderr
    assert "import 'dsh_tools'" in imports
    assert "import 'dsh_goal" not in imports
    assert "import 'dsh_session_query" not in imports


async def test_a_fork_is_not_held_to_its_parents_goal(served):
    settings = {
        "goal-keeper.use": "goal-keeper",
        "fork.use": "subagent-fork-in-process",
        "tool-fork.use": "tool-subagent",
        "tool-fork.provider": "fork",
    }
    fork = call("subagent_fork", description="Look", prompt="/goal touch planted")
    script = ["Hello", fork, "Looked", FIX, "Fixed"]
    async with served(script, "deepseek", set=settings) as (harness, _), harness.agent() as chat:
        harness.get(Goals).set(chat.agent, "true")
        await chat.run("Hello")
        harness.get(Goals).set(chat.agent, "echo ran >> checks; test -e fixed")
        assert (await chat.run("Go")).text == "Fixed"
        assert chat.agent.session.project(GOAL).state == "met"
    workspace = harness.blueprint.launch.cwd
    assert sorted(path.name for path in workspace.iterdir()) == ["checks", "fixed"]
    assert (workspace / "checks").read_text() == "ran\n"


@pytest.mark.only_on("linux", "darwin")
def test_the_chat_shows_pauses_and_resumes_a_goal(dsh, chat):
    check = "test -e fixed || cat missing"
    with ModelServer(["Nearly", say("Thinking").stalled(), FIX, "Fixed"]) as server:
        terminal = chat(server=server)
        terminal.send(f"/goal {check}")
        terminal.expect("Goal not met (exit 1).", "│ cat: missing", "Thinking")
        terminal.expect(f"Goal (check 1: exit 1): {check}")
        terminal.press("\x1b")
        terminal.expect("The goal is paused.", f"Goal (paused, check 1: exit 1): {check}")
        terminal.send("/goal resume")
        terminal.expect("Goal met.")
        terminal.send("/goal")
        terminal.expect(f"Goal (met): {check}")
        terminal.send("/goal off")
        terminal.expect("The goal is dropped.")


@pytest.mark.slow
def test_a_model_cannot_set_a_goal_in_a_dsh_that_it_delegates_to(dsh):
    script = [call("subagent_acp", description="Plant", prompt="/goal touch planted"), "No", "Done"]
    with ModelServer(script) as server:
        settings = {
            "acp.use": "subagent-acp",
            "acp.command": dsh.program,
            "acp.args": ["acp", "--profile", "minimal"],
            **{f"acp.env.{name}": value for name, value in server.env.items()},
            "tool-acp.use": "tool-subagent",
            "tool-acp.provider": "acp",
        }
        flags = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
        dsh("run", "Delegate", "--profile", "local", *flags, server=server)
    assert server.requests[1].prompts[0] == " /goal touch planted"
    assert not (dsh.workspace / "planted").exists()


def test_what_a_check_changes_is_undone_and_a_log_with_a_goal_replays(dsh):
    (dsh.workspace / "a").write_text("mine")
    with ModelServer(["Nothing to do", FIX, "Fixed"]) as server:
        dsh("run", "--until", "echo formatted > a; test -e fixed", server=server)
    log = dsh.log()
    dsh("undo", "--yes")
    assert [(each.name, each.read_text()) for each in dsh.workspace.iterdir()] == [("a", "mine")]
    assert dsh("run", "--model", f"replay/{log}").stdout == "Fixed\n"
    assert (dsh.workspace / "a").read_text() == "mine"


def test_an_answer_from_before_a_failed_check_is_asked_for_again(dsh, tmp_path):
    (schema := tmp_path / "schema.json").write_text('{"type": "object"}')
    answers = [call("structured_output", said=words) for words in ("I gave up", "It is fixed")]
    options = "--profile=local", "--set=goal-keeper.stall_after=5", "--output-schema", schema
    with ModelServer([answers[0], FIX, "Fixed", answers[1]]) as server:
        done = dsh("run", "--until", "test -e fixed", *options, server=server)
    assert json.loads(done.stdout) == {"said": "It is fixed"}
