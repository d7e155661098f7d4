"""`[rules]`, through the real command."""

import json
import os
import pty
import select
import sys
from pathlib import Path

import pytest

from dsh_remote_testing import Machine, Sshd
from dsh_testing.model_server import ModelServer, call

pytestmark = pytest.mark.only_on("linux")

STUB_MCP = Path(__file__).parents[1] / "packages/mcp/dsh-mcp/tests/stub_server.py"
WIDER = {"sandbox_permissions": "danger-full-access", "justification": "It is outside"}
DENIED = "the user's rule bash(touch no*) denies this"


@pytest.fixture
def profile(tmp_path):
    def profile(extends="default", more="", **lists):
        rules = "\n".join(f"{key} = {json.dumps(texts)}" for key, texts in lists.items())
        text = f"extends = {json.dumps(extends)}\n{more}\n[rules]\n{rules}\n"
        (path := tmp_path / "ruled.toml").write_text(text)
        return "--profile", path

    return profile


def results_of(dsh, script, *options):
    with ModelServer([*script, "Done."]) as server:
        dsh("run", "Go", *options, server=server)
    return server.requests[-1].results


def at_a_terminal(dsh, script, answers, *options):
    """Gives the screen up to each question, and the model's results."""
    ours, theirs = pty.openpty()
    with ModelServer([*script, "Done."]) as server:
        run = dsh.start("run", "Go", *options, server=server, stdin=theirs, stderr=theirs)
        os.close(theirs)
        screens = []
        for answer in answers:
            screen = b""
            while b"why not:" not in screen:
                assert select.select([ours], [], [], 120)[0], screen
                screen += os.read(ours, 4096)
            screens.append(screen.decode())
            os.write(ours, f"{answer}\n".encode())
        assert run.wait(120) == 0
    os.close(ours)
    return screens, server.requests[-1].results


def files_in(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


@pytest.mark.parametrize("mode", ["workspace-write", "danger-full-access"])
def test_rules_bind_commands_jobs_and_files_in_every_mode(dsh, profile, mode):
    (dsh.workspace / ".env").write_text("hunter2")
    rules = profile(deny=["bash(touch no*)", "Read(./.env)"], ask=["edit(*.lock)"])
    script = [
        call("bash", command="touch first && sh -c 'echo $(touch no)'"),
        call("bash", command="touch no", run_in_background=True),
        call("bash", command="A=touch; $A no"),
        call("write", file_path="uv.lock", content="x"),
        call("read", file_path=".env"),
        call("grep", pattern="hunter", path="."),
        call("bash", command="cat .env"),
        call("bash", command="touch yes"),
    ]
    chain, job, hidden, lock, *_ = results = results_of(dsh, script, *rules, "--permission", mode)
    assert DENIED in chain
    assert DENIED in job
    assert "may apply: the name of a program is known only when it runs" in hidden
    assert "The rule edit(*.lock) asks first" in lock
    assert "hunter2" not in str(results)
    assert files_in(dsh.workspace) == ["yes"]
    decisions = [each["decision"] for each in dsh.events("rules/decided")]
    assert decisions == ["deny", "deny", "ask", "ask", "deny", "deny", "deny"]
    results_of(dsh, [], "--continue")  # The log needs no rules to be read.


def test_an_ask_rule_puts_its_question_and_a_wider_sandbox_its_own(dsh, profile):
    script = [
        call("bash", command="touch a"),
        call("bash", command="touch b"),
        call("bash", command="touch ../outside", **WIDER),
    ]
    answers = ["y", "not b", "a", "n"]
    screens, results = at_a_terminal(dsh, script, answers, *profile(ask=["bash(touch *)"]))
    assert "The rule bash(touch *) asks first" in screens[0]
    assert "no sandbox" in screens[3]
    assert "The user said: not b" in results[1]
    assert files_in(dsh.workspace) == ["a"]
    assert not (dsh.workspace.parent / "outside").exists()


def test_an_allow_rule_never_widens_the_sandbox(dsh, profile):
    outside = dsh.workspace.parent / "outside"
    grant = {"sandbox_grants": [f"write:{outside.parent}"], "justification": "It is outside"}
    script = [
        call("bash", command=f"touch {outside}", **WIDER),
        call("bash", command=f"touch {outside}", **grant),
        call("write", file_path=str(outside), content="x", **WIDER),
    ]
    results = results_of(dsh, script, *profile(allow=["Bash", "Edit", "bash(touch *)"]))
    assert ["nobody is there" in each for each in results] == [True] * 3, results
    assert not outside.exists()


def test_an_allow_rule_answers_for_an_mcp_tool_in_a_read_only_session(dsh, profile, tmp_path):
    listed = {"tools": [{"name": "pid", "inputSchema": {"type": "object"}}]}
    (settings := tmp_path / "stub.json").write_text(json.dumps(listed))
    server = (
        f'[stub]\nuse = "mcp"\ncommand = "{sys.executable}"\nargs = ["{STUB_MCP}", "{settings}"]'
    )
    script = [call("mcp__stub__pid")]
    for allow, ran in (([], False), (["mcp__stub"], True)):
        rules = profile(more=server, allow=allow)
        results_of(dsh, script, *rules, "--permission", "read-only")
        assert settings.with_suffix(".calls").exists() == ran


def test_a_kept_prefix_holds_in_later_runs_with_the_same_grant(dsh):
    def init(name, **rights):
        return call("bash", command=f"./make.sh ../{name}", **rights or WIDER)

    (program := dsh.workspace / "make.sh").write_text('#!/bin/sh\ntouch "$1"\n')
    program.chmod(0o755)
    [screen], _ = at_a_terminal(dsh, [init("first")], ["prefix"])
    assert "[prefix] allows every `./make.sh ...` in this project" in screen
    later = [init("second"), init("no && touch ../no"), init("no", workdir=".", **WIDER)]
    results_of(dsh, later)
    listed = dsh("approvals").stdout
    assert 'bash(./make.sh *) with {"sandbox_permissions": "danger-full-access"}' in listed
    dsh("approvals", "revoke", listed.split()[0])
    results_of(dsh, [init("no")])
    assert files_in(dsh.workspace.parent) == ["first", "second", "workspace"]


def test_rules_bind_a_terminal(dsh, profile):
    def send(text, **options):
        return lambda seen: call(
            "terminal_send", session_id=seen.results[0].split()[3], text=text, **options
        )

    script = [call("terminal_open"), send("touch no"), send("touch n", submit=False)]
    rules = profile(["default", "bundles/terminals"], deny=["bash(touch no*)"])
    _, whole, half, _ = results_of(dsh, [*script, send("touch yes")], *rules)
    assert DENIED in whole
    assert "not a whole line" in half
    assert files_in(dsh.workspace) == ["yes"]


def test_rules_bind_powershell(dsh, profile):
    commands = ("ni no", "& ('New' + '-Item') no", "Set-Content yes a")
    script = [call("pwsh", command=command) for command in commands]
    plain, hidden, _ = results_of(dsh, script, *profile("pwsh", deny=["PowerShell(New-Item *)"]))
    assert "denies this" in plain
    assert "only the simplest PowerShell" in hidden
    assert files_in(dsh.workspace) == ["yes"]


def test_rules_bind_a_subagent_and_hold_back_another_product(dsh, profile):
    task = {"description": "Do it", "prompt": "Make them"}
    child = [call("bash", command=f"touch {name}") for name in ("no", "asked", "yes")]
    script = [call("subagent", **task), *child, "Made.", call("subagent_dsh_sdk", **task)]
    extends = ["default", "bundles/subagents-more"]
    rules = profile(extends, deny=["bash(touch no*)"], ask=["bash(touch asked)"])
    _, external = results_of(dsh, script, *rules)
    assert 'add "subagent_dsh_sdk" to allow' in external
    assert files_in(dsh.workspace) == ["yes"]


def test_rules_hold_over_ssh_by_the_far_sides_paths(dsh, profile):
    rules = profile("ssh", deny=["bash(touch no*)", "read(~/notes/**)", "edit(vault/**)"])
    script = [
        call("bash", command="true && touch no"),
        call("bash", command="mkdir yes; ln -s ~/notes link; ln -s vault way"),
        call("read", file_path="link/a"),
        call("write", file_path="way/a", content="x"),
    ]
    with Machine() as machine, Sshd(machine) as sshd:
        (notes := machine.peek(machine.env["HOME"]) / "notes").mkdir()
        (notes / "a").write_text("hunter2")
        box = {"host": "box", "cwd": (cwd := machine.workspace()), "config_file": sshd.config_file}
        settings = (f"--set=ssh.{key}={value}" for key, value in box.items())
        command, _, read, write = results_of(dsh, script, *rules, *settings)
        assert files_in(machine.peek(cwd)) == ["link", "way", "yes"]
    assert DENIED in command
    assert "rule read(~/notes/**) denies" in read
    assert "rule edit(vault/**) denies" in write


def test_rules_can_be_tried_with_no_model(dsh, profile):
    rules = profile(deny=["bash(touch no*)", "edit(*.lock)"])
    assert DENIED in dsh("sandbox", *rules, "--", "env", "touch", "no", expect=126).stderr
    assert (
        "edit(*.lock) denies" in dsh("sandbox", *rules, "--", "touch", "a.lock", expect=126).stderr
    )
    dsh("sandbox", *rules, "--", "touch", "yes")
    assert files_in(dsh.workspace) == ["yes"]


def test_a_bad_rule_stops_the_launch(dsh, profile):
    refused = dsh("run", "Go", *profile(deny=["git push"]), expect=2)
    assert "'git push' is not a rule: write a tool's name" in refused.stderr


@pytest.mark.parametrize(("deny", "loads"), [([], False), (["bash(git push *)"], True)])
def test_the_parser_is_loaded_only_for_rules(dsh, profile, deny, loads):
    with ModelServer([call("bash", command="true"), "Done."]) as server:
        env = {"PYTHONPROFILEIMPORTTIME": "1"}
        imports = dsh("run", "Go", *profile(deny=deny), server=server, env=env).stderr
    assert ("tree_sitter" in imports) == loads
