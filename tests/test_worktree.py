"""`--worktree`, through the real command and under the default sandbox."""

import json
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from dsh_remote_testing import Machine, Sshd
from dsh_testing.model_server import ModelServer, call

pytestmark = pytest.mark.only_on("linux")

INIT = """git init -qb main; git config user.name Test; git config user.email test@example.com
mkdir app; echo old | tee a app/b app/key; git add .; git commit -qm First"""


def sh(folder, script):
    return subprocess.check_output(["sh", "-ec", script], cwd=folder, text=True).strip()


@pytest.fixture
def repo(dsh):
    sh(dsh.workspace, INIT)
    return dsh.workspace


def turn(dsh, command, *arguments, **options):
    """What dsh said, and what the command printed."""
    with ModelServer([call("bash", command=command), "Done"]) as server:
        done = dsh("run", *arguments, server=server, **options)
    return done.stderr, server.requests[-1].last_result


def advice(said, label):
    [line] = [line for line in said.splitlines() if label in line]
    return shlex.split(line.partition(":")[2].partition("(with")[0])[1:]


def test_the_agent_commits_apart_and_the_work_is_kept_resumed_undone_and_merged(dsh, repo):
    command = f"echo new >a; git commit -qam Mine; echo bad >{repo}/a; echo u >untracked"
    said, result = turn(dsh, command, "--worktree", "Change a file")
    assert "Read-only file system" in result
    assert sh(repo, "cat a; git status --porcelain; git log --format=%s") == "old\nFirst"
    assert all(word in said for word in ("Mine", "untracked", "is kept"))
    assert turn(dsh, "cat a; rm untracked", "Again", *advice(said, "To go on"))[1].startswith("new")
    dsh("undo", "--yes")
    assert "--yes" in dsh(*advice(said, "To drop"), expect=2).stderr
    assert "Merged into main" in dsh(*advice(said, "To merge")).stderr
    assert sh(repo, "cat a untracked; git branch; git status --porcelain") == "new\nu\n* main"
    assert sh(repo, "git log --format=%s") == "Change a file\nMine\nFirst"

    said, result = turn(dsh, "pwd; cat untracked", "--continue", "And after the merge")
    assert result.startswith(str(dsh.home / "worktrees"))
    assert "holds nothing unmerged" in said
    assert json.loads(dsh("worktrees", "--json").stdout) == []


def test_a_subfolder_keeps_its_place_and_its_guards(dsh, repo):
    guards = ('--set=sandbox-policy.deny_read=["key"]', '--set=sandbox-policy.deny_write=["b"]')
    command = f"cat key {repo}/app/key; echo x >b; touch c; git add c; git commit -qm C; pwd"
    _, result = turn(dsh, command, "Go", "--worktree", "sub", *guards, cwd=repo / "app")
    assert "old" not in result.split()
    assert "/sub/app" in result
    guard = '--set=sandbox-policy.deny_write=["app/c"]'
    assert "read-only: app/c" in dsh("worktrees", "merge", "sub", guard, expect=1).stderr
    dsh("worktrees", "merge", "sub", cwd=repo / "app")
    assert sh(repo, "git log -1 --format=%s --name-only; cat app/b") == "C\n\napp/c\nold"


@pytest.mark.slow
def test_two_at_once_then_ctrl_c_and_a_kill_lose_nothing(dsh, repo):
    def busy(seen):
        return call("bash", command=f"touch {seen.prompts[0]}; sleep 100")

    with ModelServer(busy) as server:
        one, two = (dsh.start("run", n, "--worktree", n, server=server) for n in ("one", "two"))
        for name in ("one", "two"):
            dsh.wait_until(lambda: list(dsh.home.glob(f"worktrees/*/{name}/{name}")))  # noqa: B023
        assert "in use" in dsh("worktrees", "drop", "one", "--yes", expect=1).stderr
        one.send_signal(signal.SIGINT)
        two.kill()
        assert "dsh worktrees merge one" in one.communicate(timeout=60)[1]
        assert one.returncode == 130
    listed = json.loads(dsh("worktrees", "--json").stdout)
    assert [each["work"]["uncommitted"] for each in listed] == [["one"], ["two"]]
    renamed = repo.rename(repo.with_name("renamed"))
    resume = ("Go on", "--resume", listed[1]["session"])
    assert "--cwd" in dsh("run", *resume, cwd=renamed, expect=2).stderr
    assert "?? two" in turn(dsh, "git status -s", *resume, "--cwd", ".", cwd=renamed)[1]


def test_one_word_is_a_name_and_not_a_task(dsh, repo):
    assert "taken as the name" in dsh("run", "--worktree", "refactor", expect=2).stderr
    assert "cannot name" in dsh("run", "--worktree", "fix/it", feed="Go", expect=2).stderr
    assert sh(repo, "git branch") == "* main"


def test_it_follows_the_world_over_ssh(dsh, monkeypatch):
    with Machine() as machine, Sshd(machine) as sshd:
        monkeypatch.setenv("DSH_HOME", f"{machine.root}/near")  # The far side cannot see it.
        cwd = machine.workspace()
        sh(repo := machine.peek(cwd), INIT)
        settings = {"host": "box", "cwd": cwd, "config_file": sshd.config_file}
        box = ["--profile", "ssh", *(f"--set=ssh.{key}={value}" for key, value in settings.items())]
        command = f"echo new >a; git commit -qam Mine; echo bad >{cwd}/a"
        said, result = turn(dsh, command, "Go", "--worktree", "far", *box)
        assert "Read-only" in result
        assert f"{machine.env['HOME']}/.dsh/worktrees/" in said
        assert Path(repo, "a").read_text() == "old\n"
        dsh("worktrees", "merge", "far", *box)
        assert sh(repo, "cat a; git branch") == "new\n* main"
