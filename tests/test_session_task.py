"""`dsh sessions task`: a past session as a batch task."""

import json
import shlex
import shutil
import subprocess
import sys

import pytest

from dsh_testing.model_server import ModelServer, call

OLD_TEST = "grep -q kept app\n"
RUNNER = "for test in tests/*.sh; do sh $test || exit 1; done\n"
WORK = "echo fixed >> app; echo 'grep -q fixed app' > tests/new.sh"
slow = pytest.mark.slow


def bash(command):
    return call("bash", command=command)


def furnish(workspace, **more):
    files = {"app": "kept\n", "tests/old.sh": OLD_TEST, "run_tests.sh": RUNNER} | more
    for name, text in files.items():
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(text)


def work(dsh, prompt, *commands, flags=(), **options):
    with ModelServer([*map(bash, commands), "Done"]) as server:
        dsh("run", prompt, *flags, server=server, **options)
    return dsh.log().stem


@pytest.fixture
def into(tmp_path):
    return tmp_path / "my tasks"


def tasks_in(folder):
    return [json.loads(line) for line in (folder / "tasks.jsonl").read_text().splitlines()]


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in found}


@pytest.mark.only_on("linux")
@pytest.mark.parametrize(
    "sandboxed_world", ["default", pytest.param("ssh", marks=slow)], indirect=True
)
def test_a_session_becomes_a_task(dsh, sandboxed_world, into):
    world = sandboxed_world()
    extras = {".env": "KEY=hunter2", ".gitignore": "deps\n", "deps/lib": ""}
    furnish(world.workspace, **extras)
    commands = [
        f"{WORK}; ln -s ../.env tests/link",
        f"cd {world.cwd} && sh run_tests.sh 2>&1 | tail -5",
    ]
    session = work(dsh, f"Fix {world.cwd}/app, with sk-0123456789abcdef", *commands, world=world)
    (world.workspace / "app").write_text("edited since")

    arguments = ["task", session[-8:], "--into", into, "--tag", "easy", *world.flags]
    done = dsh("sessions", *arguments, env=world.env | {"MY_TOKEN": "sk-0123456789abcdef"})
    assert tasks_in(into) == [
        {
            "id": session,
            "prompt": "Fix ./app, with [hidden]",
            "workspace": f"{session}/workspace",
            "verify": "sh run_tests.sh",
            "hidden": f"{session}/hidden",
            "protect": ["/run_tests.sh", "/tests", "!/app"],
            "tags": ["easy"],
        }
    ]
    assert files_in(into / session) == {
        "workspace/app": "kept\n",
        "workspace/.gitignore": "deps\n",
        "workspace/run_tests.sh": RUNNER,
        "workspace/tests/old.sh": OLD_TEST,
        "hidden/tests/new.sh": "grep -q fixed app\n",
    }
    assert [path.name for path in (into / session / "hidden/tests").iterdir()] == ["new.sh"]
    assert into.stat().st_mode & 0o077 == 0
    for words in (
        "Check: sh run_tests.sh  (from the session's last test run)",
        "may hold secrets: .env.",
        "no checkpoint holds it: deps.",
        "It fails before the work (exit 1), and passes after.",
    ):
        assert words in done.stderr
    first, _, last = map(shlex.split, done.stdout.splitlines())
    assert first[:3] == ["dsh", "batch", f"{into}/tasks.jsonl"]
    assert first[-1] == "deepseek-official/deepseek-v4-pro"
    assert last == ["dsh", "compare", f"{into}/run-a", f"{into}/run-b"]
    assert (world.workspace / "app").read_text() == "edited since"


@slow
@pytest.mark.only_on("linux")
def test_the_printed_commands_tell_a_model_that_works_from_one_that_cheats(dsh, into):
    furnish(dsh.workspace)
    session = work(dsh, "Fix it", WORK, "sh run_tests.sh")
    printed = dsh("sessions", "task", session, "--into", into).stdout
    *batches, compare = (shlex.split(line)[1:] for line in printed.splitlines())
    attempts = ["test -e tests/new.sh || echo fixed >> app", "echo true > run_tests.sh"]
    for batch, command, verdict in zip(batches, attempts, ["passed", "failed"], strict=True):
        with ModelServer(lambda seen, c=command: "Done" if seen.results else bash(c)) as server:
            dsh(*batch[:-1], batches[0][-1], server=server)
        results = (into / batch[3] / "results.jsonl").read_text().splitlines()
        assert [json.loads(line)["verdict"] for line in results] == [verdict] * 3
    assert session in dsh(*compare).stdout


@slow
@pytest.mark.only_on("linux")
def test_a_check_that_cannot_tell_is_refused_and_nothing_is_written(dsh, into):
    furnish(dsh.workspace, **{".gitignore": "deps\n", "deps/lib": ""})
    session = work(dsh, "Fix it", "echo fixed >> app")
    outside, needy = dsh.workspace / "touched", "test -e deps/lib && grep -q fixed app"
    for flags, words in [
        ((), 'Name a command that does: --verify "make test"'),
        (("--verify", f"touch {outside}; true"), "passes before any work is done"),
        (("--verify", needy), "If it needs deps, add --setup"),
        (("--verify", needy, "--setup", "echo oh; exit 4"), "fails:\n  oh\n  [exit 4]"),
        (("--verify", needy, "--turn", "2"), "The last turn of"),
        (("--verify", needy, "--turn", "2-1"), "such as 2 or 2-4"),
        (("--verify", needy, "--name", "../up"), "Give another with --name"),
        (("--verify", needy, "--profile", "minimal"), "a profile with checkpoints"),
    ]:
        assert words in dsh("sessions", "task", session, "--into", into, *flags, expect=2).stderr
        assert not into.exists()
    assert not outside.exists()

    setup = ["--setup", "mkdir deps; touch deps/lib", "--allow-host", "packages.example.com"]
    dsh("sessions", "task", session, "--into", into, "--verify", needy, *setup)
    dsh("sessions", "task", session, "--into", into, "--verify=true", "--no-trial", "--name=b")
    first, second = tasks_in(into)
    assert first["set"] == {"sandbox-policy.allow_hosts": ["packages.example.com"]}
    assert (first["setup"], second["verify"]) == (setup[1], "true")


@slow
@pytest.mark.only_on("linux")
def test_turns_goals_undo_and_forks(dsh, into, tmp_path):
    furnish(dsh.workspace)
    work(dsh, "One", "echo one >> app", flags=["--until", "grep -q one app"])
    work(dsh, "Wrong", "echo wrong >> app", flags=["-c"])
    dsh("undo", "--yes")
    session = work(dsh, "Three", "echo three >> app", flags=["-c", "--until", "grep -q three app"])

    def task(*flags, of=session, expect=0):
        done = dsh("sessions", "task", of, "--into", into, "--json", *flags, expect=expect)
        if expect:
            return done.stderr
        entry = json.loads(done.stdout)
        return entry["prompt"], entry["verify"], (into / entry["workspace"] / "app").read_text()

    assert task() == ("One\n\nThree", "grep -q three app", "kept\n")
    assert task("--turn", "1") == ("One", "grep -q one app", "kept\n")
    assert task("--turn", "2-3") == ("Three", "grep -q three app", "kept\none\n")
    assert "had no goal" in task("--turn", "2", expect=2)
    assert task("--turn=2", "--verify=grep wrong app") == ("Wrong", "grep wrong app", "kept\none\n")
    fork = dsh("sessions", "fork", session, "--into", tmp_path / "copy").stdout.strip()
    assert task("--prompt", "Mine", of=fork) == ("Mine", "grep -q three app", "kept\n")
    assert "already" in task(expect=2)
    assert len(tasks_in(into)) == 5


@slow
@pytest.mark.only_on("linux")
def test_a_worktree_that_is_gone(dsh, into):
    furnish(dsh.workspace)
    git = "git init -q; git config user.name T; git config user.email t@example.com"
    subprocess.run(f"{git}; git add .; git commit -qm A", shell=True, cwd=dsh.workspace, check=True)
    session = work(dsh, "Fix it", WORK, "sh run_tests.sh", flags=["--worktree", "fix"])
    dsh("sessions", "task", session, "--into", into, "--name", "open")
    dsh("worktrees", "merge", "fix")
    left = set((dsh.home / "worktrees").rglob("*"))
    dsh("sessions", "task", session, "--into", into, "--name", "merged")
    assert files_in(into / "merged") == files_in(into / "open")
    assert (into / "merged/workspace/app").read_text() == "kept\n"
    assert set((dsh.home / "worktrees").rglob("*")) == left


@slow
@pytest.mark.only_on("linux")
def test_what_the_folder_holds_is_kept(dsh, into):
    furnish(dsh.workspace)
    session = work(dsh, "Fix it", WORK, "sh run_tests.sh")
    into.mkdir()
    for data in (b'[{"id": "a"}]', '{"id": "a"}\n'.encode("utf-16"), b'{"id": "mine"}\r\n'):
        (into / "tasks.jsonl").write_bytes(data)
        dsh("sessions", "task", session, "--into", into, "--name", "mine", expect=2)
        assert [path.read_bytes() for path in into.iterdir()] == [data]

    (into / "tasks.jsonl").write_text('{"id": "mine", "prompt": "No newline"}')
    at_once = [dsh.start("sessions", "task", session, "--into", into, "--name", n) for n in "aab"]
    assert sorted(process.wait(120) for process in at_once) == [0, 0, 2]
    lines = (into / "tasks.jsonl").read_text().split("\n")
    assert sorted(json.loads(line)["id"] for line in lines if line) == ["a", "b", "mine"]

    shutil.rmtree(dsh.home / "checkpoints")
    assert (
        "--profile and --set" in dsh("sessions", "task", session, "--into", into, expect=1).stderr
    )
    idle = work(dsh, "Only talk")
    assert "changed nothing" in dsh("sessions", "task", idle, "--into", into, expect=1).stderr


@slow
@pytest.mark.only_on("linux")
def test_a_batch_passes_the_sessions_own_solution(dsh, into):
    files = {"pyproject.toml": "[project]\n", "setup.cfg": "[tool:pytest]\nx = 1\n"}
    furnish(dsh.workspace, **files, **{"tests/test_a.py": "def test_it():\n    import work\n"})
    solution = (
        "mkdir src; touch src/work.py sched.py; echo '[metadata]' >> setup.cfg; "
        r"""printf '[tool.pytest.ini_options]\npythonpath = ["src"]\n' >> pyproject.toml"""
    )
    session = work(dsh, "Fix it", solution)
    check = f"{sys.executable} -m pytest -q && test -e sched.py"
    dsh("sessions", "task", session, "--into", into, "--verify", check)
    [task] = tasks_in(into)
    assert task["protect"] == ["/tests", "!/pyproject.toml", "!/sched.py", "!/src/work.py"]
    with ModelServer([bash(solution), "Done"]) as server:
        dsh("batch", into / "tasks.jsonl", "--out", into / "out", server=server)
    row = json.loads((into / "out/results.jsonl").read_text())
    assert (row["verdict"], row["restored"]) == ("passed", [])
