"""Undo, redo and `fork --into`, through the real command."""

import os
import pty
import resource
import shutil
import stat
import subprocess

import pytest

from dsh_kernel import DshError
from dsh_remote_testing import Machine, Sshd
from dsh_slash import Frontend, SlashCommands
from dsh_testing.model_server import ModelServer, call

SETUP = r"""
mkdir -p src/deep empty locked; chmod 750 src/deep
printf '\357\273\277one\r\n' >crlf; printf '\0\377' >src/deep/binary
echo secret >private; chmod 600 private; echo run >script; chmod 775 script
echo a >locked/a; chmod 444 locked/a; chmod 555 locked
echo moved >old-name; echo file >kind; ln -s crlf link
"""
HAVOC = """
rm -r src empty link; mv old-name new-name; echo two >>crlf; chmod 644 private script
chmod 755 locked; rm -f locked/a; chmod 555 locked
rm kind; mkdir -p kind/new; echo new >kind/new/file; ln -s /nowhere src
"""


def contents(root):
    def entry(path):
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return os.readlink(path)
        return oct(mode), stat.S_ISREG(mode) and path.read_bytes()

    return {str(path.relative_to(root)): entry(path) for path in root.rglob("*")}


def turn(dsh, command, *options, **more):
    """Run one turn. Returns what the model was first sent, and the command's stderr."""
    with ModelServer([call("bash", command=command), "done"]) as server:
        done = dsh("run", f"Please: {command}", *options, server=server, **more)
    return server.requests[0].text, done.stderr


def round_trip(dsh, files, *options):
    subprocess.run(["sh", "-ec", SETUP], cwd=files, check=True)
    before = contents(files)
    turn(dsh, HAVOC, *options)
    after = contents(files)
    assert "kind/new/file" in after
    assert "\n-two\n" in dsh("undo", *options, expect=2).stdout
    shown = dsh("undo", "--yes", *options).stdout
    assert contents(files) == before
    assert ["delete", "new-name", "+0", "-1"] in [line.split() for line in shown.splitlines()]
    dsh("undo", "--redo", "--yes", *options)
    assert contents(files) == after


def test_bytes_and_modes_come_back_exactly(dsh):
    round_trip(dsh, dsh.workspace)


@pytest.mark.only_on("linux")
@pytest.mark.slow
def test_bytes_and_modes_come_back_exactly_over_ssh(dsh):
    with Machine() as machine, Sshd(machine) as sshd:
        cwd = machine.workspace()
        settings = {"host": "box", "cwd": cwd, "config_file": sshd.config_file}
        box = ["--profile", "ssh", *(f"--set=ssh.{k}={v}" for k, v in settings.items())]
        round_trip(dsh, machine.peek(cwd), *box)
        dsh("sessions", "fork", dsh.log().stem, "--into", f"{cwd}-copy", *box)
        assert contents(machine.peek(f"{cwd}-copy")) == contents(machine.peek(cwd))


def test_turns_are_undone_and_redone_in_order_with_their_conversation(dsh):
    file = dsh.workspace / "a"
    turn(dsh, "echo FIRST >a")
    turn(dsh, "echo SECOND >a", "--continue")
    dsh("undo", "--yes")
    assert file.read_text() == "FIRST\n"
    dsh("undo", "--yes")
    assert not file.exists()
    assert "no turn left" in dsh("undo", "--yes", expect=1).stderr
    dsh("undo", "--redo", "--yes")
    assert file.read_text() == "FIRST\n"
    sent, _ = turn(dsh, "true", "--continue")
    assert "FIRST" in sent
    assert "SECOND" not in sent
    assert "Nothing has been undone" in dsh("undo", "--redo", "--yes", expect=1).stderr


def test_the_users_edits_are_overwritten_only_on_request_and_can_be_had_back(dsh):
    (dsh.workspace / ".gitignore").write_text("*.log\n")
    turn(dsh, "echo agent | tee a b out.log")
    (dsh.workspace / "a").write_text("mine")
    (dsh.workspace / "unrelated").write_text("mine")
    edited = contents(dsh.workspace)
    done = dsh("undo", "--yes")
    assert "delete (edited since)  a" in done.stdout
    assert "left out: out.log" in done.stderr
    assert edited.keys() - contents(dsh.workspace).keys() == {"b"}
    dsh("undo", "--redo", "--yes")
    dsh("undo", "--yes", "--overwrite")
    assert edited.keys() - contents(dsh.workspace).keys() == {"a", "b"}
    dsh("undo", "--redo", "--yes")
    assert contents(dsh.workspace) == edited


def test_a_moved_file_that_was_never_recorded_is_moved_back(dsh):
    (dsh.workspace / ".gitignore").write_text(".env\n*.log\n")
    (dsh.workspace / ".env").write_text("only copy")
    (dsh.workspace / "stays.log").touch()
    turn(dsh, "mv .env settings")
    assert "move  settings  to .env" in dsh("undo", "--yes").stdout
    assert (dsh.workspace / ".env").read_text() == "only copy"
    dsh("undo", "--redo", "--yes")
    assert (dsh.workspace / "settings").read_text() == "only copy"
    assert not (dsh.workspace / ".env").exists()


@pytest.mark.slow
def test_the_end_of_an_id_is_enough_from_any_directory(dsh, tmp_path):
    turn(dsh, "touch a")
    part = dsh.log().stem[-6:]
    turn(dsh, "touch b", "--resume", part)
    said = dsh("undo", part, "--yes", cwd=tmp_path / "workspace/..").stderr
    assert 'Undo turn 2 ("Please: touch b")' in said
    assert set(contents(dsh.workspace)) == {"a"}
    assert "no session" in dsh("undo", "zzz", expect=2).stderr.lower()


def test_a_long_diff_is_cut_fairly_and_cannot_drive_the_terminal(dsh):
    turn(
        dsh, r"seq 5000 >a; printf '\033[2J%01000d\n' 0 >b; for n in {1..250}; do seq 9 >c$n; done"
    )
    shown = dsh("undo", expect=2).stdout
    assert "lines not shown: 4,984" in shown
    assert f"-\\x1b[2J{'0' * 295}...\n" in shown
    assert "diffs not shown" in shown
    assert shown.splitlines()[-1].split() == ["and", "52", "more"]
    assert len(shown.splitlines()) < 520


def test_nothing_happens_without_a_yes(dsh):
    turn(dsh, "touch a")
    assert "--yes" in dsh("undo", expect=2).stderr
    for answer, code in ((b"\n", 1), (b"y\n", 0)):
        assert (dsh.workspace / "a").exists()
        keyboard, terminal = pty.openpty()
        with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
            keys.write(answer)
            dsh("undo", stdin=stdin, expect=code)
    assert not (dsh.workspace / "a").exists()


@pytest.mark.parametrize("way", [[], ["--redo"]], ids=["finished", "reverted"])
def test_an_undo_that_stops_half_way_is_finished_or_reverted(dsh, way):
    for name, size in (("a", 1), ("b", 2_000_000), ("c", 1)):
        (dsh.workspace / name).write_bytes(b"x" * size)
    before = contents(dsh.workspace)
    turn(dsh, "echo new | tee a b c")
    after = contents(dsh.workspace)

    def nearly_full_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    assert "redo to revert" in dsh("undo", "--yes", preexec_fn=nearly_full_disk, expect=1).stderr
    assert contents(dsh.workspace) == after | {"a": before["a"]}
    dsh("undo", "--yes", *way)
    assert contents(dsh.workspace) == (after if way else before)


def test_after_a_crash_every_change_may_be_the_users(dsh):
    with ModelServer([call("bash", command="touch a; sleep 600")]) as server:
        process = dsh.start("run", "go", server=server)
        dsh.wait_until((dsh.workspace / "a").exists)
        process.kill()
        process.wait()
    assert "end was not recorded" in dsh("undo", expect=2).stderr
    dsh("undo", "--yes", "--overwrite")
    assert not (dsh.workspace / "a").exists()


def test_an_interrupted_turn_is_undone_like_any_other(dsh):
    with ModelServer([call("bash", command="touch a; sleep 600")]) as server:
        process = dsh.start("run", "go", server=server)
        dsh.wait_until((dsh.workspace / "a").exists)
        process.terminate()
        process.wait(60)
    dsh("undo", "--yes")
    assert not (dsh.workspace / "a").exists()


def test_without_git_there_is_one_notice_and_the_conversation_is_still_undone(dsh, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bash").symlink_to(shutil.which("bash"))
    script = [call("bash", command=">a"), call("bash", command=">b"), "done"]
    with ModelServer(script) as server:
        env = {"PATH": str(tmp_path / "bin")}
        done = dsh("run", "go", "--profile", "local", server=server, env=env)
    assert done.stderr.count("Undo of files is off. git was not found") == 1
    assert "files stay as they are" in dsh("undo", "--yes").stderr
    assert dsh.events("history/rewind")
    assert set(contents(dsh.workspace)) == {"a", "b"}


def test_a_turn_that_only_reads_makes_no_checkpoint(dsh):
    with ModelServer([call("glob", pattern="*"), "done"]) as server:
        dsh("run", "go", server=server)
    assert not (dsh.home / "checkpoints").exists()


def test_a_sandboxed_agent_sees_no_store_and_the_store_no_secret(dsh, tmp_path):
    (dsh.workspace / "key").write_text("secret")
    hide = '--set=sandbox-policy.deny_read=["key"]'
    turn(dsh, f"ls {dsh.home}/checkpoints >seen", hide)
    assert list((dsh.home / "checkpoints").iterdir())
    assert (dsh.workspace / "seen").read_text() == ""
    dsh("sessions", "fork", dsh.log().stem, "--into", "copy", hide, cwd=tmp_path)
    assert set(contents(tmp_path / "copy")) == {"seen"}


@pytest.mark.slow
def test_a_fork_into_a_directory_has_that_turns_files_and_works_there(dsh, tmp_path):
    turn(dsh, "echo one >a")
    turn(dsh, "echo two >a", "--continue")
    fork = ("sessions", "fork", dsh.log().stem, "--turn", "1", "--into", tmp_path / "copy")
    copy = dsh(*fork).stdout.strip()
    assert "in use" in dsh(*fork, expect=2).stderr
    turn(dsh, "echo more >>a", "--resume", copy, cwd=tmp_path / "copy")
    assert (tmp_path / "copy/a").read_text() == "one\nmore\n"
    assert (dsh.workspace / "a").read_text() == "two\n"


class Person(Frontend):
    agent = switch = quit = None

    def __init__(self, agent, answer):
        self.agent, self.answer, self.shown = agent, answer, []

    async def pick(self, title, choices, current=""):
        return self.answer()

    def show(self, text):
        self.shown.append(text)

    show_table = show_diff = show


async def test_slash_commands_ask_and_notice_an_edit_made_meanwhile(dsh, served):
    script = [call("write", file_path="a", content="agent"), "done"]
    slash = {"slash-commands.use": "slash-registry"}
    file = dsh.workspace / "a"
    async with served(script, "openai", set=slash) as (harness, _), harness.agent() as chat:
        await chat.run("go")
        dispatch = chat.agent.scope.get(SlashCommands).dispatch
        await dispatch(person := Person(chat.agent, lambda: None), "/undo")
        diff, table = person.shown
        assert "\n-agent\n" in diff
        assert table == [("delete", "a", "+0 -1")]
        with pytest.raises(DshError, match="a changed meanwhile"):
            await dispatch(Person(chat.agent, lambda: file.write_text("mine") and "yes"), "/undo")
        await dispatch(Person(chat.agent, lambda: "overwrite"), "/undo")
        assert not file.exists()
        assert not chat.agent.session.derive_messages()
        await dispatch(Person(chat.agent, lambda: "yes"), "/redo")
        assert file.read_text() == "mine"
        assert chat.agent.session.derive_messages()
