"""A scripted agent uses published MCP servers through the real command."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dsh_testing.model_server import ModelServer, call, say

FILESYSTEM = "@modelcontextprotocol/server-filesystem"
VERSION = "2026.8.31"


@pytest.fixture(scope="session")
def filesystem_server(pytestconfig):
    folder = pytestconfig.cache.mkdir(f"server-filesystem-{VERSION}")
    program = folder / "node_modules/.bin/mcp-server-filesystem"
    if not program.exists():
        options = ["--no-audit", "--no-fund", "--ignore-scripts", "--prefix", folder]
        subprocess.run(["npm", "install", *options, f"{FILESYSTEM}@{VERSION}"], check=True)
    return program


def test_published_servers_work_beside_a_broken_one(dsh, tmp_path, filesystem_server):
    subprocess.run(["git", "init", "-q", dsh.workspace], check=True)
    (dsh.workspace / "note.txt").write_text("Buy milk")
    servers = {"files": {"command": str(filesystem_server), "args": ["${NOTES_FOLDER}"]}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    (profile := tmp_path / "profile.toml").write_text(
        f"""
        extends = ["default", "{Path(__file__).parents[1]}/profiles/bundles/mcp.toml"]
        mcp-file = {{ file = "mcp.json", startup_timeout = 120 }}
        broken = {{ use = "mcp", command = "sh", args = ["-c", "echo no setting >&2; exit 3"] }}
        [git]
        use = "mcp"
        command = "{Path(sys.executable).with_name("mcp-server-git")}"
        startup_timeout = 120
        """
    )
    script = [
        call("mcp__git__git_status", repo_path=str(dsh.workspace)),
        call("mcp__files__read_text_file", path=str(dsh.workspace / "note.txt")),
        call("bash", command='echo "[$NOTES_FOLDER]"'),
        say("Done."),
    ]
    with ModelServer(script) as server:
        env = {"NOTES_FOLDER": str(dsh.workspace)}
        done = dsh("run", "Look", "--profile", profile, server=server, env=env)
    status, note, shell = (seen.last_result for seen in server.requests[1:])
    assert "note.txt" in status
    assert note == "Buy milk"
    assert "[]" in shell
    assert '"broken" did not start: it exited with code 3. It said: no setting' in done.stderr


def test_a_read_only_session_runs_only_the_tools_that_change_nothing(dsh, tmp_path):
    subprocess.run(["git", "init", "-q", dsh.workspace], check=True)
    (dsh.workspace / "note.txt").touch()
    (profile := tmp_path / "profile.toml").write_text(
        f"""
        extends = "default"
        [git]
        use = "mcp"
        command = "{Path(sys.executable).with_name("mcp-server-git")}"
        startup_timeout = 120
        """
    )
    here = {"repo_path": str(dsh.workspace)}
    script = [
        call("mcp__git__git_add", files=["note.txt"], **here),
        call("mcp__git__git_status", **here),
        say("Done."),
    ]

    def run(*options):
        with ModelServer(script) as server:
            dsh("run", "Add", "--profile", profile, *options, server=server)
        return [seen.last_result for seen in server.requests[1:]]

    refusal, status = run("--permission", "read-only")
    assert "needs approval" in refusal
    assert "Untracked files" in status
    vouched = run("--permission", "read-only", "--set", "git.read_only_tools=['*_add']")
    assert "to be committed" in vouched[1]
    assert "Error" not in run()[0]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_server_outlives_the_harness(dsh, tmp_path, how):
    (profile := tmp_path / "profile.toml").write_text(
        """
        extends = "minimal"
        [deaf]
        use = "mcp"
        command = "sh"
        args = ["-c", "echo $$ > new; mv new pid; exec sleep 300"]
        """
    )
    with ModelServer([say("Hello.")]) as server:
        harness = dsh.start("run", "Wait", "--profile", profile, server=server)
        dsh.wait_until((dsh.workspace / "pid").exists)
        os.kill(harness.pid, how)
        harness.wait(60)
    state = ["ps", "-o", "stat=", "-p", (dsh.workspace / "pid").read_text().strip()]
    dsh.wait_until(lambda: subprocess.run(state, capture_output=True).stdout[:1] in b"Z")
