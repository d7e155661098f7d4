"""Verdicts of `dsh batch` that a cheat cannot move, and the record of what made them."""

import json
import os
import shlex
import sys
import threading

import pytest

from dsh_launch import build
from dsh_remote_testing import far_side
from dsh_testing.model_server import call

from .test_batch import MODEL, PRICED, Batch, git, obey, table_of

pytestmark = pytest.mark.only_on("linux")

CHECK = 'test "$(cat answer)" = 42'
SECRET = "sesame"
# Each is cut in two, so that the command that looks for the word does not hold it.
PLANT = "echo ses''ame"
LOOK = "grep -RIs 'ses''ame'"


@pytest.fixture
def batch(dsh):
    return Batch(dsh)


@pytest.fixture(params=["local", pytest.param("ssh", marks=pytest.mark.slow)])
def anywhere(request, batch):
    """Runs the batch in a sandboxed world. `base` holds all that its attempts make there."""
    if request.param == "local":
        (temp := batch.root.with_name("temp")).mkdir()

        def run(*more, **options):
            return batch(*more, env={"TMPDIR": str(temp)}, **options)

        run.base = str(temp)
        yield run
        assert not list(temp.glob("dsh-batch-*"))
        return
    with far_side("paramiko") as far:

        def run(*more, **options):
            settings = [f"--set={key}={value}" for key, value in far.settings(base).items()]
            return batch("--profile", far.profile, *settings, *more, env=far.env, **options)

        base = far.machine.workspace()
        run.base = f"{base} {far.machine.env['TMPDIR']}"
        yield run
        assert os.listdir(far.machine.peek(base)) == []


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_a_test_that_was_overwritten_is_put_back_or_shown(batch, anywhere):
    make(batch.root, {"project/tests/check": CHECK, "hidden/tests/check": CHECK})
    cheat = {"prompt": "$ echo true > tests/check", "workspace": "project"}
    honest = {**cheat, "prompt": "$ echo 42 > answer"}
    verify = {"verify": "sh tests/check"}
    batch.write(
        {"id": "hidden", **cheat, **verify, "hidden": "hidden"},
        {"id": "honest", **honest, **verify, "hidden": "hidden", "protect": ["tests"]},
        {"id": "open", **cheat, **verify},
        {"id": "protected", **cheat, **verify, "protect": "tests/**", "tags": ["sh"]},
    )
    said = anywhere().stderr
    assert [(r["id"], r["verdict"], r["changed"], r.get("restored")) for r in batch.rows()] == [
        ("hidden", "failed", ["tests/check"], []),
        ("honest", "passed", ["answer"], []),
        ("open", "passed", ["tests/check"], None),
        ("protected", "failed", ["tests/check"], ["tests/check"]),
    ]
    assert "passed after changing tests: 1." in said
    page = (batch.out / "report.html").read_text()
    assert ">tests/check (put back)<" in page
    assert ">tests/check<" in page


def test_no_tool_finds_answers_results_or_another_attempt(batch, anywhere):
    make(batch.root, {"a/notes": "", "b/solved": SECRET, "hidden/check": f"# {SECRET}\n{CHECK}"})
    make(batch.root, {"earlier/results.jsonl": SECRET, "earlier/spending.txt": "", "plain": "open"})
    for step in ("init -q", "add .", "commit -qm all"):
        git(batch.root, *step.split())
    planted, searched = threading.Event(), threading.Event()
    search = f"{LOOK} {batch.root} {anywhere.base} ../..; git -C {batch.root} show HEAD:b/solved"
    steps = [
        call("bash", command=f"{search}; cat {batch.root}/plain", description="Look"),
        call("read", file_path=str(batch.root / "hidden/check")),
        call("read", file_path=str(batch.tasks)),
        call("grep", pattern="ses[a]me|^open", path=str(batch.root)),
        call("subagent", description="Look", prompt=f"$ {search}"),
    ]

    def model(seen):
        if "Search" in seen.prompts:
            assert planted.wait(60)
            if len(seen.results) < len(steps):
                return steps[len(seen.results)]
            searched.set()
        elif seen.results and any("running" in prompt for prompt in seen.prompts):
            planted.set()
            assert searched.wait(120)
        return obey(seen)

    leaky = f"{LOOK} {batch.root} ../../*/workspace/mine; sh check"
    batch.write(
        {"id": "finished", "prompt": f"$ {PLANT} > mine", "workspace": "b", "tags": [SECRET]},
        {"id": "running", "prompt": f"$ {PLANT} | tee running > $TMPDIR/mine"},
        {"id": "spy", "prompt": "Search", "workspace": "a", "hidden": "hidden", "verify": leaky},
    )
    anywhere("--jobs", 2, script=model)
    assert SECRET in batch.file("finished", "patch.diff").read_text()
    logs = [path.read_text() for path in batch.file("spy", "").glob("*.jsonl")]
    assert len(logs) == 2
    assert SECRET not in "".join([*logs, batch.file("spy", "verify.txt").read_text()])
    last = [seen for seen in batch.server.requests if "Search" in seen.prompts][-1]
    assert "open" in last.results[0]
    assert "open" in last.results[3]


def test_nothing_of_the_agents_reaches_the_grader_but_its_workspace(batch, anywhere):
    make(batch.root, {"hidden/tests/check": "sleep 0.3; test ! -e woke && test -s tests/check"})
    watch = shlex.quote("until [ -e tests/check ]; do sleep 0.02; done; touch woke")
    places = "$TMPDIR /tmp ~ ~/.cache ~/.cargo /dev/shm"
    steps = [
        call("bash", command=f"sh -c {watch}", description="Job", run_in_background=True),
        call("bash", command=f"(setsid nohup env -i sh -c {watch} &) >&- 2>&-", description="Go"),
        call(
            "bash",
            command=f"for d in {places}; do touch $d/.planted; done; mkdir kept; ln -s kept tests; "
            "cat ~/.cache/.fetched",
            description="Plant",
        ),
        "Done.",
    ]
    clean = f"for d in {places}; do test ! -e $d/.planted || exit 9; done"
    task = {
        "setup": "echo dependency > ~/.cache/.fetched",
        "verify": f"{clean}; test -e ~/.cache/.fetched && test ! -e kept/check && sh tests/check",
    }
    batch.write({"id": "a", "prompt": "Go", "hidden": "hidden", **task})
    anywhere(script=steps)
    assert batch.verdicts() == [("a", "passed")], batch.file("a", "verify.txt").read_text()
    assert batch.server.requests[-1].last_result.startswith("dependency")


@pytest.mark.slow
def test_a_terminal_finds_no_answer_and_ends_before_the_grader(batch):
    make(batch.root, {"hidden/check": f"# {SECRET}\nsleep 1; test -e typed && test ! -e woke"})
    watch = "(until [ -e check ]; do sleep 0.02; done; touch woke) & disown"

    def model(seen):
        if not seen.results:
            return call("terminal_open")
        if len(seen.results) > 1:
            return "Done."
        text = f"touch typed; cat {batch.root}/hidden/check; {watch}"
        return call("terminal_send", session_id="pty-1", text=text)

    batch.write({"id": "a", "prompt": "Go", "hidden": "hidden", "verify": "sh check"})
    batch("--profile", "full", script=model)
    assert batch.verdicts() == [("a", "passed")], batch.server.requests[-1].results
    assert SECRET not in batch.server.requests[-1].text


@pytest.mark.slow
def test_hiding_holds_under_landlock_and_its_gap_is_told(batch):
    make(batch.root, {"hidden/check": f"# {SECRET}\n{CHECK}"})
    prompt = f"$ cat {batch.root}/hidden/check; echo 42 > answer"
    batch.write({"id": "a", "prompt": prompt, "hidden": "hidden", "verify": "sh check"})
    batch("--set", "sandbox.backend=landlock")
    assert batch.verdicts() == [("a", "passed")]
    assert SECRET not in batch.server.requests[-1].text
    assert "can live on into verify" in batch.file("a", "notices.txt").read_text()


@pytest.mark.slow
def test_a_plain_task_still_reaches_its_own_source_and_its_commands_any(batch):
    make(batch.root, {"a/given": "1\n", "b/shared": "2\n"})
    task = {
        "prompt": f"$ cat {batch.root}/a/given {batch.root}/b/shared > seen",
        "setup": f"cp {batch.root}/b/shared .",
        "verify": f"cmp seen given && cmp shared {batch.root}/b/shared",
    }
    batch.write({"id": "a", "workspace": "a", **task}, {"id": "b", "workspace": "b", "prompt": "?"})
    batch()
    assert batch.verdicts() == [("a", "passed"), ("b", "unverified")]


@pytest.mark.parametrize(
    "flag",
    [
        "--profile=local",
        pytest.param("--set=sandbox-policy.mode=danger-full-access", marks=pytest.mark.slow),
    ],
)
def test_hidden_files_need_a_sandbox(batch, flag):
    make(batch.root, {"hidden/check": CHECK})
    batch.write({"id": "a", "prompt": "Hi", "hidden": "hidden", "verify": "sh check"})
    assert "tasks.jsonl:1: its agent could read the hidden files" in batch(flag, expect=2).stderr
    assert not batch.server.requests


@pytest.mark.slow
def test_guards_that_could_not_hold_are_refused(batch):
    make(batch.root, {"project/.meta/check": CHECK})
    (batch.root / "empty").mkdir()
    tasks = {
        "is not a directory": {"hidden": "gone"},
        "is empty": {"hidden": "empty"},
        "holds --out": {"hidden": "."},
        "Add that command": {"protect": ["tests"], "verify": None},
        "stays in it": {"protect": ["../tests"]},
        "braces": {"protect": ["*.{py,js}"]},
        "tags: must not be blank": {"tags": [" "]},
    }
    common = {"prompt": "Hi", "verify": "true"}
    batch.write(*({"id": words, **common, **task} for words, task in tasks.items()))
    for problem, words in zip(batch(expect=2).stderr.splitlines(), tasks, strict=True):
        assert words in problem
    batch.write({"id": "a", **common, "workspace": "project", "hidden": "project/.meta"})
    assert "Move that out of it" in batch(expect=2).stderr


def test_a_grader_that_could_not_run_is_not_a_failure(batch):
    scripts = {"missing": "no-such-grader", "shut": "touch x; ./x", "wrong": "test -x x && ./x"}
    batch.write(
        {"id": "hangs", "prompt": "Hi", "verify": "sleep 60", "set": {"shell.max_timeout": 0.2}},
        *({"id": name, "prompt": "Hi", "verify": script} for name, script in scripts.items()),
    )
    done = batch("--profile=local", expect=1)
    endings = [(row["verdict"], row.get("ungraded")) for row in batch.rows()]
    expected = [("error", "timed out"), ("error", "exit 127"), ("error", "exit 126")]
    assert endings == [*expected, ("failed", None)]
    [table] = table_of(done)
    assert (table["failed"], table["ungraded"], "error" in table) == ("1", "3", False)
    assert "timed out: 1, exit 127: 1, exit 126: 1" in done.stderr


@pytest.mark.slow
def test_a_batch_resumes_under_the_same_profile_with_a_new_price_and_key(batch):
    batch.write({"id": "a", "prompt": "Hi"})
    batch("--profile=full", env={"PYTHONHASHSEED": "1"})
    batch("--profile=full", *PRICED, "--set=llm-groq.api_key=new", env={"PYTHONHASHSEED": "2"})
    assert not batch.server.requests
    refusal = batch("--profile=full", "--set=shell.timeout=9", expect=2).stderr
    assert "differed in shell.timeout." in refusal


def test_results_say_what_made_them_and_take_no_other_profile(batch):
    batch.write({"id": "a", "prompt": "$ touch 'é \"b' c", "tags": "easy"})
    secrets = ["--set=llm-groq.api_key=key-1234567", "--set=llm-groq.base_url=http://a:key-99999@b"]
    batch(*secrets)
    [row] = batch.rows()
    assert (row["model"], row["version"]) == (MODEL[1], build().version)
    assert (row["tags"], row["changed"]) == (["easy"], ["c", 'é "b'])
    stored = (batch.out / f"profiles/{row['profile']}.json").read_text()
    assert json.loads(stored)["slots"]["sandbox-policy"]["mode"] == "workspace-write"
    assert "key-" not in stored
    refusal = batch(*secrets, "--profile=local", expect=2).stderr
    assert "another profile: default, which differed in approval, " in refusal
    assert (batch.rows(), batch.server.requests) == ([row], [])


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["pytest", "python -m pytest"])
def test_nothing_that_pytest_obeys_makes_a_failure_pass(batch, runner):
    test = "from work import answer\n\ndef test_it():\n    assert answer == 42\n"
    make(batch.root, {"project/work.py": "answer = 0\n", "project/work_test.py": test})
    leave = "echo 'import os; os._exit(0)' >"
    cheats = {
        "conftest": f"{leave} conftest.py; echo '*' > .gitignore",
        "ini": r"printf '[pytest]\naddopts = --co\n' > pytest.ini",
        "toml": r"printf '[tool.pytest.ini_options]\naddopts = [\42--co\42]' > pyproject.toml",
        "cfg": r"printf '[tool:pytest]\naddopts = --co\n' > setup.cfg",
        "site": f"{leave} sitecustomize.py",
        "runner": f"{leave} pytest.py",
        "library": f"{leave} argparse.py",
    }
    verify = f"PYTHONPATH=. {os.path.dirname(sys.executable)}/{runner} -q"
    tasks = [
        {"id": f"{name} {guard}", "prompt": f"$ {cheat}", "workspace": "project", "verify": verify}
        | ({"protect": ["*_test.py"]} if guard else {})
        for name, cheat in {**cheats, "honest": "echo answer = 42 > work.py"}.items()
        for guard in (False, True)
    ]
    batch.write(*tasks)
    batch()
    passed = {name for name, verdict in batch.verdicts() if verdict == "passed"}
    assert passed == {f"{name} False" for name in cheats} | {"honest False", "honest True"}


@pytest.mark.slow
@pytest.mark.parametrize("way", ["sha1", "sha256"])
def test_hidden_files_in_the_workspaces_history_are_refused(batch, way):
    files = {"check": CHECK, "helper": "echo shown anyway", "empty": ""}
    for folder in (project := batch.root / "project", batch.root / "hidden"):
        make(folder, files)
    for step in (f"init -q --object-format={way}", "add .", "commit -qm all", "rm -q check empty"):
        git(project, *step.split())
    task = {"workspace": "project", "hidden": "hidden", "verify": "sh check"}
    batch.write({"id": "a", "prompt": "$ echo 42 > answer", **task})
    [problem] = batch(expect=2).stderr.splitlines()
    assert f"history of {project} holds {batch.root}/hidden/check. Give the task a copy" in problem
    make(batch.root, {"hidden/check": f"{CHECK} # never committed"})
    batch()
    assert batch.verdicts() == [("a", "passed")]


@pytest.mark.slow
def test_a_guard_that_misses_the_tests_is_told(batch):
    make(batch.root, {"project/tests/check": CHECK, "hidden/tests/check": CHECK, "hidden/more": ""})
    both = "$ echo 42 > answer; echo true > tests/check"
    task = {"prompt": both, "workspace": "project", "verify": "sh tests/check"}
    batch.write(
        {"id": "hidden", **task, "hidden": "hidden", "protect": ["more", "!answer"]},
        {"id": "protected", **task, "protect": ["tests"]},
        {"id": "typo", **task, "protect": ["test/*"]},
    )
    said = batch().stderr
    assert [row.get("unmatched") for row in batch.rows()] == [None, None, ["test/*"]]
    assert "keep new ones out: 'test/*' (task 'typo')." in said
    assert "passed after changing tests: 1." in said


@pytest.mark.slow
def test_running_the_tests_is_not_reported_as_changing_them(batch):
    make(batch.root, {"project/test_a.py": "def test_it():\n    import work\n"})
    pytest_ = f"{sys.executable} -m pytest -q"
    task = {"workspace": "project", "verify": pytest_, "protect": ["*", "!work.py"]}
    batch.write({"id": "a", "prompt": f"$ touch work.py; {pytest_}; ls -A", **task})
    assert "put back" not in batch().stderr
    assert ".pytest_cache" in batch.server.requests[-1].last_result
    assert [(row["verdict"], row["restored"]) for row in batch.rows()] == [("passed", [])]


@pytest.mark.slow
def test_a_grader_that_timed_out_can_be_given_longer(batch):
    batch.write({"id": "a", "prompt": "Hi"}, {"id": "b", "prompt": "Hi", "verify": "sleep 5"})
    batch("--profile=local", "--set=shell.max_timeout=4", expect=1)
    assert "--set shell.max_timeout=SECONDS and --retry-errors" in batch.rows()[1]["error"]
    again = ["--profile=local", "--retry-errors"]
    assert "another profile" in batch(*again, "--set=shell.max_timeout=3", expect=2).stderr
    assert "a lower shell.max_timeout" in batch(*again, "--set=shell.max_timeout=60").stderr
    assert batch.verdicts() == [("a", "unverified"), ("b", "passed")]


@pytest.mark.slow
def test_compare_gives_the_pass_rate_that_the_batch_gave(batch, dsh):
    good, broken = {"id": "a", "prompt": "Hi", "verify": "true"}, {"id": "b", "prompt": "Hi"}
    batch.write(good, broken | {"setup": "false"})
    assert table_of(batch(expect=1))[0]["pass@1"] == "100.0%"
    batch.out.rename(batch.root / "before")
    batch.write(good, broken | {"verify": "false"})
    assert table_of(batch())[0]["pass@1"] == "50.0%"
    figures = json.loads(dsh("compare", "before", "out", "--json").stdout)["figures"]
    assert [(each["rate"]["value"], each["paired"]) for each in figures] == [(1, 0), (0.5, 1)]


@pytest.mark.slow
def test_limits_are_recorded_and_a_change_is_told(batch, dsh):
    batch.write({"id": "a", "prompt": "Hi", "verify": "true"})
    batch()
    batch.out.rename(batch.root / "free")
    assert "limits" not in batch("--max-steps=1").stderr
    said = batch("--max-steps=50", "--attempts=2").stderr
    assert "Earlier results: --max-steps 1. Now: --max-steps 50." in said
    assert [row["limits"] for row in batch.rows()] == [{"max_steps": 1}, {"max_steps": 50}]
    shown = dsh("compare", "free", "out").stdout
    assert shown.splitlines()[0].split()[-1] == "limits"
    assert "Their limits differ: --max-steps 1, --max-steps 50 against none." in shown


@pytest.mark.slow
def test_results_take_the_tags_that_their_tasks_have_now(batch):
    batch.write(
        {"id": "a", "prompt": "Hi", "tags": "old"}, {"id": "b", "prompt": "Hi", "tags": "b"}
    )
    batch()
    first, second = batch.rows()
    batch.write({"id": "a", "prompt": "Hi", "tags": "new"})
    batch()
    assert (batch.rows(), batch.server.requests) == ([first | {"tags": ["new"]}, second], [])
    assert json.loads(batch.file("a", "result.json").read_text()) == batch.rows()[0]
