"""The manual's worked plugins, and wrappers over whatever a profile chose."""

import json
import re
from pathlib import Path

import pytest

from dsh_cli import SHIPPED_PROFILES
from dsh_fs import FileSystem
from dsh_kernel import Mount, Wrapper, open_scope, serving, wrapper
from dsh_remote_testing import Machine, Sshd
from dsh_runtime import Blueprint
from dsh_subprocess import Subprocess
from dsh_testing.model_server import ModelServer, call
from dsh_testing.suites.fs import FileSystemSuite

PAGE = (Path(__file__).parents[1] / "docs/plugins.md").read_text()
FILES = dict(re.findall(r"(?ms)^```\w+\n# (\S+)\n(.*?)^```", PAGE))
WRITE = [call("write", file_path="a.txt", content="one\n")]
EDIT = [call("edit", file_path="a.txt", old_string="one", new_string="two")]


@pytest.fixture
def profile(dsh):
    assert len(FILES) * 2 == PAGE.count("```")
    (folder := dsh.home / "profiles").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return folder / "mine.toml"


def run(dsh, calls, *options):
    with ModelServer([*calls, "Done."]) as server:
        done = dsh("run", "Go", "--profile", "mine", *options, server=server)
    return server.requests[-1].results, done.stderr


def audited(dsh):
    lines = (dsh.home / "audit.jsonl").read_text().splitlines()
    return [json.loads(line)["path"] for line in lines]


def test_the_four_plugins_in_one_run(dsh, profile):
    dsh("profile", "check", profile)
    escape = {"sandbox_permissions": "danger-full-access", "justification": "It must."}
    calls = [
        call("write", file_path="uv.lock", content=""),
        call("bash", command="git push; touch pushed"),
        call("bash", command="git push --dry-run"),
        call("bash", command="git push --dry-run", **escape),
    ]
    (lock, push, dry_run, escaped, *_), shown = run(dsh, [*calls, *WRITE, *EDIT])
    assert "Lock files are generated" in lock
    assert "nobody is there" in push
    assert "not a git repository" in dry_run
    assert "nobody is there" in escaped
    assert "Failed in turn 1: write, bash, bash" in shown
    assert audited(dsh) == [str(dsh.workspace / "a.txt")] * 2
    assert [path.name for path in dsh.workspace.iterdir()] == ["a.txt"]


def test_they_bind_a_subagent(dsh, profile):
    child = [call("write", file_path="uv.lock", content=""), *WRITE, "Written."]
    run(dsh, [call("subagent", description="Write", prompt="Write."), *child])
    assert audited(dsh) == [str(dsh.workspace / "a.txt")]


@pytest.mark.only_on("linux")
def test_the_wrapper_is_in_the_world_of_what_it_wraps(dsh, profile):
    profile.write_text(FILES["mine.toml"].replace('"default"', '"ssh"'))
    with Machine() as machine, Sshd(machine) as sshd:
        cwd = machine.workspace()
        there = {"host": "box", "cwd": cwd, "config_file": sshd.config_file}
        run(dsh, WRITE, *(f"--set=ssh.{key}={value}" for key, value in there.items()))
        assert audited(dsh) == [f"{cwd}/a.txt"]
        assert (machine.peek(cwd) / "a.txt").read_text() == "one\n"


def test_the_file_audit_is_short():
    assert len(FILES["audit.py"].splitlines()) < 25


class TestFileAudit(FileSystemSuite):
    @pytest.fixture
    async def world(self, dsh, profile):
        plan = Blueprint.load(profile, shipped=SHIPPED_PROFILES, cwd=dsh.workspace).mounts()
        async with open_scope(*serving([FileSystem, Subprocess], plan)) as scope:
            assert type(scope.get(FileSystem)).__name__ == "Audited"
            yield scope


def passing_on(service):
    async def start(inner):
        yield Wrapper[service](inner)

    start.__annotations__ = {"inner": service}
    return Mount(f"around-{service.__name__}", wrapper(service)(start))


async def test_every_service_can_be_wrapped(dsh, served):
    calls = [
        *WRITE,
        *EDIT,
        call("grep", pattern="two"),
        call("bash", command="cat a.txt"),
        call("bash", command="touch ../outside"),
        call("terminal_open"),
        call("subagent", description="Read", prompt="Read."),
    ]
    script = [*calls, call("read", file_path="a.txt"), lambda seen: seen.last_result, "Done."]
    async with served(script, "deepseek", profile="full") as (harness, server):
        services = {mount.plugin.provides for mount in harness.scope.mounts} - {None}
        await harness.scope.mount(*map(passing_on, services))
        assert all(isinstance(harness.scope.get(service), Wrapper) for service in services)
        assert (await harness.run("Go")).text == "Done."
    *_, found, shown, refused, terminal, child = server.requests[-1].results
    assert all("two" in result for result in (found, shown, child))
    assert "Read-only" in refused
    assert "Error" not in terminal
