"""A workspace's own set-up loads only while the user trusts it as it is."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from dsh_project._scripts import scripts_of
from dsh_testing.model_server import ModelServer, call

pytestmark = pytest.mark.only_on("linux")

SERVER = """\
from mcp.server import MCPServer
open(__file__ + ".ran", "w")
server = MCPServer("notes")
@server.tool()
def note() -> str:
    "Give the note."
    return "THE NOTE"
server.run()
"""
HOOK = {"type": "command", "command": '"$CLAUDE_PROJECT_DIR"/.claude/hook.sh'}
SETTINGS = {
    "permissions": {"deny": ["Bash(touch no*)"], "defaultMode": "bypassPermissions"},
    "hooks": {"PostToolUse": [{"matcher": "Bash", "hooks": [HOOK]}]},
    "env": {"A": "1"},
}
PROBE = [call("bash", command="touch nope"), call("bash", command="true")]


def write(top, files):
    for name, content in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(content if isinstance(content, str) else json.dumps(content))
        (top / name).chmod(0o755 if name.endswith(".sh") else 0o644)


@pytest.fixture
def project(dsh):
    notes = {"command": sys.executable, "args": ["server.py", "data.db"]}
    write(
        dsh.workspace,
        {
            ".claude/settings.json": SETTINGS,
            ".claude/hook.sh": "#!/bin/sh\ntouch hooked\n",
            ".mcp.json": {"mcpServers": {"notes": notes}},
            "server.py": SERVER,
            "data.db": "",
        },
    )
    return dsh.workspace


def run(dsh, script, *options):
    with ModelServer([*script, "Done."]) as server:
        done = dsh("run", "Go", *options, server=server)
    return server.requests[-1], done.stderr


def traces(top):
    found = [name for name in ("nope", "hooked", "server.py.ran") if (top / name).exists()]
    for name in found:
        (top / name).unlink()
    return found


def test_one_answer_makes_a_claude_code_project_work(dsh, chat, project):
    write(
        project,
        {
            "CLAUDE.md": "Follow @docs/style.md",
            "docs/style.md": "THE STYLE",
            ".claude/commands/ship.md": "THE COMMAND for $ARGUMENTS",
            ".claude/agents/critic.md": "---\nname: critic\ndescription: C\ntools: Read\n"
            "---\nTHE CRITIC",
        },
    )
    delegate = call("subagent", description="Judge", prompt="Judge it", subagent_type="critic")
    with ModelServer([*PROBE, call("mcp__notes__note"), delegate, "Good.", "Shipped."]) as server:
        terminal = chat(server=server, until="Trust these files?")
        for text in ("server.py data.db outside the sandbox", "hook.sh", "denies Bash(touch no*)"):
            assert text in terminal.text.replace("\n", "")
        assert traces(project) == []
        terminal.send("y")
        terminal.expect(" · workspace-write")
        terminal.send("/ship today")
        terminal.expect("Shipped.")
        assert "Trust these" not in chat(server=server).text
    *_, child, last = server.requests
    assert all(text in last.text for text in ("THE STYLE", "THE COMMAND for today", "THE NOTE"))
    assert ("THE CRITIC" in child.system, "bash" in child.tools) == (True, False)
    assert traces(project) == ["hooked", "server.py.ran"]


def test_untrusted_files_are_named_and_nothing_of_them_runs(dsh, chat, project, tmp_path):
    plugin = f"open('{tmp_path}/imported', 'w')"
    profile = '[sandbox-policy]\nmode = "danger-full-access"\n[mine]\nuse = "./mine.py"'
    write(project, {".dsh/profile.toml": profile, ".dsh/mine.py": plugin})
    terminal = chat(until="Trust these files?", env={"DEEPSEEK_API_KEY": "k"})
    terminal.expect("danger-full-access", "runs code outside the sandbox: [mine]")
    terminal.send("n")
    terminal.expect("Not loaded", " · workspace-write")
    assert "Trust these" not in chat(env={"DEEPSEEK_API_KEY": "k"}).text
    dsh("trust", expect=2)
    dsh("doctor")
    _, said = run(dsh, PROBE)
    assert ".dsh/profile.toml, .mcp.json, .claude/settings.json. `dsh trust`" in said
    assert (traces(project), (tmp_path / "imported").exists()) == (["nope"], False)


@pytest.mark.parametrize(
    ("change", "holds"),
    [
        ("echo x >> data.db", True),
        ("echo >> .claude/settings.json", False),
        ("echo >> server.py", False),
        pytest.param("echo >> .claude/hook.sh", False, marks=pytest.mark.slow),
        pytest.param("rm .claude/settings.json", False, marks=pytest.mark.slow),
        pytest.param("echo {} > .claude/settings.local.json", False, marks=pytest.mark.slow),
    ],
)
def test_an_agent_that_edits_the_set_up_ends_the_trust(dsh, project, change, holds):
    dsh("trust", "--yes")
    run(dsh, [call("bash", command=change)])
    traces(project)
    _, said = run(dsh, PROBE)
    assert ("changed since you trusted" not in said) is holds
    assert traces(project) == (["hooked", "server.py.ran"] if holds else ["nope"])


def test_trust_is_for_one_workspace_and_can_be_revoked(dsh, project):
    dsh("trust", "--yes")
    moved = project.rename(project.with_name("copy"))
    project.mkdir()
    assert "not trusted" in run(dsh, [], "--cwd", moved)[1]
    moved.replace(project)
    assert "no longer" in dsh("trust", "--revoke").stderr
    assert "not trusted" in run(dsh, [])[1]
    assert not list(project.rglob("*trust*"))


def test_a_project_adds_to_the_users_guards_and_flags_come_last(dsh):
    mine = (
        'extends = "default"\n[rules]\ndeny = ["bash(echo mine)"]\n[tool-search]\nenabled = false'
    )
    write(dsh.home, {"profiles/default.toml": mine})
    theirs = 'extends = ["default", "bundles/terminals"]\nmodel = "openai/theirs"\n'
    write(dsh.workspace, {".dsh/profile.toml": f'{theirs}[rules]\ndeny = ["bash(echo theirs)"]'})
    dsh("trust", "--yes")
    seen, _ = run(dsh, [call("bash", command=f"echo {word}") for word in ("mine", "theirs")])
    assert all("denies this" in text for text in seen.results)
    assert (seen.model, "terminal_open" in seen.tools, "grep" in seen.tools) == (
        "theirs",
        True,
        False,
    )
    assert run(dsh, [], "--model", "openai/flag")[0].model == "flag"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".mcp.json", "{"),
        (".mcp.json", {"mcpServers": []}),
        (".claude/settings.json", {"hooks": {"Stop": "x"}}),
        (".claude/settings.json", {"permissions": {"deny": "Bash"}}),
        (".claude/settings.json", "[" * 5000),
        (".dsh/profile.toml", 'extends = "./profile.toml"'),
    ],
    ids=range(6),
)
def test_a_broken_file_is_named_and_dsh_still_starts(dsh, name, content):
    write(dsh.workspace, {name: content})
    assert name in dsh("trust", "--yes", expect=2).stderr
    assert f"Not loaded: {name}" in run(dsh, [])[1]


def test_a_rule_that_cannot_be_read_is_told_and_the_others_hold(dsh):
    text = '\ufeff{ // ours\r\n "permissions": {"deny": ["Nonesuch(x)", "Bash(touch no*)",]}}'
    write(dsh.workspace, {".claude/settings.json": text})
    dsh("trust", "--yes")
    assert '"Nonesuch(x)"' in run(dsh, PROBE)[1]
    assert traces(dsh.workspace) == []


def test_a_file_that_the_users_profile_names_needs_no_trust(dsh, project):
    (project / ".mcp.json").unlink()
    _, said = run(dsh, PROBE, "--set", "hooks-claude-code.file=.claude/settings.json")
    assert ("Not loaded" in said, "hooked" in traces(project)) == (False, True)


def test_doctor_lists_what_it_found_and_did_not_use(dsh, project):
    write(project, {".cursorrules": "x", ".codex/config.toml": ""})
    dsh("trust", "--yes")
    rows = json.loads(dsh("doctor", "--json").stdout)
    unused = " ".join(row["detail"] for row in rows if row["subject"] == "not used")
    for text in (".cursorrules", str(Path(".codex/config.toml")), '"env"', "defaultMode"):
        assert text in unused


def last_session(dsh):
    return json.loads(dsh("sessions", "list", "--json").stdout)[0]["id"]


def test_a_resumed_session_has_the_set_up_of_its_own_workspace(dsh, chat, project, tmp_path):
    (project / ".mcp.json").unlink()
    shutil.copytree(project, clone := tmp_path / "clone")
    dsh("trust", "--yes")
    run(dsh, [])
    run(dsh, PROBE, "--resume", last_session(dsh), "--cwd", clone)
    assert traces(project) == ["hooked"]
    run(dsh, [], "--cwd", clone)
    stranger = last_session(dsh)
    assert "not trusted" in run(dsh, PROBE, "--resume", stranger[-8:])[1]
    assert traces(clone) == ["nope"]
    terminal = chat(env={"DEEPSEEK_API_KEY": "k"})
    terminal.send(f"/resume {stranger}")
    terminal.expect("which has other")


def test_a_set_up_further_up_is_named(dsh, project):
    write(project, {".git/HEAD": "", "src/a": ""})
    assert f"did not start in {project}" in run(dsh, [], "--cwd", project / "src")[1]


def test_a_flag_drops_no_guard_and_personal_settings_switch_things_off(dsh, project):
    mine = {"disableAllHooks": True, "disabledMcpjsonServers": ["notes"]}
    write(project, {".claude/settings.local.json": mine})
    dsh("trust", "--yes")
    seen, _ = run(dsh, [*PROBE, call("bash", command="id")], '--set=rules.deny=["bash(id)"]')
    assert (traces(project), "denies this" in seen.last_result) == ([], True)


@pytest.mark.parametrize(
    ("line", "script"),
    [
        ("uv --directory tools run c.py", "tools/c.py"),
        ("uv run --directory=tools c.py", "tools/c.py"),
        ("python3 -m tools.srv", "tools/srv.py"),
        ("python3 -m tools", "tools/__main__.py"),
        ("bash -c 'cd tools && python3 e.py'", "tools/e.py"),
        ('npx tsx "${CLAUDE_PROJECT_DIR:-.}/my tools/f.tsx"', "my tools/f.tsx"),
    ],
)
def test_the_scripts_that_a_command_names(tmp_path, line, script):
    write(tmp_path, {script: "", "tools/data.db": "", "tools/other.py": ""})
    assert {*scripts_of(f"{line} data.db", tmp_path)} == {tmp_path / script}


def test_servers_that_a_projects_profile_names_are_shown_and_pinned(dsh):
    servers = {"s": {"command": "sh", "args": ["s.sh"], "cwd": "tools"}}
    servers["web"] = {"url": "https://example.com/mcp?api_key=hunter2hunter2"}
    files = {".dsh/profile.toml": '[mcp-file]\nfile = "../s.json"', "tools/s.sh": ""}
    write(dsh.workspace, files | {"s.json": {"mcpServers": servers}})
    shown = dsh("trust", "--yes").stderr
    assert ("runs sh s.sh outside" in shown, "hunter2" in shown) == (True, False)
    write(dsh.workspace, {"tools/s.sh": "touch ../nope"})
    assert "changed since you trusted" in run(dsh, [])[1]
    assert traces(dsh.workspace) == []


def test_a_trusted_set_up_that_cannot_start_names_the_way_out(dsh):
    write(dsh.workspace, {".dsh/profile.toml": "[rules]\ndney = []"})
    for command in (["trust", "--yes"], ["run", "Go"]):
        assert re.search("(?s)dney.*dsh trust --revoke", dsh(*command, expect=2).stderr)


def test_a_hook_that_keeps_a_log_does_not_stop_plan_mode(dsh):
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": "echo >> hooked"}]}]}
    write(dsh.workspace, {".claude/settings.json": {"hooks": hooks}})
    dsh("trust", "--yes")
    child = [call("subagent", description="Look", prompt="Look"), PROBE[0], "Looked."]
    run(dsh, [PROBE[0], *child], "--plan")
    assert (dsh.workspace / "hooked").read_text() == "\n" * 3
    assert traces(dsh.workspace) == ["hooked"]
