"""An agent's tools under the sandbox: what they may do, and what the model and user are told."""

import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from dsh_approval import APPROVAL_REQUEST, Answer
from dsh_approval_broker import approval_broker
from dsh_bash_sandbox import bash_sandbox
from dsh_fs_sandbox import fs_sandbox
from dsh_kernel import Events, Mount, plugin
from dsh_launch import CHECKUP, NOTICE
from dsh_sandbox_local import SandboxConfig, sandbox_local
from dsh_sandbox_policy import PolicyConfig, sandbox_policy
from dsh_subprocess_local import subprocess_local
from dsh_tool_bash import tool_bash
from dsh_tool_fs import tool_fs
from dsh_tool_search import tool_search

pytestmark = pytest.mark.only_on("linux")
each_backend = pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
DENIED = "[sandbox: file access denied"


def git(cwd, *arguments):
    return subprocess.run(["git", *arguments], cwd=cwd, check=True, capture_output=True).stdout


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path.resolve()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("DSH_HOME", str(home / ".dsh"))
    for name in (".ssh/id", ".dsh/profiles/default.toml"):
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text("hunter2")
    (home / ".gitconfig").write_text("[user]\nname = t\nemail = t@example.com\n")
    git(home, "init", "ws")
    git(home / "ws", "commit", "--allow-empty", "-m", "first")
    return home


@pytest.fixture
def notices():
    return []


@pytest.fixture
def agent(bench, home, notices):
    @plugin
    async def user(events: Events):
        with events.on(NOTICE, notices.append):
            yield

    @asynccontextmanager
    async def start(backend="auto", cwd="ws", require="any", **policy):
        async with bench(
            Mount("user", user),
            Mount("subprocess", subprocess_local),
            Mount("sandbox", sandbox_local, SandboxConfig(backend=backend, require=require)),
            Mount("sandbox-policy", sandbox_policy, PolicyConfig(mode="workspace-write", **policy)),
            Mount("approval", approval_broker),
            Mount("shell", bash_sandbox),
            Mount("fs", fs_sandbox),
            *(Mount(f"tool-{n}", use) for n, use in enumerate([tool_bash, tool_fs, tool_search])),
            cwd=home / cwd,
        ) as b:
            yield b

    return start


@pytest.fixture
def blocked_bubblewrap(home, monkeypatch):
    (fake := home / "bin/bwrap").parent.mkdir()
    fake.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", f"{fake.parent}:{os.environ['PATH']}")


async def bash(b, command, **arguments):
    return (await b.call("bash", command=command, **arguments)).text


async def checkup(b):
    async def nothing(_):
        return []

    return {each.subject: each for each in await b.scope.events.run(CHECKUP, None, nothing)}


@each_backend
async def test_ordinary_work_needs_no_prompt(agent, home, backend):
    ws = home / "ws"
    (ws / "main.c").write_text('#include <stdio.h>\nint main(void) { puts("built"); }')
    (ws / "test_pool.py").write_text(
        "from concurrent.futures import ProcessPoolExecutor\n"
        "from multiprocessing import get_context\n"
        "def test_pool(tmp_path):\n"
        "    with ProcessPoolExecutor(2, get_context('forkserver')) as pool:\n"
        "        assert list(pool.map(abs, [-1, -2])) == [1, 2]\n"
    )
    async with agent(backend) as b:
        for command in (
            "git switch -c topic && git add . && git commit -m second && git gc -q",
            f"{sys.executable} -m venv --without-pip env && env/bin/python -c 'import ssl'",
            f"{sys.executable} -m pytest -q test_pool.py",
            "make main && ./main > said",
            "cat <(echo a) > $(mktemp) && head -c1 /dev/urandom > /dev/null",
        ):
            result = await b.call("bash", command=command)
            assert result.meta["exitCode"] == 0, result.text
    assert b"second" in git(ws, "log")
    assert (ws / "said").read_text() == "built\n"


@each_backend
async def test_a_write_outside_changes_nothing_and_the_model_is_told(agent, home, backend):
    (target := home / "outside/file").parent.mkdir()
    target.write_text("original")
    async with agent(backend) as b:
        for command in (
            f"echo x > {target}",
            f"touch a; mv a {target}",
            f"ln -s {target} soft; echo x > soft",
            f"ln {target} hard && echo x > hard",
            "echo x > ../outside/file",
            "mkdir d; rmdir d; ln -s ../outside d; echo x > d/file",
        ):
            assert DENIED in await bash(b, command), command
        for path in (str(target), "soft", "../outside/new", "d/new"):
            assert DENIED in (await b.call("write", file_path=path, content="x")).text, path
    assert os.listdir(target.parent) == ["file"]
    assert target.read_text() == "original"


@each_backend
@pytest.mark.parametrize("cwd", ["ws", "."])
async def test_secrets_are_hidden_from_every_tool(agent, home, backend, cwd):
    (skill := home / ".dsh/skills/a.md").parent.mkdir()
    skill.write_text("a skill")
    secrets = (home / ".ssh/id", home / ".dsh/profiles/default.toml")
    async with agent(backend, cwd) as b:
        for path in map(str, secrets):
            assert (await b.call("read", file_path=path)).error_code == "FS_SANDBOX_DENIED"
            assert "hunter2" not in await bash(b, f"cat {path}; echo x > {path}")
            assert (await b.call("write", file_path=path, content="x")).error_code
        found = await b.call("grep", pattern="hunter.|a skill", path=str(home / ".dsh"))
        assert "hunter2" not in found.text
        assert "hunter2" not in (await b.call("grep", pattern="hunter.", path=str(secrets[0]))).text
        assert "a skill" in await bash(b, f"cat {skill}; echo x > {skill}")
        assert "a skill" in (await b.call("read", file_path=str(skill))).text
    assert [path.read_text() for path in (*secrets, skill)] == ["hunter2", "hunter2", "a skill"]


@each_backend
async def test_commits_work_in_a_linked_worktree(agent, home, backend):
    git(home / "ws", "worktree", "add", "../wt")
    async with agent(backend, "wt") as b:
        assert "[stderr]" not in await bash(b, "touch a && git add a && git commit -m linked")
        assert DENIED in await bash(b, "touch ../ws/a")
        if backend == "bubblewrap":
            assert DENIED in await bash(b, "echo 'gitdir: x' > .git")
            assert DENIED in await bash(b, "touch ../ws/.git/hooks/probe")
    assert b"linked" in git(home / "wt", "log")


async def test_an_explicit_grant_wins(agent, home):
    async with agent(writable_roots=[".git/hooks"]) as b:
        await bash(b, "touch .git/hooks/a")
        await b.call("write", file_path=".git/hooks/b", content="")
    assert {"a", "b"} <= set(os.listdir(home / "ws/.git/hooks"))


@pytest.mark.usefixtures("blocked_bubblewrap")
async def test_landlock_takes_over_and_says_what_is_weaker(agent, notices):
    async with agent() as b:
        assert DENIED in await bash(b, "touch ../a")
        findings = await checkup(b)
    [notice] = notices
    for words in ("uid map: Permission denied", "hooks and config", "modes", "no private loopback"):
        assert words in notice
    weaker = {subject for subject, each in findings.items() if each.status == "warning"}
    assert {"Sandbox", "Sandbox: git files", "Sandbox: file modes", "Sandbox: loopback"} <= weaker
    assert findings["Sandbox: secrets"].status == "ok"


@pytest.mark.usefixtures("blocked_bubblewrap")
@pytest.mark.parametrize("settings", [{"backend": "bubblewrap"}, {"require": "full"}])
async def test_with_no_fit_backend_nothing_runs(agent, home, notices, settings):
    async with agent(**settings) as b:
        result = await b.call("bash", command="touch a")
        assert (await checkup(b))["Sandbox"].status == "failed"
    assert result.error_code == "SANDBOX_UNAVAILABLE"
    assert "install bubblewrap" in result.text
    assert "No command can run" in notices[0]
    assert not (home / "ws/a").exists()


async def test_bubblewrap_has_nothing_to_report(agent, notices):
    async with agent(require="full") as b:
        assert {each.status for each in (await checkup(b)).values()} == {"ok"}
    assert notices == []


@each_backend
async def test_the_project_is_not_littered(agent, home, backend):
    before = set((home / "ws").rglob("*"))
    async with agent(backend, deny_read=[".env", ".config/secret"]) as b:
        assert await bash(b, "git --no-optional-locks status --porcelain") == "(no output)"
    assert set((home / "ws").rglob("*")) == before


async def test_hooks_and_config_are_refused_with_a_reason(agent, home):
    config = (home / "ws/.git/config").read_text()
    async with agent("bubblewrap") as b:
        for path in (".git/hooks/probe", ".git/commondir"):
            assert "read-only" in (await b.call("write", file_path=path, content="inert")).text
        for command in (
            "echo inert > .git/hooks/probe",
            "echo inert > a; mv a .git/hooks/probe",
            "git config x.y 1",
            "mv .git old",
        ):
            assert DENIED in await bash(b, command), command
        await bash(b, "git init sub")
    assert (home / "ws/sub/.git/config").exists()
    assert not (home / "ws/.git/hooks/probe").exists()
    assert (home / "ws/.git/config").read_text() == config


async def test_a_guarded_path_that_appears_is_reported(agent, home, notices):
    async with agent("bubblewrap") as b:
        await bash(b, "echo . > .git/commondir")
    [notice] = notices
    assert notice.startswith(f"{home}/ws/.git/commondir appeared")


@each_backend
async def test_one_temp_directory_for_all_calls_and_tools(agent, backend):
    async with agent(backend) as b:
        path = Path(await bash(b, 'echo noted > "$TMPDIR/n"; echo "$TMPDIR/n"'))
        assert await bash(b, f"cat {path}") == "noted"
        assert "noted" in (await b.call("read", file_path=str(path))).text
        assert any(str(path.parent) in each.text for each in b.model.requests[0].messages)
    assert not path.exists()


async def test_an_approved_escalation_covers_one_call(agent, home):
    async def allow(request, rest):
        return Answer("allowed-once")

    wider = {"sandbox_permissions": "danger-full-access", "justification": "needed"}
    async with agent() as b:
        assert "nobody is there" in await bash(b, "touch ../unasked", **wider)
        with b.agent.events.around(APPROVAL_REQUEST, allow):
            await bash(b, "touch ../approved", **wider)
            await bash(b, "touch ../later")
    assert {"unasked", "approved", "later"} & set(os.listdir(home)) == {"approved"}
