"""Best of N, through `dsh run`, `dsh race` and the chat."""

import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from dsh_llm import Usage
from dsh_testing.model_server import ModelServer, call, http_error, say

pytestmark = pytest.mark.only_on("linux")

CHECK = "grep -qx 42 answer.txt"
RIGHT = "echo 42 > answer.txt"
TASK = "Find the answer"


def attempts(**commands):
    """Each model runs its own command, and says what that printed."""

    def script(seen):
        command = commands[seen.model]
        if not isinstance(command, str):
            return command
        if seen.messages[-1].role != "tool":
            return call("bash", command=command)
        return f"{seen.model} saw: {seen.last_result}"

    server = ModelServer(script)
    server.flags = ["--with", ",".join(f"openai/{name}" for name in commands)]
    return server


def race(dsh, server, *flags, verify=CHECK, **options):
    check = ["--verify", verify] if verify else []
    return dsh("run", TASK, *server.flags, *check, *flags, server=server, **options)


def files(root):
    def entry(path):
        data = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return path.lstat().st_mode, data

    paths = (path for path in root.rglob("*") if ".git" not in path.relative_to(root).parts)
    return {str(path.relative_to(root)): entry(path) for path in paths}


def write(root, texts):
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def commit(root):
    who = ["-c", "user.name=dsh", "-c", "user.email=dsh@example.com"]
    for words in (["init", "-q"], ["add", "."], [*who, "commit", "-qm", "The start"]):
        subprocess.run(["git", *words], cwd=root, check=True)


def verdicts(dsh):
    ended = sorted(dsh.events("race/attempt"), key=lambda each: each["number"])
    return [each["verdict"] for each in ended]


@pytest.mark.parametrize(
    "sandboxed_world", ["default", pytest.param("ssh", marks=pytest.mark.slow)], indirect=True
)
def test_one_right_attempt_of_three_leaves_exactly_its_files(dsh, sandboxed_world):
    world = sandboxed_world()
    write(world.workspace, {"answer.txt": "0\n", "old/gone.txt": "x", "run.sh": "true"})
    before = files(world.workspace)
    right = (
        f"{RIGHT}; rm -r old; chmod 755 run.sh; mkdir -p new/empty; ln -s ../run.sh new/link; "
        r"printf '\0\377' > new/binary; chmod 750 new new/empty; chmod 600 new/binary"
    )
    # The path is put together in the shell, so that only the sandbox can refuse it.
    stray = f'echo 7 > answer.txt; p="{world.cwd[:-1]}"; echo 7 > "$p{world.cwd[-1]}/answer.txt"'
    peek = "touch litter; ls ../..; cat ../../*/*/answer.txt"
    with attempts(stray=stray, right=right, peek=peek) as server:
        done = race(dsh, server, verify=f"touch by-the-check; {CHECK}", world=world)
    assert files(world.workspace) == {
        "answer.txt": (before["answer.txt"][0], b"42\n"),
        "run.sh": (0o100755, b"true"),
        "new": (0o40750, False),
        "new/empty": (0o40750, False),
        "new/link": (0o120777, "../run.sh"),
        "new/binary": (0o100600, b"\0\377"),
    }
    assert verdicts(dsh) == ["failed", "passed", "failed"]
    assert done.stdout.startswith("right saw:")
    assert "Attempt 2 (openai/right) is applied. It changed answer.txt, new, " in done.stderr
    told = {seen.model: seen.last_result for seen in server.requests}
    assert "Read-only file system" in told["stray"]
    assert told["peek"].split()[:2] == ["3", "0"]
    assert len(json.loads(dsh("sessions", "list", "--all", "--json").stdout)) == 1
    dsh("undo", "--yes", world=world)
    assert files(world.workspace) == before


@pytest.mark.slow
def test_attempts_know_the_conversation_and_the_next_turn_knows_the_winner(dsh):
    with ModelServer(["Noted"]) as server:
        dsh("run", "The magic word is plugh", server=server)
    with attempts(right=f"{RIGHT}; pwd", wrong="true") as server:
        race(dsh, server, "--continue")
    for seen in server.requests:
        assert seen.text.index("plugh") < seen.text.index("Noted") < seen.text.index(TASK)
        assert (seen.text.count(TASK), CHECK in seen.text) == (1, True)
    with ModelServer(["Fine"]) as server:
        dsh("run", "--continue", "And now?", server=server)
    [seen] = server.requests
    assert seen.model == "deepseek-v4-pro"
    assert f"right saw: {dsh.workspace}" in seen.text
    assert "It changed answer.txt." in seen.text
    assert "wrong saw" not in seen.text


@pytest.mark.slow
def test_if_all_fail_nothing_changes_and_each_can_be_inspected_and_applied(dsh):
    write(dsh.workspace, {"answer.txt": "0\n"})
    before = files(dsh.workspace)
    with attempts(near="echo 41 > answer.txt", broken=http_error(400, "No such model")) as server:
        done = race(dsh, server, verify="cat answer.txt; false", expect=1)
    assert "No attempt passed. Your files are unchanged." in done.stderr
    assert f"To look at the attempts: dsh race {dsh.log().stem}" in done.stderr
    assert files(dsh.workspace) == before
    near, broken = json.loads(dsh("race", "--json").stdout)
    assert (near["verdict"], near["detail"], broken["verdict"]) == ("failed", "exit 1", "error")
    assert "No such model" in broken["detail"]
    assert Path(near["folder"], "verify.txt").read_text().split()[0] == "41"
    assert "near saw" in Path(near["folder"], "log.html").read_text()
    assert Path(near["workspace"], "answer.txt").read_text() == "41\n"
    assert "-0\n+41" in dsh("race", "--diff", "1").stdout
    dsh("race", "--apply", "1")
    assert (dsh.workspace / "answer.txt").read_text() == "41\n"
    assert not Path(near["workspace"]).exists()
    assert json.loads(Path(near["folder"], "trajectory.json").read_text())["steps"]
    dsh("sessions", "delete", dsh.log().stem)
    assert not Path(near["folder"]).exists()


@pytest.mark.slow
def test_a_check_that_cannot_run_is_not_the_attempts_failure(dsh):
    with attempts(a=RIGHT) as server:
        done = race(dsh, server, verify="no-such-program", expect=1)
    assert "error (the check could not run: exit 127)" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("verify", [CHECK, None])
def test_a_tie_or_no_check_is_left_to_the_user(dsh, verify):
    with attempts(a=f"{RIGHT}; touch a", b=f"{RIGHT}; touch b") as server:
        assert "No attempt is chosen yet" in race(dsh, server, verify=verify, expect=1).stderr
    assert files(dsh.workspace) == {}
    assert "Choose from 1, 2." in dsh("race", "--apply", "3", expect=2).stderr
    assert "create b: +0 -0" in dsh("race", "--diff", "2").stdout
    dsh("race", "--apply", "2")
    assert set(files(dsh.workspace)) == {"answer.txt", "b"}
    dsh("undo", "--yes")
    dsh("race", "--apply", "1")
    assert set(files(dsh.workspace)) == {"answer.txt", "a"}


@pytest.mark.slow
def test_attempts_that_pass_with_the_same_files_are_no_tie(dsh):
    with attempts(a=RIGHT) as server:
        race(dsh, server, "--best-of", "3")
    assert (verdicts(dsh), set(files(dsh.workspace))) == (["passed"] * 3, {"answer.txt"})


def meanwhile(dsh, edit, command):
    """The user makes `edit` while the attempts run."""

    def step(seen):
        if seen.results:
            return "Done"
        edit(dsh.workspace)
        return call("bash", command=command)

    return attempts(right=step, idle=say("No"))


@pytest.mark.parametrize(
    ("edit", "clash"),
    [
        ({"answer.txt": "mine\n"}, "answer.txt"),
        pytest.param({"old/mine.txt": "mine"}, "old", marks=pytest.mark.slow),
        pytest.param({"new": "mine"}, "new", marks=pytest.mark.slow),
        pytest.param(
            {".gitignore": "new", "new/file": "mine"}, "new", marks=pytest.mark.slow, id="ignored"
        ),
    ],
)
def test_a_winner_is_never_applied_over_the_users_edits(dsh, edit, clash):
    write(dsh.workspace, {"answer.txt": "0\n", "old/gone.txt": "x"})
    edited = {}

    def by_the_user(root):
        write(root, edit)
        edited.update(files(root))

    with meanwhile(dsh, by_the_user, f"{RIGHT}; rm -r old; mkdir new; touch new/file") as server:
        done = race(dsh, server, expect=1)
    assert f"you have changed the same paths since the race began: {clash}" in done.stderr
    assert files(dsh.workspace) == edited


@pytest.mark.slow
def test_the_users_other_edits_stay_through_the_race_and_its_undo(dsh):
    with meanwhile(dsh, lambda root: write(root, {"notes.txt": "mine"}), RIGHT) as server:
        assert "The check did not see your later changes: notes.txt." in race(dsh, server).stderr
    assert set(files(dsh.workspace)) == {"answer.txt", "notes.txt"}
    dsh("undo", "--yes")
    assert set(files(dsh.workspace)) == {"notes.txt"}


@pytest.mark.slow
def test_ctrl_c_leaves_the_workspace_and_keeps_the_attempts(dsh, sandboxed_world):
    world, marker = sandboxed_world(), f"600.{os.getpid()}"

    def sleepers():
        found = subprocess.run(["pgrep", "-fx", f"sleep {marker}"], capture_output=True)
        return found.stdout.split()

    with attempts(slow=f"{RIGHT}; sleep {marker}") as server:
        flags = [*server.flags, "--best-of", "2", "--verify", CHECK]
        process = dsh.start("run", TASK, *flags, server=server, world=world)
        dsh.wait_until(lambda: len(sleepers()) == 2)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    assert (process.returncode, files(world.workspace), sleepers()) == (130, {}, [])
    assert verdicts(dsh) == ["interrupted"] * 2
    assert len(dsh.events("usage/charged")) == 2
    assert ("To look at the attempts: dsh race" in said, "ssh.host" in said) == (True, False)
    assert "+42" in dsh("race", "--diff", "2", world=world).stdout


@pytest.mark.slow
def test_attempts_share_one_budget_and_are_checked_as_they_stand(dsh):
    def dollar(command):
        return lambda seen: call("bash", command=f"{command} # {len(seen.results)}").using(price)

    price = Usage(input_tokens=1_000_000)
    priced = ["--set", "llm-openai.price={ input = 1.0, output = 1.0 }", "--max-cost", "5"]
    with attempts(a=dollar("true"), b=dollar("true"), c=dollar("true")) as server:
        done = race(dsh, server, *priced, expect=3)
    assert 5 <= len(server.requests) <= 7  # Calls that are under way may pass it.
    assert "stopped (max-cost)" in done.stderr
    assert f"${len(server.requests)}.00" in done.stderr.splitlines()[-2]
    with attempts(a=dollar("true"), b=dollar(RIGHT)) as server:
        assert "passed (stopped at max-cost)" in race(dsh, server, *priced).stderr


@pytest.mark.slow
def test_a_time_limit_stops_each_attempt_and_not_the_race(dsh):
    with attempts(a="sleep 600", b=f"{RIGHT}; sleep 600") as server:
        assert "passed (stopped at max-seconds)" in race(dsh, server, "--max-seconds", "15").stderr
    assert set(files(dsh.workspace)) == {"answer.txt"}


def install_editable(root, venv):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": venv}))
    write(packages, {"_calc.pth": f"{root}/src\n", "dependency/__init__.py": "ANSWER = 42"})
    test = "import calc, dependency; assert calc.answer == dependency.ANSWER"
    write(venv, {"bin/check": f"#!{venv}/bin/python\n{test}\n"})
    (venv / "bin/check").chmod(0o755)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("venv", "check"),
    [
        (".venv", ".venv/bin/check"),
        (".venv", "PYTHONPATH= check"),
        ("ignores-itself", "PYTHONPATH= ignores-itself/bin/check"),
        ("../conda", "check"),
    ],
)
def test_an_editable_install_leads_to_the_attempts_own_code(dsh, venv, check):
    write(dsh.workspace, {"src/calc.py": "answer = 0\n", ".gitignore": ".venv/\n__pycache__/\n"})
    install_editable(dsh.workspace, venv := (dsh.workspace / venv).resolve())
    if venv.name == "ignores-itself":  # As uv's does.
        write(venv, {".gitignore": "*"})
    before = files(venv)
    vandal = "echo 'ANSWER = 0' > .venv/lib/*/site-packages/dependency/__init__.py"
    with attempts(vandal=vandal, right="echo 'answer = 42' > src/calc.py") as server:
        race(dsh, server, verify=check, env={"PATH": f"{venv}/bin:{os.environ['PATH']}"})
    assert (verdicts(dsh), files(venv)) == (["failed", "passed"], before)


@pytest.mark.slow
def test_a_package_of_a_monorepo_sees_its_node_modules_its_siblings_and_git(dsh):
    top = dsh.workspace
    test = "if (require('dep') + require('lib') + require('@own/app') !== 42) process.exit(1)"
    write(
        top,
        {
            ".gitignore": "node_modules/\n*.tmp\n",
            "node_modules/dep/index.js": "module.exports = 28 + require('@own/app')",
            "packages/lib/index.js": "module.exports = 10",
            "packages/app/index.js": "module.exports = 0",
            "packages/app/test.js": test,
        },
    )
    (top / "node_modules/lib").symlink_to("../packages/lib")
    (top / "node_modules/@own").mkdir()
    (top / "node_modules/@own/app").symlink_to("../../packages/app")
    commit(top)
    right = (
        "echo 'module.exports = 2' > index.js; touch a.tmp; git status -suno; git log --format=%s"
    )
    with attempts(wrong="true", right=right) as server:
        done = race(dsh, server, "--cwd", top / "packages/app", verify="node test.js")
    assert done.stdout.split() == ["right", "saw:", "M", "index.js", "The", "start"]
    assert set(files(top / "packages/app")) == {"index.js", "test.js"}
    assert "being ignored, too large or blocked: a.tmp." in done.stderr


@pytest.mark.slow
def test_guards_hold_in_the_copy_and_git_and_ignored_files_stay_the_users(dsh, sandboxed_world):
    world = sandboxed_world()
    texts = {".env": "A=1\n", "secret": "hush", "data/key": "hush", "data/rows": "rows\n"}
    write(world.workspace, {**texts, "test.sh": CHECK, ".gitignore": ".env\ndata/\n"})
    commit(world.workspace)
    head = (world.workspace / ".git/HEAD").read_text(), files(world.workspace / ".git/refs")
    guards = ["--set", 'sandbox-policy.deny_read=["secret", "data/key"]']
    guards += ["--set", 'sandbox-policy.deny_write=["test.sh"]']
    git = "git -c user.name=dsh -c user.email=dsh@example.com"
    right = f"{RIGHT}; echo B=2 >> .env; git checkout -qb new; {git} commit -qm Mine --allow-empty"
    cheat = "cat secret data/* .env; echo true > test.sh; echo more >> data/rows"
    with attempts(cheat=cheat, right=f"{right}; git log --format=%s") as server:
        done = race(dsh, server, *guards, verify="sh test.sh", world=world)
    told = {seen.model: seen.last_result for seen in server.requests}
    assert ("hush" in told["cheat"], "rows\nA=1" in told["cheat"]) == (False, True)
    assert (verdicts(dsh), told["right"].split()) == (
        ["failed", "passed"],
        ["Mine", "The", "start"],
    )
    assert {name: (world.workspace / name).read_text() for name in texts} == texts
    assert head == (
        (world.workspace / ".git/HEAD").read_text(),
        files(world.workspace / ".git/refs"),
    )
    [copy] = re.findall(r"Only in (\S+), being ignored, too large or blocked: .env.", done.stderr)
    assert copy.endswith(f"/2/{world.workspace.name}")


@pytest.mark.slow
def test_a_path_from_the_conversation_is_answered_with_the_copys(dsh):
    write(dsh.workspace, {"answer.txt": "0\n"})

    def stale(seen):
        old = str(dsh.workspace / "answer.txt")
        return seen.last_result or call("write", file_path=old, content="42\n")

    with attempts(a=stale, b=f"cd {dsh.workspace} && {RIGHT}") as server:
        done = race(dsh, server, "--profile", "local", expect=1)
    assert "No sandbox keeps the attempts in their copies" in done.stderr
    assert (dsh.workspace / "answer.txt").read_text() == "0\n"
    for seen in (each for each in server.requests if each.results):
        assert f"You work in {dsh.home}/checkpoints/forks/" in seen.last_result


@pytest.mark.slow
def test_attempts_use_the_projects_private_caches(dsh, sandboxed_world):
    world = sandboxed_world()
    dsh("sandbox", "--", "sh", "-c", "mkdir -p ~/.cache/x; echo 42 > ~/.cache/x/got", world=world)
    with attempts(a="cp ~/.cache/x/got answer.txt", b="true") as server:
        race(dsh, server, world=world)
    assert verdicts(dsh) == ["passed", "failed"]


@pytest.mark.slow
def test_a_race_in_a_worktree_changes_only_the_worktree(dsh):
    write(dsh.workspace, {"answer.txt": "0\n"})
    commit(dsh.workspace)
    with attempts(a=f"git log --format=%s && {RIGHT}", b="true") as server:
        race(dsh, server, "--worktree", "trial")
    assert (dsh.workspace / "answer.txt").read_text() == "0\n"
    dsh("worktrees", "merge", "trial")
    assert (dsh.workspace / "answer.txt").read_text() == "42\n"


@pytest.mark.slow
def test_a_hook_that_blocks_the_prompt_stops_the_race(dsh, tmp_path):
    block = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "exit 2"}]}]}
    (path := tmp_path / "hooks.json").write_text(json.dumps({"hooks": block}))
    hooks = ["--set", "hooks.use=hooks-claude-code", "--set", f"hooks.file={path}"]
    with attempts(a=RIGHT, b=RIGHT) as server:
        race(dsh, server, *hooks, expect=1)
    assert (server.requests, dsh.events("race/start")) == ([], [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--best-of", "1"], "2 to 16 attempts, not 1"),
        (["--best-of", "17"], "2 to 16 attempts, not 17"),
        (["--verify", "true"], "Add --best-of 3"),
        (["--best-of", "2", "--until", "true"], "cannot go with --until"),
        (["--best-of", "2", "--permission", "read-only"], "this session is read-only"),
        (["--best-of", "2", "--profile", "minimal"], "needs checkpoints"),
        (["--best-of", "2", "--with", "openai/a,openai/b,openai/c"], "names 3 entrants"),
        (["--with", "codex"], "--profile full has codex"),
        (["--with", "codex", "--profile", "full", "--max-cost", "1"], "cannot hold codex"),
        (["--with", "nowhere/model"], "nowhere"),
    ],
)
def test_a_race_that_cannot_run_is_refused_before_anything_is_spent(dsh, flags, words):
    with ModelServer([]) as server:
        assert words in dsh("run", TASK, *flags, server=server, expect=2).stderr
    assert server.requests == []


@pytest.mark.slow
def test_the_chat_shows_a_tie_applies_the_pick_and_undoes_it(dsh, chat):
    with attempts(a=f"{RIGHT}; echo first > who", b=f"{RIGHT}; echo second > who") as server:
        terminal = chat(server=server)
        terminal.send(f'/race {" ".join(server.flags)} {TASK} --verify "{CHECK}"')
        terminal.expect("+first", "+second", "Apply which attempt?")
        terminal.press("openai/b\r")
        terminal.expect("Attempt 2 (openai/b) is applied", "b saw:")
        terminal.until(lambda: dsh.events("turn/end"))
        terminal.idle()
        assert (dsh.workspace / "who").read_text() == "second\n"
        terminal.send("/undo")
        terminal.expect("answer.txt", "Enter")
        terminal.press("\r")
        terminal.expect("is undone")
        terminal.send("/race")
        terminal.expect("Apply which attempt?")
        terminal.press("\r")
        terminal.expect("Attempt 1 (openai/a) is applied")
    assert (dsh.workspace / "who").read_text() == "first\n"


@pytest.mark.slow
def test_esc_in_the_chat_ends_the_race_and_the_next_turn_is_a_usual_one(dsh, chat):
    with attempts(a=say("Hm").stalled(), **{"deepseek-v4-pro": say("Plainly")}) as server:
        terminal = chat(server=server)
        terminal.send(f"/race 2 --with openai/a {TASK}")
        terminal.expect("waiting for the attempts")
        dsh.wait_until(lambda: len(server.requests) == 2)
        terminal.press("\x1b")
        terminal.expect("Attempt 2 (openai/a): interrupted", "/race shows the attempts again")
        terminal.send("Hello")
        terminal.expect("Plainly")


@pytest.mark.slow
def test_dsh_run_asks_at_a_terminal(dsh, chat):
    with attempts(a="echo first > who", b="echo second > who") as server:
        terminal = chat("run", TASK, *server.flags, server=server, until="Apply which attempt?")
        terminal.expect("+first", "+second")
        terminal.press("7\r")
        terminal.until(lambda: terminal.text.count("Apply which attempt?") == 2)
        terminal.press("2\r")
        terminal.expect("is applied")
    assert (dsh.workspace / "who").read_text() == "second\n"


@pytest.mark.slow
def test_no_path_lets_the_check_pass_on_the_users_own_code(dsh, tmp_path):
    write(dsh.workspace, {"answer.txt": "42\n", "check.sh": f'cd "$(dirname "$0")"; {CHECK}'})
    write(tmp_path, {"outside.sh": f"cd {dsh.workspace}; {CHECK}"})
    with attempts(wrong="echo 0 > answer.txt", right="touch more") as server:
        race(dsh, server, verify=f"sh {tmp_path}/outside.sh", expect=1)
        assert verdicts(dsh) == ["failed", "failed"]
        race(dsh, server, verify=f"sh {dsh.workspace}/check.sh")
        assert verdicts(dsh) == ["failed", "passed"]


@pytest.mark.slow
def test_ignored_output_is_writable_never_looks_fresh_and_is_named_if_it_changed(dsh):
    texts = {"answer.o": "0\n", "out/old": "0\n", "out/same": "0\n", ".gitignore": "*.o\nout/\n"}
    write(dsh.workspace, {**texts, "answer.txt": "42\n"})
    check = (
        "[ answer.o -nt answer.txt ] || cp answer.txt answer.o; date > out/same; grep 42 answer.o"
    )
    right = 'echo 1 | tee out/old out/new; ln -s "$PWD/answer.txt" current'
    with attempts(wrong="echo 7 > answer.txt", right=right) as server:
        done = race(dsh, server, verify=f"set -e; {check}")
    assert "being ignored, too large or blocked: out/new, out/old." in done.stderr
    assert os.readlink(dsh.workspace / "current") == str(dsh.workspace / "answer.txt")
    assert {name: (dsh.workspace / name).read_text() for name in texts} == texts


@pytest.mark.slow
def test_an_attempt_that_does_nothing_does_not_beat_one_that_worked(dsh):
    with attempts(idle="true", busy="touch work") as server:
        assert "No attempt is chosen" in race(dsh, server, verify="! ls work", expect=1).stderr


@pytest.mark.slow
def test_a_rule_that_names_the_workspace_by_its_path_holds_in_the_copy(dsh):
    def edit(seen):
        return seen.last_result or call("write", file_path="tests/a", content="")

    with attempts(a=edit) as server:
        race(dsh, server, "--set", f'rules.deny=["edit(/{dsh.workspace}/tests/**)"]', expect=1)
    assert {"denies this" in seen.last_result for seen in server.requests if seen.results} == {True}


@pytest.mark.slow
def test_a_hook_script_in_the_workspace_runs_until_it_is_changed(dsh, chat, tmp_path):
    write(dsh.workspace, {"guard.sh": "! grep -q forbidden || exit 2"})
    hook = {"type": "command", "command": f"sh {dsh.workspace}/guard.sh"}
    (path := tmp_path / "hooks.json").write_text(
        json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}})
    )
    hooks = ["--set", "hooks.use=hooks-claude-code", "--set", f"hooks.file={path}"]
    with attempts(a=f"{RIGHT}; touch forbidden", b=RIGHT) as server:
        terminal = chat(*hooks, server=server)
        terminal.send(line := f'/race {" ".join(server.flags)} --verify "{CHECK}" {TASK}')
        terminal.expect("Attempt 2 (openai/b) is applied")
        terminal.until(lambda: dsh.events("turn/end"))
        terminal.idle()
        write(dsh.workspace, {"guard.sh": "true"})
        terminal.send(line)
        terminal.expect("Review it")
    assert len(dsh.events("race/start")) == 1
