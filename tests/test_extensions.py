"""What someone brings from another agent works together, through the real command."""

import json
import subprocess
import sys
from pathlib import Path

from dsh_testing.model_server import ModelServer, call, say
from dsh_testing.web_server import Served, WebServer

BUNDLES = Path(__file__).parents[1] / "profiles/bundles"
HANDLER = {
    "type": "command",
    "if": "Bash(rm *)",
    "command": "${CLAUDE_PROJECT_DIR}/.claude/hooks/no-rm.py",
    "args": [],
}
GUARD = """\
#!/usr/bin/env python3
import json, sys

if "rm -rf" in json.load(sys.stdin)["tool_input"]["command"]:
    print(json.dumps({"hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "permissionDecisionReason": "rm -rf is forbidden here",
    }}))
"""


def make_project(root, handler):
    files = {
        ".claude/settings.json": json.dumps(
            {"model": "x", "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [handler]}]}}
        ),
        ".claude/hooks/no-rm.py": GUARD,
        ".claude/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidy up\n---\nClear build/.",
        "build/output.txt": "precious",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / ".claude/hooks/no-rm.py").chmod(0o755)
    subprocess.run(["git", "init", "-q", root], check=True)


def test_a_server_a_skill_a_page_and_a_hook_in_one_run(dsh, tmp_path):
    make_project(dsh.workspace, HANDLER)
    bundles = [str(BUNDLES / f"{name}.toml") for name in ("skills", "web", "subagents")]
    (profile := tmp_path / "profile.toml").write_text(
        f"""
        extends = {["default", *bundles]}
        hooks-claude-code.file = "workspace/.claude/settings.json"
        web-fetch-http.allow = ["127.0.0.1"]
        [git]
        use = "mcp"
        command = "{Path(sys.executable).with_name("mcp-server-git")}"
        startup_timeout = 120
        """
    )
    with WebServer() as site:
        site.pages["/guide"] = Served(b"<h1>Tidying</h1>")
        script = [
            call("mcp__git__git_status", repo_path=str(dsh.workspace)),
            call("skill", name="tidy"),
            call("web_fetch", url=f"{site.url}/guide"),
            call("bash", command="rm -rf build"),
            call("subagent", description="Tidy", prompt="Clear build/"),
            call("bash", command="rm -rf ./build"),
            lambda seen: say(f"I was told: {seen.last_result}"),
            say("Left as it was."),
        ]
        with ModelServer(script) as server:
            done = dsh("run", "Tidy up", "--profile", profile, server=server)
    status, skill, page, refusal, child = server.requests[-1].results
    assert b"- tidy: Tidy up" in server.requests[0].raw
    assert "build/" in status
    assert "Clear build/." in skill
    assert page.endswith("# Tidying")
    assert refusal == "Error: rm -rf is forbidden here"
    assert f"I was told: {refusal}" in child
    assert (dsh.workspace / "build/output.txt").read_text() == "precious"
    assert done.stdout == "Left as it was.\n"


def test_a_workspaces_hooks_do_not_run_unless_the_profile_names_them(dsh):
    make_project(dsh.workspace, {"type": "command", "command": "touch hooked"})
    for options in ([], ["--set", "hooks-claude-code.file=.claude/settings.json"]):
        with ModelServer([call("bash", command="true"), say("Done.")]) as server:
            dsh("run", "Look", *options, server=server)
        assert (dsh.workspace / "hooked").exists() == bool(options)
