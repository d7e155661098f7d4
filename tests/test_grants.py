"""A denial names the narrowest grant that would help, and the grant gives that and no more."""

import json
import re
import subprocess

import pytest

from dsh_approval import APPROVAL_REQUEST, Answer
from dsh_testing.model_server import call

pytestmark = pytest.mark.only_on("linux")


def git(cwd, *arguments):
    done = subprocess.run(["git", *arguments], cwd=cwd, check=True, capture_output=True, text=True)
    return done.stdout.strip()


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path.resolve() / "home"
    files = {".ssh/id": "hunter2", ".aws/key": "hunter3", "notes/a": "", "other/a": ""}
    for name, text in {**files, ".gitconfig": "[user]\nname = t\nemail = t@example.com\n"}.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    monkeypatch.setenv("HOME", str(home))
    return home


@pytest.fixture
def asked():
    return []


@pytest.fixture
def bash(served, home, asked):
    """Runs one command in a new session, whose user says yes."""

    async def yes(request, _):
        asked.append(request)
        return Answer("allowed-once")

    async def bash(command, grants=None, settings=None):
        more = {"sandbox_grants": grants, "justification": "For the task."} if grants else {}
        script = [call("bash", command=command, **more), "done"]
        async with served(script, "openai", profile="default", set=settings) as (harness, server):
            with harness.scope.events.around(APPROVAL_REQUEST, yes):
                await harness.run("go")
        return server.requests[-1].results[0]

    return bash


def advised(result):
    return json.loads(re.search(r"sandbox_grants (\[.*?\])", result)[1])


@pytest.mark.parametrize(
    "command",
    [
        "touch ~/notes/new",
        "touch ~/notes/new 2>&1 | tail",
        "echo > ~/notes/new; true",
        "cd ~/notes && mkdir ~/notes/new || true",
        """python3 -c "import os; open(os.path.expanduser('~/notes/new'), 'w')" 2>&1 | cat""",
    ],
)
async def test_a_refused_write_is_explained_whatever_the_exit_code(bash, home, command):
    assert advised(await bash(command)) == [f"write:{home}/notes"]


async def test_a_write_grant_opens_that_path_alone(bash, home, asked):
    said = await bash("touch ~/notes/new ~/other/new; cat ~/.ssh/id", ["write:~/notes"])
    assert [path.parent.name for path in home.glob("*/new")] == ["notes"]
    assert "hunter2" not in said
    [question] = asked
    assert f"It can change or delete {home}/notes and anything in it." in question.reason
    assert "undo cannot bring it back" in question.reason


@pytest.mark.parametrize("command", ["cat ~/.ssh/id", "cat $HOME/.ssh/id 2>/dev/null | head"])
async def test_a_hidden_file_is_not_taken_for_a_missing_one(bash, home, command):
    assert advised(await bash(command)) == [f"read:{home}/.ssh/id"]


@pytest.mark.parametrize(
    "command", ["cat ~/.ssh/missing", "cat missing", "echo Read-only file system"]
)
async def test_the_sandbox_is_not_blamed_for_what_it_did_not_do(bash, command):
    assert "[sandbox" not in await bash(command)


async def test_a_read_grant_shows_that_file_alone_and_says_who_sees_it(bash, home, asked):
    said = await bash("cat ~/.ssh/id ~/.aws/key; echo x > ~/.ssh/id", ["read:~/.ssh/id"])
    assert "hunter2" in said
    assert "hunter3" not in said
    assert (home / ".ssh/id").read_text() == "hunter2"
    assert "can reach the model's vendor" in asked[0].reason


@pytest.mark.parametrize(
    "command", ["git switch topic", "git switch -qc topic; git branch -u origin/topic"]
)
async def test_git_sets_the_upstream_after_the_grant_that_it_is_told_of(bash, dsh, home, command):
    git(home, "init", "-b", "main", "origin")
    git(home / "origin", "commit", "--allow-empty", "-m", "First")
    git(home / "origin", "branch", "topic")
    git(home, "clone", "origin", dsh.workspace)
    grants = advised(await bash(command))
    assert await bash("git branch -qu origin/topic", grants) == "(no output)"
    assert git(dsh.workspace, "rev-parse", "--abbrev-ref", "topic@{upstream}") == "origin/topic"


@pytest.mark.parametrize(
    ("grant", "said"),
    [
        ("write:uv.lock", "deny_write covers"),
        ("write:~/missing", "does not exist"),
        ("network", "is not host:NAME, port:N, read:PATH or write:PATH"),
        ("port:0", "is not host:NAME"),
        ("host:https://a.test", "Leave out the scheme"),
    ],
)
async def test_a_grant_that_cannot_be_given_is_not_asked_about(bash, dsh, asked, grant, said):
    (dsh.workspace / "uv.lock").touch()
    assert said in await bash("touch ran", [grant], {"sandbox-policy.deny_write": ["uv.lock"]})
    assert (asked, (dsh.workspace / "ran").exists()) == ([], False)


async def test_a_grant_of_the_workspace_leaves_deny_write_in_force(bash, dsh):
    (lock := dsh.workspace / "uv.lock").touch()
    settings = {"sandbox-policy.deny_write": ["uv.lock"], "sandbox-policy.mode": "read-only"}
    said = await bash("touch made; echo x > uv.lock", ["write:."], settings)
    assert ((dsh.workspace / "made").exists(), lock.read_text()) == (True, "")
    assert "deny_write" in said


@pytest.mark.parametrize(
    ("path", "warning"),
    [
        *(
            (path, "near to full access")
            for path in (".bashrc", ".local/bin", ".local", "", ".aws")
        ),
        (".cache/pip", "can run in your other projects"),
    ],
)
async def test_a_grant_that_reaches_far_says_so(bash, home, asked, path, warning):
    (home / path).mkdir(parents=True, exist_ok=True)
    await bash("true", [f"write:~/{path}"])
    assert warning in asked[0].reason


async def test_a_file_in_the_users_cache_is_explained_and_can_be_granted(bash, home):
    (home / ".cache/mine").mkdir(parents=True)
    (home / ".cache/mine/x").write_text("weights")
    assert "[sandbox" not in await bash("cat ~/.cache/mine/missing")
    grants = advised(await bash("cat ~/.cache/mine/x"))
    assert await bash("cat ~/.cache/mine/x", grants) == "weights"
    assert "weights" not in await bash("cat ~/.cache/mine/x")


async def test_a_remembered_grant_does_not_follow_a_changed_link(served, dsh, home):
    (dsh.workspace / "out").symlink_to(home / "notes")
    granted = call("bash", command="touch out/new", sandbox_grants=["write:out"], justification="x")
    script = [granted, call("bash", command="ln -sfn ~/other out"), granted, "done"]
    answers = iter([Answer("allowed-once", remember=True), Answer("rejected")])

    async def answer(*_):
        return next(answers)

    async with served(script, "openai", profile="default") as (harness, _):
        with harness.scope.events.around(APPROVAL_REQUEST, answer):
            await harness.run("go")
    assert [path.parent.name for path in home.glob("*/new")] == ["notes"]


async def test_no_grant_is_advised_or_given_for_the_private_stores(bash, dsh, asked):
    assert "No narrower grant" in await bash(f"ls {dsh.home}/sandbox")
    assert "no grant opens it" in await bash("true", [f"read:{dsh.home}/sandbox"])
    assert asked == []
