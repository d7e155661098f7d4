"""`dsh batch`, with a model that runs its prompt as a command."""

import json
import os
import signal
import subprocess
import threading
import time

import pytest

from dsh_llm import Usage
from dsh_testing.model_server import ModelServer, call, http_error, say

MODEL = ("--model", "openai/gpt-test")
PRICED = ("--set", "llm-openai.price={input=1.0, output=0.0}")
A_DOLLAR = Usage(input_tokens=1_000_000, output_tokens=1)


def obey(seen):
    scripts = [text.partition("$ ")[2] for text in seen.prompts if text.startswith("$ ")]
    if seen.results or not scripts:
        return say("<b>Done.</b>", usage=A_DOLLAR)
    return call("bash", command=scripts[0], description="As told").using(A_DOLLAR)


def git(cwd, *arguments):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", *who, *arguments], cwd=cwd, text=True).strip()


class Batch:
    arguments = ("batch", "tasks.jsonl", "--out", "out", *MODEL)

    def __init__(self, dsh):
        self.dsh, self.root = dsh, dsh.workspace
        self.tasks, self.out = self.root / "tasks.jsonl", self.root / "out"

    def write(self, *tasks):
        self.tasks.write_text("".join(json.dumps(task) + "\n" for task in tasks))

    def __call__(self, *more, script=obey, expect=0):
        with ModelServer(script) as self.server:
            return self.dsh(*self.arguments, *more, server=self.server, expect=expect)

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
    headings, figures = batch("--attempts", 2, *PRICED).stdout.splitlines()
    expected = [("free", "unverified"), ("good", "passed"), ("idle", "failed")]
    assert batch.verdicts() == sorted(expected * 2)
    table = dict(zip(headings.split(), figures.split(), strict=True))
    assert (table["pass@1"], table["pass@2"], table["cost"]) == ("50.0%", "50.0%", "$10.00")
    assert (batch.rows()[0]["model"], batch.rows()[0]["usage"]["cost"]) == ("openai/other", 2)
    assert "+hi" in batch.file("free", "patch.diff").read_text()
    assert batch.file("idle", "patch.diff").read_text() == ""
    assert "new.bin" in batch.file("good", "log.jsonl").read_text()
    assert os.listdir(project) == ["old.txt"]
    assert not (dsh.home / "sessions").exists()
    git(project, "apply", "--whitespace=nowarn", batch.file("good", "patch.diff"))
    files = {path.name: path.read_bytes() for path in project.iterdir()}
    assert files == {"old.txt": b"caf\xe9\r\nth\xe9\r\n", "new.bin": b"\0\1"}


def test_pass_at_k_counts_every_draw_of_k_attempts(batch):
    batch.write({"id": "a", "prompt": "Try", "verify": "test -e yes"})
    script = [call("bash", command="touch yes", description="Pass"), *["Done."] * 6]
    headings, figures = batch("--attempts", 6, "--jobs", 1, script=script).stdout.splitlines()
    table = dict(zip(headings.split(), figures.split(), strict=True))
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


def test_one_rate_binds_all_jobs(batch):
    batch.write(*({"id": str(n), "prompt": "Hi"} for n in range(4)))
    began = time.monotonic()
    batch("--rate", 60)
    assert time.monotonic() - began >= 3


def test_jobs_run_at_once(batch):
    batch.write(*({"id": str(n), "prompt": "Hi"} for n in range(8)))
    together = threading.Barrier(8, timeout=60)
    batch("--jobs", 8, script=lambda _: str(together.wait()))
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
