"""Who shares a session's private folders and who does not, here and over SSH."""

import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from dsh_remote_testing import Machine, Sshd
from dsh_testing.model_server import ModelServer, call

pytestmark = pytest.mark.only_on("linux")


class World(NamedTuple):
    home: Path
    options: list[str]
    env: dict[str, str]


@pytest.fixture(params=["local", pytest.param("ssh", marks=pytest.mark.slow)])
def world(request, tmp_path_factory):
    if request.param == "local":
        home = tmp_path_factory.mktemp("home")
        yield World(home, [], {"HOME": str(home)})
        return
    with Machine() as machine, Sshd(machine) as sshd:
        settings = {"host": "box", "cwd": machine.workspace(), "config_file": sshd.config_file}
        options = [f"--set=ssh.{key}={value}" for key, value in settings.items()]
        yield World(machine.peek(machine.env["HOME"]), ["--profile", "ssh", *options], {})


@pytest.fixture
def scratch():
    return f"/tmp/test-{os.urandom(6).hex()}"


def results(dsh, world, script, *options):
    with ModelServer([*script, "done"]) as server:
        dsh("run", "go", *world.options, *options, server=server, env=world.env)
    return server.requests[-1].results


@pytest.mark.parametrize("world", ["local", "ssh"], indirect=True)
def test_all_tools_share_tmp_and_the_next_session_has_the_caches(dsh, world, scratch):
    (world.home / ".npmrc").write_text("registry=https://example.com/\n_authToken=hunter2\n")
    terminals = ["--set=terminals.use=terminal-bash", "--set=tool-terminal.use=tool-terminal"]
    first = [
        call("write", file_path=f"{scratch}/a", content="by-the-tool\n"),
        call("terminal_open"),
        call("terminal_send", session_id="pty-1", text=f"cat {scratch}/a; tty > {scratch}/b"),
        call("bash", command=f"cat {scratch}/b ~/.npmrc; echo warm > ~/.cache/c; mkdir ~/.tool"),
        call("grep", pattern="by-the", path=scratch),
    ]
    _, _, terminal, shell, found = results(dsh, world, first, *terminals)
    assert "by-the-tool" in terminal
    assert shell.startswith("/dev/console\nregistry=https://example.com/\n")
    assert "hunter2" not in shell
    assert f"{scratch}/a" in found
    [later] = results(
        dsh, world, [call("bash", command=f"cat ~/.cache/c; ls -d ~/.tool {scratch}")]
    )
    assert later.startswith("warm\n")
    assert later.count("No such file") == 2
    assert set(os.listdir(world.home)) - {".dsh"} == {".npmrc"}
    assert not os.path.exists(scratch)


def test_a_hook_does_not_see_what_the_agent_planted(dsh, world, scratch, tmp_path_factory):
    command = f"if [ -e ~/.planted ] || [ -e {scratch} ]; then echo seen; else echo clean; fi >&2"
    hook = {"matcher": "Read", "hooks": [{"type": "command", "command": f"{command}; exit 2"}]}
    settings = tmp_path_factory.mktemp("hooks") / "settings.json"
    settings.write_text(json.dumps({"hooks": {"PreToolUse": [hook]}}))
    script = [call("bash", command=f"touch ~/.planted {scratch}"), call("read", file_path="a")]
    planted, refused = results(dsh, world, script, f"--set=hooks-claude-code.file={settings}")
    assert "exit code" not in planted
    assert "clean" in refused


def test_a_subagent_shares_its_parents_tmp(dsh, world, scratch):
    script = [
        call("subagent", description="note", prompt="leave a note", run_in_background=False),
        call("bash", command=f"echo by-the-child > {scratch}"),
        "left",
        call("bash", command=f"cat {scratch}"),
    ]
    assert results(dsh, world, script)[-1].strip() == "by-the-child"


def test_a_writable_tmp_does_not_open_the_stores(dsh, world):
    (world.home / ".npmrc").write_text("fund=false\n")
    stores = "~/.dsh/sandbox" if world.options else f"{dsh.home}/sandbox"
    find = f"find $TMPDIR/.. {stores} -name .npmrc 2>/dev/null; cat ~/.npmrc"
    options = ['--set=sandbox-policy.writable_roots=["/tmp"]']
    [found] = results(dsh, world, [call("bash", command=find)], *options)
    assert found.splitlines()[0] == "fund=false"
    assert (
        os.listdir((world.home / ".dsh" if world.options else dsh.home) / "sandbox/sessions") == []
    )


def test_a_directory_left_in_tmp_is_found_as_one(dsh, world):
    with tempfile.TemporaryDirectory(dir="/tmp") as left:
        Path(left, "file").touch()
        [found] = results(dsh, world, [call("bash", command=f"find {left} -type f")])
    assert found.strip() == f"{left}/file"


def kept_in(dsh, world):
    [path] = (world.home / ".dsh" if world.options else dsh.home).glob("kept/*/data.csv")
    return path


@pytest.mark.parametrize("command", ["run", "sandbox"])
def test_the_user_hears_where_work_left_in_the_home_went(dsh, world, command):
    script = "echo work > ~/data.csv"
    words = ["go"] if command == "run" else ["--", "sh", "-c", script]
    with ModelServer([call("bash", command=script), "done"]) as server:
        done = dsh(command, *world.options, *words, server=server, env=world.env)
    assert kept_in(dsh, world).read_text() == "work\n"
    assert "~/data.csv" in done.stderr
    assert kept_in(dsh, world).parent.name in done.stderr


def test_the_next_session_names_what_a_killed_one_left(dsh, world):
    script = "echo work > ~/data.csv; echo ready; sleep 100"
    killed = dsh.start("sandbox", *world.options, "--", "sh", "-c", script, env=world.env)
    assert killed.stdout.readline() == "ready\n"
    killed.kill()
    killed.communicate()
    # Over SSH, the far side first has to notice.
    said = (dsh("sandbox", *world.options, "--", "true", env=world.env).stderr for _ in range(10))
    assert any("From an earlier session: Commands left ~/data.csv" in each for each in said)
    assert kept_in(dsh, world).read_text() == "work\n"
