"""Every command, with broken streams or in a directory that is gone or badly named."""

import json
import os
import subprocess
from contextlib import contextmanager

import pytest

from dsh_cli._main import _summaries
from dsh_testing.model_server import ModelServer, call

pytestmark = pytest.mark.only_on("linux")

INITIALIZE = '{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}}\n'
# Each command's arguments, and its exit code with no terminal, session or repository.
COMMANDS = {
    "run": (["go"], 0),
    "sandbox": (["--", "sh", "-c", "echo err >&2; echo out"], 0),
    "sessions": (["list", "--json"], 0),
    "--help": ([], 0),
    "--version": ([], 0),
    "login": (["openai"], 2),
    "logout": (["openai"], 0),
    "models": ([], 0),
    "demo": ([], 0),
    "doctor": ([], 0),
    "profile": (["show"], 0),
    "plugins": ([], 0),
    "undo": (["--yes"], 2),
    "skills": (["--json"], 0),
    "mcp": (["list", "--json"], 0),
    "approvals": ([], 0),
    "workspaces": ([], 0),
    "worktrees": ([], 2),
    "race": ([], 2),
    "chat": ([], 2),
    "resume": ([], 2),
    "trust": (["--yes"], 0),
    "completion": (["bash"], 0),
    "batch": (["../tasks.jsonl", "--out", "../out"], 0),
    "compare": (["../one", "../other"], 2),
    "acp": ([], 0),
    "sdk": ([], 0),
}
QUICK = ("run", "sandbox", "sessions", "--help", "sdk")
each_command = pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in COMMANDS]
)


@pytest.fixture
def server():
    with ModelServer(lambda _: "fine") as server:
        yield server


@pytest.fixture
def run(dsh, server):
    """Gives the exit code and stderr, which never shows a raw exception."""
    (dsh.workspace.parent / "tasks.jsonl").write_text('{"id": "a", "prompt": "go"}\n')

    def run(name, *more, **options):
        if name in ("acp", "sdk"):
            options["stdin"] = subprocess.PIPE
        # Unless it is buffered, a failure does not wait for the last flush.
        env = {"PYTHONUNBUFFERED": ""}
        process = dsh.start(name, *more, *COMMANDS[name][0], server=server, env=env, **options)
        said = process.communicate(INITIALIZE if process.stdin else None, timeout=150)[1] or ""
        for raw in ("Traceback", "Exception ignored", "Error:", "--debug to see"):
            assert raw not in said
        return process.returncode, said

    return run


def closing(*descriptors):
    return lambda: [os.close(each) for each in descriptors]


@contextmanager
def unread_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        yield pipe


def deleting_cwd():
    os.mkdir("gone")
    os.chdir("gone")
    os.rmdir("../gone")


def test_no_command_is_left_out():
    assert set(_summaries()) - set(COMMANDS) == {"web"}


@each_command
def test_closed_streams_count_as_the_null_device(run, name):
    assert run(name, preexec_fn=closing(0, 1, 2))[0] == COMMANDS[name][1]


def test_one_closed_stream_leaves_the_others_and_the_log_alone(dsh, server):
    assert "done" in dsh("run", "go", "--json", server=server, preexec_fn=closing(1)).stderr
    assert len(dsh.events("turn/end")) == 1
    assert dsh("run", "go", server=server, preexec_fn=closing(2)).stdout == "fine\n"
    assert "Say what" in dsh("run", "-", expect=2, preexec_fn=closing(0)).stderr


@each_command
def test_output_that_nobody_reads(run, name):
    with unread_pipe() as pipe:
        code, said = run(name, stdout=pipe)
    if name in ("--help", "logout", "trust", "acp", "sdk") or COMMANDS[name][1]:
        assert code == COMMANDS[name][1]
    else:
        assert (code, "output was written: Broken pipe" in said) == (1, True)


@each_command
def test_the_work_goes_on_when_nobody_reads_stderr(run, name):
    with unread_pipe() as pipe:
        assert run(name, stderr=pipe)[0] == COMMANDS[name][1]


@pytest.mark.parametrize("more", [[], ["--json"]])
def test_output_to_a_full_disk(run, more):
    with open("/dev/full", "wb") as full:
        code, said = run("run", *more, stdout=full)
    assert (code, "written: No space left on device" in said) == (1, True)


def test_a_closed_pipe_ends_an_endless_command_in_the_sandbox(dsh):
    with unread_pipe() as pipe:
        assert "Broken pipe" in dsh("sandbox", "--", "yes", stdout=pipe, expect=1).stderr


def test_a_closed_pipe_stops_the_run_in_order(dsh):
    with ModelServer(lambda _: call("bash", command="true")) as server:
        process = dsh.start("run", "go", "--json", server=server)
        while json.loads(process.stdout.readline())["type"] != "tool/result":
            pass
        process.stdout.close()
        assert process.wait(60) == 1
    assert "The run was stopped, as its output cannot be written" in process.stderr.read()
    assert len(dsh.events("turn/end")) == 1
    with ModelServer(["again"]) as server:
        assert dsh("run", "--continue", "go", server=server).stdout == "again\n"


@each_command
def test_a_deleted_current_directory(run, name):
    code, said = run(name, preexec_fn=deleting_cwd)
    if name in ("run", "sandbox", "doctor", "undo") or code != COMMANDS[name][1]:
        assert (code, "The current directory has been deleted" in said) == (2, True)


def test_another_workspace_can_be_named_from_a_deleted_directory(dsh):
    with ModelServer([call("bash", command="touch made"), "ok"]) as server:
        arguments = ["--cwd", dsh.workspace, "--set", "sandbox-policy.network=false"]
        done = dsh("run", "go", *arguments, server=server, preexec_fn=deleting_cwd)
    assert (done.stdout, (dsh.workspace / "made").exists()) == ("ok\n", True)
    dsh("undo", "--yes", "--cwd", dsh.workspace, preexec_fn=deleting_cwd)
    assert not (dsh.workspace / "made").exists()


@each_command
def test_a_workspace_whose_name_is_not_utf8(dsh, run, name):
    (folder := dsh.workspace.with_name("caf\udce9")).mkdir()
    code, said = run(name, cwd=folder)
    if name in ("run", "sandbox"):
        assert (code, "caf\ufffd is not UTF-8" in said, "Rename" in said) == (2, True, True)
    else:
        assert code == (1 if name == "doctor" else COMMANDS[name][1])


def test_the_web_server(dsh):
    with unread_pipe() as pipe:
        assert "Broken pipe" in dsh("web", "--no-open", stdout=pipe, expect=1).stderr
    assert "deleted" in dsh("web", "--no-open", preexec_fn=deleting_cwd, expect=2).stderr
    process = dsh.start("web", "--no-open", preexec_fn=closing(0, 1))
    assert any("Ctrl-C stops dsh" in line for line in process.stderr)
    process.terminate()
    assert process.wait(60) == 143
