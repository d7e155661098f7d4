"""`dsh batch`, with a model that runs its prompt as a command."""

import html
import json
import os
import re
import resource
import signal
import subprocess
import sys
import termios
import threading
import time
from contextlib import suppress
from pathlib import Path

import pyte
import pytest

from dsh_llm import Usage
from dsh_remote_testing import far_side, in_private_network, privately
from dsh_testing.model_server import ModelServer, call, http_error, say

MODEL = ("--model", "openai/gpt-test")
PRICED = ("--set", "llm-openai.price={input=1.0, output=0.0}")
TWO_WORKERS = ("--set", "batch.use=batch-local", "--set", "batch.workers=2")
FAULTY = """
from dsh_kernel import Event, Events, plugin

@plugin
async def faulty(events: Events):
    with events.on(test := Event("test"), lambda _: 1 / 0):
        events.emit(test, None)
        yield
"""
A_DOLLAR = Usage(input_tokens=1_000_000, output_tokens=1)


def obey(seen):
    scripts = [text.partition("$ ")[2] for text in seen.prompts if text.startswith("$ ")]
    if seen.results or not scripts:
        return say("<b>Done.</b>", usage=A_DOLLAR)
    return call("bash", command=scripts[0], description="As told").using(A_DOLLAR)


def git(cwd, *arguments):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", *who, *arguments], cwd=cwd, text=True).strip()


def table_of(done):
    headings, *rows = (re.split("  +", line) for line in done.stdout.splitlines())
    return [dict(zip(headings, row, strict=True)) for row in rows]


class Batch:
    arguments = ("batch", "tasks.jsonl", "--out", "out", *MODEL)

    def __init__(self, dsh):
        self.dsh, self.root = dsh, dsh.workspace
        self.tasks, self.out = self.root / "tasks.jsonl", self.root / "out"

    def write(self, *tasks):
        self.tasks.write_text("".join(json.dumps(task) + "\n" for task in tasks))

    def __call__(self, *more, script=obey, **options):
        with ModelServer(script) as self.server:
            return self.dsh(*self.arguments, *more, server=self.server, **options)

    def rows(self):
        lines = (self.out / "results.jsonl").read_bytes().splitlines()
        return sorted(map(json.loads, lines), key=lambda row: (row["id"], row["attempt"]))

    def verdicts(self):
        return [(row["id"], row["verdict"]) for row in self.rows()]

    def file(self, task, name):
        return self.out / next(r["directory"] for r in self.rows() if r["id"] == task) / name


@pytest.fixture
def batch(dsh):
    return Batch(dsh)


def test_each_attempt_leaves_its_log_patch_usage_and_verdict(batch, dsh):
    (project := batch.root / "project").mkdir()
    (project / "old.txt").write_bytes(b"caf\xe9\r\n")
    edit = r"$ printf 'th\xe9\r\n' >> old.txt; printf '\0\1' > new.bin"
    common = {"workspace": "project", "setup": "touch ready", "verify": "ls ready new.bin"}
    batch.write(
        {"id": "good", "prompt": edit, **common},
        {"id": "idle", "prompt": "Rest", **common},
        {"id": "free", "prompt": "$ echo hi > made", "set": {"model": "openai/other"}},
    )
    usual, other = table_of(batch("--attempts", 2, *PRICED))
    expected = [("free", "unverified"), ("good", "passed"), ("idle", "failed")]
    assert batch.verdicts() == sorted(expected * 2)
    shown = [
        [row[name] for name in ("model", "pass@1", "pass@2", "cost")] for row in (usual, other)
    ]
    assert shown == [[MODEL[1], "50.0%", "50.0%", "$6.00"], ["openai/other", "-", "-", "$4.00"]]
    assert (batch.rows()[0]["model"], batch.rows()[0]["usage"]["cost"]) == ("openai/other", 2)
    assert "+hi" in batch.file("free", "patch.diff").read_text()
    trajectory = json.loads(batch.file("free", "trajectory.json").read_text())
    assert trajectory["steps"][-1]["source"] == "agent"
    assert batch.file("idle", "patch.diff").read_text() == ""
    assert "new.bin" in batch.file("good", "log.jsonl").read_text()
    assert os.listdir(project) == ["old.txt"]
    assert not (dsh.home / "sessions").exists()
    git(project, "apply", "--whitespace=nowarn", batch.file("good", "patch.diff"))
    files = {path.name: path.read_bytes() for path in project.iterdir()}
    assert files == {"old.txt": b"caf\xe9\r\nth\xe9\r\n", "new.bin": b"\0\1"}


def test_the_patch_has_the_files_of_nested_repositories(batch):
    (library := batch.root / "project/lib").mkdir(parents=True)
    (library / "old").write_text("one\n")
    (library / "same").write_text("same\n")
    for step in ("init -q", "add .", "commit -qm first"):
        git(library, *step.split())
    edit = "$ echo two >lib/old; git init -q 'a b'; git init -q 'a b/c'; echo new >'a b/c/new'"
    batch.write({"id": "a", "prompt": edit, "workspace": "project"})
    batch()
    changes = git(batch.root, "apply", "--numstat", batch.file("a", "patch.diff"))
    assert changes.splitlines() == ["1\t0\ta b/c/new", "1\t1\tlib/old"]


def test_no_link_leads_an_attempt_back_to_the_original(batch):
    (data := batch.root / "project/data").mkdir(parents=True)
    (data.parent / "current").symlink_to(data)
    task = {"prompt": "$ touch current/made", "verify": "test -e data/made"}
    batch.write({"id": "a", "workspace": "project", **task})
    batch("--profile", "local")
    assert (batch.verdicts(), os.listdir(data)) == ([("a", "passed")], [])


def test_an_attempt_that_delegated_can_be_replayed(batch, dsh):
    batch.write({"id": "a", "prompt": "Hi"})
    batch(script=[call("subagent", description="Help", prompt="Look"), "Seen", "Done"])
    assert "Done" in dsh("run", "Hi", "--model", f"replay/{batch.file('a', 'log.jsonl')}").stdout


def test_pass_at_k_counts_every_draw_of_k_attempts(batch):
    batch.write({"id": "a", "prompt": "Try", "verify": "test -e yes"})
    script = [call("bash", command="touch yes", description="Pass"), *["Done."] * 6]
    [table] = table_of(batch("--attempts", 6, "--jobs", 1, script=script))
    assert [table[f"pass@{k}"] for k in (1, 5, 6)] == ["16.7%", "83.3%", "100.0%"]


def test_ids_and_answers_stay_text(batch):
    ids = ["../../up", "/abs", "A", "a", "<script>x</script>", "\x1b[2J\0", "長" * 900]
    batch.write(*({"id": each, "prompt": "Hi"} for each in ids))
    assert "\x1b" not in batch().stderr
    assert [row["id"] for row in batch.rows()] == sorted(ids)
    assert len({name.lower() for name in os.listdir(batch.out / "attempts")}) == len(ids)
    assert sorted(os.listdir(batch.root)) == ["out", "tasks.jsonl"]
    page = (batch.out / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "<b>" not in page
    shown = re.findall(r'<tr class="unverified"><td title="([^"]*)"', page)
    assert list(map(html.unescape, shown)) == ids


def test_setup_and_verify_obey_the_sandbox(batch):
    escape = f"touch {batch.root}/escaped"
    batch.write(
        {"id": "setup", "prompt": "Hi", "setup": escape},
        {"id": "verify", "prompt": f"$ echo {escape} > check", "verify": "sh check"},
    )
    batch(expect=1)
    assert batch.verdicts() == [("setup", "error"), ("verify", "failed")]
    assert not (batch.root / "escaped").exists()
    batch.out.rename(batch.root / "confined")
    batch("--profile", "local")
    assert (batch.root / "escaped").exists()


def test_every_bad_line_is_reported_before_anything_runs(batch):
    lines = {
        '{"id": "a", "prompt": "Again"}': "already used on line 1",
        '{"id": "b", "prompt": ': "not JSON",
        '{"id": "c", "prompt": "Hi", "verfy": "true"}': 'Did you mean "verify"',
        '{"id": "d", "prompt": " "}': "must not be blank",
        '{"id": "e", "prompt": "Hi", "workspace": "gone"}': "not a directory",
        '{"id": "f", "prompt": "Hi", "workspace": "."}': "holds --out",
        '{"id": "g", "prompt": "Hi", "set": {"shell.timeut": 1}}': "unknown key",
        '{"id": "h", "prompt": "Hi", "verify": "true\\u0000"}': "verify: no command or path",
        "[" * 100_000: "not JSON",
        "7": "a task is an object",
    }
    batch.tasks.write_text("\n".join(['{"id": "a", "prompt": "Hi"}', "", *lines]))
    problems = batch(expect=2).stderr.splitlines()
    for number, (problem, words) in enumerate(zip(problems, lines.values(), strict=True), 3):
        assert f"tasks.jsonl:{number}: " in problem
        assert words in problem
    assert not batch.server.requests
    assert not batch.out.exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_tasks_file_works_as_editors_save_it(batch, encoding):
    batch.tasks.write_bytes('\r\n{"id": "café", "prompt": "Hi"}\r\n\r\n'.encode(encoding))
    batch()
    assert batch.verdicts() == [("café", "unverified")]


def test_errors_spoil_no_other_task_and_can_be_retried(batch):
    batch.write({"id": "a", "prompt": "Hi"}, {"id": "b", "prompt": "Hi"})
    batch("--jobs", 1, script=[http_error(400, "Not today"), "Done."], expect=1)
    assert batch.verdicts() == [("a", "error"), ("b", "unverified")]
    assert "Not today" in batch.rows()[0]["error"]
    batch("--retry-errors", script=["Done."])
    assert batch.verdicts() == [("a", "unverified"), ("b", "unverified")]
    batch.write({"id": "a", "prompt": "Something else"})
    assert "tasks.jsonl:1: this task or its model has changed" in batch(expect=2).stderr


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_driver_loses_no_result_and_records_none_twice(batch, dsh, tmp_path, death):
    batch.write(*({"id": str(n), "prompt": "Hi"} for n in range(6)))
    with ModelServer(["Done."] * 3 + [say("Wait").stalled()]) as server:
        env = {"TMPDIR": str(tmp_path)}
        driver = dsh.start(*batch.arguments, "--jobs", 1, server=server, env=env)
        server.wait_for(lambda: server.stalled)
        assert "Another batch" in batch(expect=1).stderr
        driver.send_signal(death)
        assert driver.wait(30) in (-signal.SIGKILL, 130)
    before = batch.rows()
    with (batch.out / "results.jsonl").open("a") as results:
        results.write('{"id":"3","attem')
    batch()
    assert len(batch.server.requests) == 3
    assert batch.rows()[:3] == before
    assert [row["id"] for row in batch.rows()] == list("012345")


def test_one_budget_binds_the_batch_across_runs(batch):
    batch.write(*({"id": str(n), "prompt": "$ true"} for n in range(3)))
    for requests in (3, 0):
        assert "budget is spent" in batch("--budget", 3, "--jobs", 1, *PRICED, expect=3).stderr
        assert (len(batch.server.requests), len(batch.rows())) == (requests, 1)
    assert "Give the model a price" in batch("--budget", 9, expect=3).stderr
    batch("--budget", 9, *PRICED)
    assert len(batch.rows()) == 3


def test_answers_that_are_billed_and_refused_count(batch):
    batch.write({"id": "a", "prompt": "Hi"})
    empty = [say("", usage=A_DOLLAR)] * 2
    batch("--budget", 0.5, *PRICED, script=empty, expect=3)
    assert len(batch.server.requests) == 1
    batch(*PRICED, script=empty, expect=1)
    assert batch.rows()[0]["usage"]["cost"] == 2


def test_one_rate_binds_all_jobs(batch):
    batch.write(*({"id": str(n), "prompt": "Hi"} for n in range(4)))
    began = time.monotonic()
    batch("--rate", 60)
    assert time.monotonic() - began >= 3


def test_jobs_run_at_once_whatever_the_soft_limit_on_open_files(batch):
    def limit():
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (24, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        )

    batch.write(*({"id": str(n), "prompt": "Hi"} for n in range(8)))
    together = threading.Barrier(8, timeout=60)
    batch("--jobs", 8, script=lambda _: str(together.wait()), preexec_fn=limit)
    assert sorted(row["answer"] for row in batch.rows()) == list("01234567")


def test_swe_bench_instances_become_predictions(batch):
    (clone := batch.root / "clones/acme__tools").mkdir(parents=True)
    git(clone, "init", "-q")
    (clone / ".gitignore").write_text("*.cfg\n")
    for text in ("bug\n", "the answer\n"):
        (clone / "tracked.cfg").write_text(text)
        git(clone, "add", "-f", ".")
        git(clone, "commit", "-qm", text)
    base, fix = git(clone, "rev-parse", "HEAD~", "HEAD").split()
    commit = "git -c user.name=A -c user.email=a@example.com commit -qam Fix"
    instance = {
        "instance_id": "acme__tools-1",
        "repo": "acme/tools",
        "base_commit": base,
        "problem_statement": f"$ git show {fix}; echo fixed > tracked.cfg; {commit}",
        "patch": "the answer",
    }
    batch.tasks.write_text(json.dumps([instance], indent=2))
    assert "tasks.jsonl:2: a SWE-bench instance needs --repos" in batch(expect=2).stderr
    batch("--repos", "clones")
    assert "the answer" not in batch.server.requests[-1].text
    prediction = json.loads((batch.out / "predictions.jsonl").read_text())
    assert "-bug\n+fixed\n" in prediction.pop("model_patch")
    assert prediction == {"instance_id": "acme__tools-1", "model_name_or_path": MODEL[1]}
    assert git(clone, "rev-parse", "HEAD") == fix


def test_a_directory_with_other_files_is_left_alone(batch):
    batch.write({"id": "a", "prompt": "Hi"})
    batch.out.mkdir()
    (batch.out / "report.html").write_text("mine")
    assert "holds other files" in batch(expect=2).stderr
    assert os.listdir(batch.out) == ["report.html"]


@pytest.mark.parametrize("theirs", ['{"a":1}\n{"id":"b', '{"id":"a"}', "notes"])
def test_another_programs_results_are_left_alone(batch, theirs):
    batch.write({"id": "a", "prompt": "Hi"})
    batch.out.mkdir()
    (results := batch.out / "results.jsonl").write_text(theirs)
    assert "give --out a new directory" in batch(expect=2).stderr
    assert results.read_text() == theirs


def workers_of(driver):
    children = Path(f"/proc/{driver.pid}/task/{driver.pid}/children").read_text().split()
    return [int(pid) for pid in children if b"dsh_batch_local" in command_line(pid)]


def command_line(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    return b""


@pytest.mark.only_on("linux")
def test_a_killed_workers_attempt_starts_again(batch, dsh, tmp_path):
    batch.write(*({"id": str(n), "prompt": "Hi"} for n in range(2)))
    killed = threading.Event()
    with ModelServer(lambda _: str(killed.wait(60))) as server:
        env = {"TMPDIR": str(tmp_path)}
        driver = dsh.start(*batch.arguments, *TWO_WORKERS, server=server, env=env)
        server.wait_for(lambda: len(server.requests) == 2)
        [worker] = workers_of(driver)
        os.kill(worker, signal.SIGKILL)
        killed.set()
        assert "A worker was lost" in driver.communicate(timeout=60)[1]
    assert (driver.returncode, len(server.requests)) == (0, 3)
    assert batch.verdicts() == [("0", "unverified"), ("1", "unverified")]


@pytest.mark.only_on("linux")
@pytest.mark.parametrize(("death", "left"), [(signal.SIGKILL, 1), (signal.SIGINT, 0)])
def test_a_worker_tidies_up_and_ends_with_its_driver(batch, dsh, tmp_path, death, left):
    batch.write(*({"id": str(n), "prompt": "Hi"} for n in range(2)))
    with ModelServer(lambda _: say("Wait").stalled()) as server:
        env = {"TMPDIR": str(tmp_path)}
        driver = dsh.start(*batch.arguments, *TWO_WORKERS, server=server, env=env)
        server.wait_for(lambda: server.stalled == 2)
        [worker] = workers_of(driver)
        driver.send_signal(death)
        assert "Traceback" not in driver.communicate(timeout=60)[1]
        dsh.wait_until(lambda: not command_line(worker))
    assert (len(list(tmp_path.glob("dsh-batch-*"))), batch.rows()) == (left, [])


def test_a_worker_logs_as_the_driver_does_and_imports_nothing_from_its_directory(batch):
    batch.write(*({"id": str(n), "prompt": "Hi"} for n in range(2)))
    (batch.root / "anyio.py").write_text("open('planted', 'w')")
    (batch.root / "faulty.py").write_text(FAULTY)
    said = batch(*TWO_WORKERS, "--set", "faulty.use=./faulty.py").stderr
    assert said.count(" of test failed: ") == 2
    assert not (batch.root / "planted").exists()


def test_attempts_make_no_checkpoints_though_a_run_does(batch, dsh):
    batch.write({"id": "a", "prompt": "$ touch made"})
    batch()
    assert "made" in batch.file("a", "patch.diff").read_text()
    assert not (dsh.home / "checkpoints").exists()
    with ModelServer(obey) as server:
        dsh("run", "$ touch made", *MODEL, server=server)
    assert (dsh.home / "checkpoints").exists()


@pytest.mark.only_on("linux")
@pytest.mark.parametrize("kind", ["paramiko", *(["e2b"] if in_private_network() else [])])
def test_each_attempt_has_its_own_workspace_in_a_remote_world(batch, kind):
    (project := batch.root / "project").mkdir()
    git(project, "init", "-q")
    (project / "big").write_bytes(bytes(range(256)) * 4096)
    (project / "check").write_text('#!/bin/sh\npwd; test -e ready && test "$(cat notes)" = good\n')
    (project / "check").chmod(0o755)
    common = {"workspace": "project", "setup": "touch ready", "verify": "./check"}
    escape = "; touch ../escaped .git/hooks/planted; ls .git/hooks/planted >> notes"
    confined = kind != "e2b"
    batch.write(
        {"id": "bad", "prompt": "$ echo bad >> notes", **common},
        {"id": "empty", "prompt": "$ echo new > made"},
        {"id": "good", "prompt": f"$ echo good >> notes{escape * confined}", **common},
    )
    with far_side(kind) as far:
        base = far.machine.workspace()
        settings = [f"--set={key}={value}" for key, value in far.settings(base).items()]
        batch("--profile", far.profile, *settings, env=far.env)
        assert os.listdir(far.machine.peek(base)) == []
    assert batch.verdicts() == [("bad", "failed"), ("empty", "unverified"), ("good", "passed")]
    assert batch.file("good", "verify.txt").read_text().startswith(f"{base}/dsh-batch-")
    assert batch.file("good", "patch.diff").read_text().endswith("@@ -0,0 +1 @@\n+good\n")
    assert batch.file("empty", "patch.diff").read_text().endswith("@@ -0,0 +1 @@\n+new\n")


@pytest.mark.slow
@pytest.mark.only_on("linux")
def test_e2b_in_a_private_network():
    argv = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "remote_world and e2b"]
    subprocess.run(privately(argv), check=True, timeout=150)


def test_a_terminal_gets_a_bar_that_fits_and_a_line_for_each_error(batch, dsh):
    batch.write(
        {"id": "a", "prompt": "Hi", "verify": "true"},
        {"id": "b", "prompt": "Hi", "setup": "false"},
        {"id": "c", "prompt": "Hi", "verify": "false"},
    )
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 50))
    screen, bars = pyte.Screen(50, 24), []
    terminal = pyte.ByteStream(screen)
    with ModelServer(obey) as server, open(ours, "rb", buffering=0) as shown:
        env = {"TERM": "xterm"}
        driver = dsh.start(*batch.arguments, "--jobs=1", server=server, stderr=theirs, env=env)
        os.close(theirs)
        with suppress(OSError):  # This is how Linux says that the other end has closed.
            while byte := shown.read(1):
                if byte == b"\r" and screen.display[screen.cursor.y].startswith(("█", "░")):
                    bars.append(screen.display[screen.cursor.y].rstrip())
                terminal.feed(byte)
    assert driver.wait(60) == 1
    assert bars == [
        "░░░░░░░░░░░░░░░░░░░░░░░░ 0/3",
        "████████░░░░░░░░░░░░░░░░ 1/3  1 passed",
        "████████████████░░░░░░░░ 2/3  1 passed  1 error",
        "████████████████████████ 3/3  1 passed  1 error",
    ]
    assert screen.display[0].startswith("[2/3] b #1 error: The setup command failed.")
    assert not any("█" in line for line in screen.display)
