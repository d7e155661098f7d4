"""In-process delegation, through the real command and the real sandbox."""

import re
import signal
from pathlib import Path

import pytest

import dsh_harness
from dsh_sandbox import SandboxPolicy
from dsh_subagent import Subagents, Task
from dsh_testing.model_server import ModelServer, call, say
from dsh_testing.suites.subagent import SubagentSuite, Subject

BUNDLE = Path(__file__).parents[1] / "profiles" / "bundles" / "subagents-more.toml"
TOUCH = call("bash", command="touch made", description="Make a file")


@pytest.fixture
def profile(tmp_path):
    (path := tmp_path / "delegating.toml").write_text(f'extends = ["default", "{BUNDLE}"]')
    return path


def point_at(model, monkeypatch):
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)


def two_scripts(parent, child):
    """Each agent's next step, whichever of them asks first."""
    steps = {False: iter(parent), True: iter(child)}
    return lambda seen: next(steps["Child's task" in seen.prompts])


def delegate(tool="subagent", **options):
    return call(tool, description="Do it", prompt="Child's task", **options)


class TestSpawn(SubagentSuite):
    provider = "spawn"

    @pytest.fixture
    async def subject(self, model, profile, tmp_path, monkeypatch):
        point_at(model, monkeypatch)
        async with dsh_harness.open(profile, cwd=tmp_path) as harness:
            yield Subject(harness.get(Subagents), self.provider, await harness.start_agent())


class TestFork(TestSpawn):
    provider = "fork"


def test_run_does_not_end_before_a_background_child(dsh, profile):
    def after_the_parent(seen):
        model.wait_for(lambda: any("Started subagent" in s.last_result for s in model.requests))
        return TOUCH

    parent = [delegate(run_in_background=True), "Waiting.", lambda seen: seen.prompts[-1]]
    with ModelServer(two_scripts(parent, [after_the_parent, "I made it."])) as model:
        done = dsh("run", "Go", "--profile", profile, server=model)
    assert done.stdout.endswith("It said:\nI made it.\n")
    assert (dsh.workspace / "made").exists()


def test_ctrl_c_ends_the_tree_and_says_what_was_cut_short(dsh, profile):
    script = two_scripts([delegate(run_in_background=True), "Waiting."], [say("late").stalled(1)])
    with ModelServer(script) as model:
        process = dsh.start("run", "Go", "--profile", profile, server=model)
        model.wait_for(lambda: model.stalled and len(model.requests) == 3)
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "The subagent 'Do it' was stopped unfinished" in stderr


def test_a_child_cannot_ask_for_more(dsh, profile):
    wider = {"sandbox_permissions": "danger-full-access", "justification": "I need it"}
    escape = call("bash", command="touch ../made", description="Make a file", **wider)
    script = [delegate(), escape, lambda seen: seen.last_result, lambda seen: seen.last_result]
    with ModelServer(script) as model:
        done = dsh("run", "Go", "--profile", profile, server=model)
    assert done.stdout.startswith("Error")
    assert not (dsh.workspace.parent / "made").exists()


def test_a_link_that_the_parent_makes_cannot_widen_its_child(dsh, profile):
    (outside := dsh.workspace.parent / "outside").mkdir()
    link = call("bash", command="ln -s ../outside build", description="Link")
    escape = call("bash", command="touch ../outside/made", description="Make a file")
    with ModelServer(two_scripts([link, delegate(), "Done."], [escape, "Done."])) as model:
        roots = 'sandbox-policy.writable_roots=["build"]'
        dsh("run", "Go", "--profile", profile, "--set", roots, server=model)
    assert (dsh.workspace / "build").is_symlink()
    assert not list(outside.iterdir())


@pytest.mark.parametrize("provider", ["spawn", "fork"])
async def test_a_child_follows_a_later_change_of_mode(profile, dsh, monkeypatch, provider):
    child = [TOUCH, lambda seen: seen.last_result]
    with ModelServer(two_scripts(["Hello."], child * 2)) as model:
        point_at(model, monkeypatch)
        async with (
            dsh_harness.open(profile, cwd=dsh.workspace) as harness,
            harness.agent(permission="danger-full-access") as chat,
        ):
            await chat.run("Hello")
            task, policy = Task(chat.agent, "Child's task"), harness.get(SandboxPolicy)
            await harness.get(Subagents).run(provider, task)
            (dsh.workspace / "made").unlink()
            policy.set_mode(chat.agent.session, "read-only")
            _, result = await harness.get(Subagents).run(provider, task)
    assert "Read-only file system" in result.output


def test_a_resumed_child_is_never_wider(dsh, profile):
    def run(script, *options):
        with ModelServer(script) as model:
            return dsh("run", "Go on", "--profile", profile, *options, server=model).stdout

    told = run([delegate(), "Ready.", lambda seen: seen.last_result])
    [child_id] = re.findall(r"\[subagent (\S+)\]", told)
    parent = [call("send_message", agent_id=child_id, message="Now write"), "Waiting.", "Done."]
    child = [TOUCH, lambda seen: seen.last_result]
    run(two_scripts(parent, child), "--continue", "--permission", "read-only")
    assert "Read-only file system" in run(child, "--resume", child_id)
    assert not (dsh.workspace / "made").exists()
