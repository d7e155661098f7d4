"""The manual's worked plugins, and wrappers over whatever a profile chose."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dsh_kernel import Mount, Wrapper, wrapper
from dsh_remote_testing import Machine, Sshd
from dsh_testing.model_server import ModelServer, call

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


def test_the_five_plugins_in_one_run(dsh, profile):
    dsh("profile", "check", profile)
    escape = {"sandbox_permissions": "danger-full-access", "justification": "It must."}
    calls = [
        call("write", file_path="uv.lock", content=""),
        call("bash", command="git push; touch pushed"),
        call("bash", command="git push --dry-run"),
        call("bash", command="git push --dry-run", **escape),
        call("bash", command="sudo true"),
        call("bash", command="env"),
    ]
    (lock, push, dry_run, escaped, sudo, env, *_), shown = run(dsh, [*calls, *WRITE, *EDIT])
    assert "Lock files are generated" in lock
    assert "nobody is there" in push
    assert "not a git repository" in dry_run
    assert "nobody is there" in escaped
    assert "without sudo" in sudo
    assert "CLICOLOR=0" in env
    assert "Failed in turn 1: write, bash, bash, bash" in shown
    assert (dsh.home / "commands.jsonl").read_text() == '"git push --dry-run"\n"env"\n'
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
    assert len(FILES["audit.py"].splitlines()) < 30


@pytest.mark.slow
def test_the_wrappers_pass_the_conformance_kit(dsh, profile, tmp_path):
    argv = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}/kit", "test_wrappers.py"]
    done = subprocess.run(argv, cwd=profile.parent, capture_output=True, text=True)
    assert re.search(r"^\d\d passed", done.stdout, re.MULTILINE), done.stdout
    assert all((dsh.home / f"{log}.jsonl").exists() for log in ("audit", "commands"))


MISTAKEN = """
from dsh_approval import *
from dsh_kernel import *
from dsh_shell import Shell
from dsh_tools import *

async def forgets_to_return(call, rest): await rest(call)
async def forgets_to_await(call, rest): return rest(call)
async def asks(call, rest): return Ask("Sure?")
async def misspells(request, rest): return Answer("allowed")

@plugin
async def mistaken(tools: Tools, events: Events):
    %s
        yield
"""


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("tools.guard(str)\n    if True:", "mistaken.py:14: `tools.guard(str)` has no effect"),
        ("events.around(PRE_EXECUTE, asks)\n    if True:", "Put it in a `with` block"),
        ("with tools.guard(asks):", "A guard cannot be async"),
        ("with tools.guard(lambda call: False):", "must return a reason or None, not False"),
        ("with events.on(PRE_EXECUTE, print):", "is a waterfall, so use events.around"),
        ("with events.around(TOOL_RESULT, asks):", "is an event, so use events.on"),
        ("with events.on(TOOL_RESULT, int):", "listener int of tools/result failed: TypeError"),
        ("with events.around(PRE_EXECUTE, lambda *_: Allow()):", "must be an `async def`"),
        ("with events.around(PRE_EXECUTE, forgets_to_await):", "forgets_to_await of tools/pre"),
        ("with events.around(PRE_EXECUTE, forgets_to_return):", "Allow, Deny or Ask, not None"),
        (
            "with events.around(PRE_EXECUTE, asks), events.around(APPROVAL_REQUEST, misspells):",
            "an approver must return Answer(allowed-once | rejected",
        ),
        ("class W(Wrapper[Shell]):\n        async def resolve(s): ...\n    if True:", "be async"),
        ("class W(Wrapper[Shell]):\n        async def launch(s): yield\n    if True:", "needs @"),
    ],
)
def test_a_newcomers_mistake_is_named(dsh, line, words):
    (path := dsh.home / "mistaken.py").write_text(MISTAKEN % line)
    with ModelServer([call("bash", command="true"), "Done."]) as server:
        said = dsh.start("run", "Go", f"--set=mine.use={path}", server=server).communicate()[1]
    assert words in said + (server.requests[-1].text if server.requests else "")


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
