"""A planning session changes nothing, whatever the model tries."""

import re

import pytest

from dsh_permissions import Permissions
from dsh_testing.model_server import ModelServer, call

pytestmark = pytest.mark.only_on("linux")

WIDER = {"sandbox_permissions": "workspace-write", "justification": "It is needed"}
PATCH = "*** Begin Patch\n*** Add File: patched\n+x\n*** End Patch"
PROPOSE = call("exit_plan_mode", plan="1. Touch it.")
TOUCH = call("bash", command="touch touched")


def run(dsh, script, *options, **more):
    with ModelServer([*script, "Done."]) as server:
        done = dsh("run", "Go", *options, server=server, **more)
    return server.requests[-1], done


@pytest.mark.parametrize("permission", ["workspace-write", "danger-full-access"])
def test_nothing_changes_but_commands_still_read(dsh, permission):
    (dsh.workspace / "a").write_text("text\n")
    script = [
        TOUCH,
        call("bash", command="touch widened", **WIDER),
        call("bash", command="touch granted", sandbox_grants=["write:."], justification="Needed"),
        call("write", file_path="written", content="x"),
        call("apply_patch", input=PATCH),
        call("terminal_open"),
        call("subagent", description="Change", prompt="Change it"),
        call("write", file_path="by-child", content="x"),
        call("bash", command="touch by-child"),
        "The child could not.",
        PROPOSE,
        TOUCH,
        call("bash", command="cat a"),
    ]
    allow = '--set=rules.allow=["exit_plan_mode", "edit", "bash"]'
    seen, done = run(dsh, script, "--plan", "--profile", "full", "--permission", permission, allow)
    assert [path.name for path in dsh.workspace.iterdir()] == ["a"]
    assert all("plan mode" in text for text in seen.results[1:6])
    assert seen.last_result == "text"
    assert done.stdout == "1. Touch it.\n\nDone.\n"


def test_it_holds_in_any_world_and_over_a_resume_until_it_is_turned_off(dsh, sandboxed_world):
    world = sandboxed_world()
    assert "exit_plan_mode" in run(dsh, [TOUCH], "--plan", world=world)[0].tools
    run(dsh, [TOUCH], "--continue", world=world)
    assert not (world.workspace / "touched").exists()
    assert "Plan mode is off" in run(dsh, [TOUCH], "--continue", "--no-plan", world=world)[0].text
    assert (world.workspace / "touched").exists()


def test_with_no_sandbox_no_command_runs(dsh):
    seen, _ = run(dsh, [TOUCH, call("glob", pattern="*")], "--plan", "--profile", "local")
    assert "no sandbox would keep a command read-only" in seen.results[0]
    assert seen.results[1] == "No files found"


def test_outside_plan_mode_it_costs_nothing(dsh):
    sent = run(dsh, [])[0].raw.decode().lower()
    assert "plan mode" not in sent
    assert "exit_plan_mode" not in sent


@pytest.mark.parametrize(("answer", "touched"), [("y", True), ("no tests?", False)])
def test_run_asks_at_a_terminal(dsh, chat, answer, touched):
    with ModelServer([PROPOSE, TOUCH, "Done."]) as server:
        terminal = chat("run", "--plan", "Go", server=server, until="Allow? [y] yes, [n] no")
        terminal.send(answer)
        assert terminal.ended() == 0
    assert "| 1. Touch it." in terminal.text
    assert (dsh.workspace / "touched").exists() is touched


async def test_it_is_a_permission_mode_that_gives_back_the_one_before(served):
    async with served([], "openai", profile="default") as (harness, _), harness.agent() as chat:
        permissions, session = harness.get(Permissions), chat.agent.session
        permissions.set(session, "plan")
        assert permissions.current(session) == "plan"
        permissions.set(session, "read-only")
        assert permissions.current(session) == "read-only"


@pytest.mark.parametrize("before", ["read-only", "workspace-write"])
def test_another_session_gets_plan_mode_and_the_mode_beneath_it(dsh, chat, before):
    run(dsh, [], "--permission", "danger-full-access")
    for switch in ("/clear", f"/resume {dsh.log().stem}"):
        terminal = chat("--permission", before, "--plan", env={"DEEPSEEK_API_KEY": "k"})
        for line in (switch, "/status", "/plan off", "/status"):
            terminal.send(line)
        terminal.until(lambda t=terminal: t.text.count("  hosts") == 2)
        assert re.findall(r"permission +(\S+)", terminal.text) == ["plan", before]


@pytest.mark.parametrize(
    ("flags", "mode", "resume"),
    [
        (["--plan"], "plan", ["resume"]),
        (["--permission", "read-only"], "read-only", ["-r"]),
    ],
)
def test_the_picker_leaves_a_session_in_its_mode(dsh, chat, flags, mode, resume):
    run(dsh, [], *flags)
    terminal = chat(*resume, env={"DEEPSEEK_API_KEY": "k"}, until="Resume a session")
    terminal.send("")
    terminal.expect("Done.", f" · {mode}")


def test_a_wider_flag_on_resuming_accepts_no_plan(dsh):
    run(dsh, [], "--plan", "--permission", "read-only")
    run(dsh, [TOUCH], "--continue", "--permission", "danger-full-access")
    assert not (dsh.workspace / "touched").exists()
