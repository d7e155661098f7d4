"""Sessions through the real command: crashes, locks, a full disk, and `dsh sessions`."""

import json
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest

from dsh_testing.model_server import ModelServer, call, calls, say

LOCAL = ("--profile", "local")
STORES = [
    (*LOCAL, "--set", f"session-persistence.use=session-persistence-{kind}")
    for kind in ("jsonl", "sqlite")
]
SAMPLES = Path(__file__).parent / "logs"
on_both_stores = pytest.mark.parametrize("store", STORES, ids=["jsonl", "sqlite"])


def bash(command):
    return call("bash", command=command)


def listed(dsh, *options):
    return json.loads(dsh("sessions", "list", "--json", *options).stdout)


def install(dsh, sample):
    (dsh.home / "sessions").mkdir(exist_ok=True)
    return Path(shutil.copy(SAMPLES / f"{sample}.jsonl", dsh.home / "sessions"))


def blocked_in_the_second_call(dsh, server, store):
    process = dsh.start("run", "Do three things", *store, server=server)
    dsh.wait_until((dsh.workspace / "up").exists)
    return process


# A redirection makes its file before it writes, so only `up` shows that `second` is whole.
THREE_CALLS = calls(
    bash("echo kept"), bash("echo >> second; touch up; sleep 100"), bash("touch third")
)


@pytest.mark.parametrize(
    ("stop", "store"),
    [(signal.SIGKILL, STORES[0]), (signal.SIGKILL, STORES[1]), (signal.SIGINT, STORES[0])],
    ids=["killed", "killed-sqlite", "ctrl-c"],
)
def test_an_interrupted_step_resumes_with_every_call_answered(dsh, stop, store):
    with ModelServer([THREE_CALLS, "Resumed"]) as server:
        process = blocked_in_the_second_call(dsh, server, store)
        process.send_signal(stop)
        process.wait(60)
        assert dsh("run", "Go on", "--continue", *store, server=server).stdout == "Resumed\n"
    first, second, third = server.requests[1].results
    assert "kept" in first
    assert "outcome is unknown" in second
    assert "not started" in third or "did not run" in third
    assert (dsh.workspace / "second").read_text() == "\n"
    assert not (dsh.workspace / "third").exists()


def test_a_refused_approval_leaves_a_session_that_resumes(dsh):
    asking = call(
        "bash", command="touch second", sandbox_permissions="danger-full-access", justification="x"
    )
    with ModelServer([calls(bash("echo kept"), asking, bash("echo last")), "No", "Yes"]) as server:
        dsh("run", "Do three things", server=server)
        dsh("run", "Go on", "--continue", server=server)
    assert len(server.requests[2].results) == 3
    assert dsh.events("approval/asked")
    assert not (dsh.workspace / "second").exists()


@on_both_stores
def test_a_second_writer_is_refused_and_may_fork(dsh, store):
    with ModelServer([THREE_CALLS, "In the copy"]) as server:
        blocked_in_the_second_call(dsh, server, store)
        stored = {p: p.read_bytes() for p in (dsh.home / "sessions").iterdir() if p.is_file()}
        [session] = listed(dsh, *store)
        refusal = dsh("run", "Me too", "--continue", *store, server=server, expect=1).stderr
        assert f"dsh sessions fork {session['id']}" in refusal
        assert {path: path.read_bytes() for path in stored} == stored
        forked = dsh("sessions", "fork", session["id"][-8:], *store)
        assert "counts as interrupted" in forked.stderr
        dsh("run", "Me too", "--resume", forked.stdout.strip(), *store, server=server)
    assert session["title"] == "Do three things"
    assert "outcome is unknown" in server.requests[1].results[1]


@on_both_stores
def test_a_full_disk_stops_the_turn_before_a_tool_runs_unlogged(dsh, store):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    script = [bash("touch logged"), bash("touch unlogged").saying("x" * 210_000), "Resumed"]
    with ModelServer(script) as server:
        done = dsh("run", "Work", *store, server=server, preexec_fn=limit_files, expect=1)
        assert "Free some space" in done.stderr
        assert [path.name for path in dsh.workspace.iterdir()] == ["logged"]
        dsh("run", "Go on", "--continue", *store, server=server)
    assert len(server.requests[2].results) == 1


def survive_kills(dsh, store, kills):
    """Each call appends its own number to a file, and no number is ever issued twice."""
    chance, ran, issued, known = random.Random(6), dsh.workspace / "ran", [], []

    startup = 0

    def model(seen):
        assert seen.results[: len(known)] == known, "a completed step was lost"
        known[:] = seen.results
        if "Finish" in seen.prompts:
            return say("Finished")
        numbers = range(len(issued), len(issued) + chance.randint(1, 3))
        issued.extend(numbers)
        return calls(*(bash(f"echo {number} | tee -a ran") for number in numbers))

    with ModelServer(model) as server:
        for kill in range(kills):
            before = len(server.requests)
            resume = ["--continue"] if kill else []
            process = dsh.start("run", "Count", *resume, *store, server=server)
            if kill % 5 == 4:  # Some die while they load and repair the log.
                time.sleep(chance.uniform(0, startup))
            else:
                began = time.monotonic()
                server.wait_for(lambda before=before: len(server.requests) > before)
                startup = time.monotonic() - began
                if not kill:  # On a busy machine, every kill might come before the first command.
                    server.wait_for(lambda: known)
                time.sleep(chance.uniform(0, 0.15))
            process.kill()
            assert process.wait() == -signal.SIGKILL, process.stderr.read()
        assert dsh("run", "Finish", "--continue", *store, server=server).stdout == "Finished\n"
    assert not server.refusals
    numbers, last = ran.read_text().split(), server.requests[-1]
    assert len(numbers) == len(set(numbers)) > 0
    commands = [each.arguments["command"] for message in last.messages for each in message.calls]
    outcomes = dict(zip((command.split()[1] for command in commands), last.results, strict=True))
    for number in numbers:
        assert outcomes[number].startswith(number) or "outcome is unknown" in outcomes[number]


def test_a_few_kills_lose_nothing_and_repeat_nothing(dsh):
    survive_kills(dsh, STORES[0], 5)


@pytest.mark.slow
@pytest.mark.timeout(1800)
@on_both_stores
def test_a_hundred_kills_lose_nothing_and_repeat_nothing(dsh, store):
    survive_kills(dsh, store, 100)


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ("format-1-crashed", ["Préparer le café", "boiled", "outcome is unknown", "did not run"]),
        ("format-1-compacted", ["<compacted-summary>", "characters left out", "Two lines."]),
        ("format-1-program", ["Préparer le café", "outcome is unknown"]),
    ],
)
def test_logs_of_format_1_resume(dsh, sample, expected):
    log = install(dsh, sample)
    before = log.read_bytes()
    with ModelServer(["Fine"]) as server:
        dsh("run", "Go on", "--resume", sample, *LOCAL, "--model", "openai/m", server=server)
    text = server.requests[0].text
    assert [each for each in expected if each not in text] == []
    assert "UNDONE" not in text
    assert log.read_bytes().startswith(before[: before.rindex(b"\n")])


def test_show_export_fork_and_delete(dsh):
    log = install(dsh, "format-1-compacted")
    shown = dsh("sessions", "show", "format-1").stdout
    assert "Two lines." in shown
    assert "\\x1b[2J" in shown
    lines = [json.loads(line) for line in log.read_bytes().splitlines()]
    assert json.loads(dsh("sessions", "show", "compacted", "--json").stdout)["events"] == lines[1:]
    exported = dsh("sessions", "export", "compacted", "--format", "jsonl").stdout
    assert list(map(json.loads, exported.splitlines())) == lines
    dsh("sessions", "export", "compacted", "-o", "page.html")
    assert "&lt;compacted-summary&gt;" in (dsh.workspace / "page.html").read_text()
    copy = json.loads(dsh("sessions", "fork", "compacted", "--turn", "1", "--json").stdout)
    assert lines[copy["seedLength"]]["type"] == "turn/end"
    dsh("sessions", "delete", "compacted")
    assert [each["id"] for each in listed(dsh)] == [copy["id"]]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["delete", "crashed", "format"], "fits 2 sessions"),
        (["delete", ""], "There is no session"),
        (["fork", "crashed", "--turn", "1"], "Leave out --turn"),
        (["export", "crashed", "-o", "mine"], "Name another file"),
    ],
)
def test_a_mistake_changes_nothing(dsh, arguments, complaint):
    logs = {install(dsh, "format-1-crashed"), install(dsh, "format-1-compacted")}
    (dsh.workspace / "mine").write_text("mine")
    assert complaint in dsh("sessions", *arguments, expect=2).stderr
    assert set((dsh.home / "sessions").iterdir()) == logs
    assert (dsh.workspace / "mine").read_text() == "mine"


def test_only_the_store_is_started(dsh):
    (dsh.workspace / "world.py").write_text(
        "from dsh_kernel import plugin\n\n@plugin\nasync def world():\n"
        "    raise OSError('started')\n    yield\n"
    )
    assert listed(dsh, "--set", "world.use=./world.py") == []
    assert not list(dsh.home.iterdir())
