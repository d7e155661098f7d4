"""Undo destroys nothing, brings back all that it recorded, and says what it could not."""

import os
import resource
import shutil
import signal
from pathlib import Path

import anyio
import pytest

from dsh_testing.model_server import ModelServer, call

slow = pytest.mark.slow
IGNORED = "mkdir data; echo only >data/db; echo KEY=1 >.env; printf 'data/\\n.env\\n' >.gitignore"


def stored(dsh, files):
    [store] = dsh.home.glob("checkpoints/*")
    return files.sh(
        f"git --git-dir={store} cat-file --batch --batch-all-objects | tr -cd '[:print:]'"
    )


@pytest.mark.parametrize(
    "command",
    [
        "mv data/db db.sqlite",
        "mv lib/.git lib/.git.bak",
        *(
            pytest.param(each, marks=slow)
            for each in ("mv data store", "mv .env lib/a", "mkdir d; mv data/db d; rmdir data")
        ),
    ],
)
async def test_a_move_out_of_an_ignored_place_is_moved_back(desk, files, command):
    files.sh(IGNORED)
    files.repository("lib")
    before = files.state("lib")
    async with desk() as person:
        await person.turn(command)
        after = files.state("lib")
        await person.type("/undo", "files")
        assert files.state("lib") == before
        await person.type("/redo")
        assert files.state("lib") == after or "rmdir" in command


async def test_what_undo_removes_is_kept_past_later_turns_and_pruning(desk, files):
    files.sh(IGNORED)
    async with desk(max_store_bytes=1) as person:
        await person.turn("mv data/db db.sqlite; echo more >>db.sqlite")
        said = await person.type("/undo")
        assert "only in part" in said
        await person.turn("echo next >next")
        [kept] = await person.kept()
    assert Path(kept).read_text() == "only\nmore\n"
    assert f"is kept in {Path(kept).parents[1]}." in said


async def test_changing_an_ignored_file_is_warned_of_and_it_is_not_copied(desk, dsh, files):
    files.sh(f"{IGNORED}; echo '*.log' >>.gitignore; echo old >run.log")
    async with desk() as person:
        # The new file is likely to get the inode of the removed one.
        notice = await person.turn("rm data/db; echo other >new; : >.env; echo more >>run.log")
        assert "undo cannot bring it back: .env, data/db." in notice
        said = await person.type("/undo")
    assert "is undone" not in said
    assert "changed or removed: .env, data/db." in said
    assert not (files / "data/db").exists()
    assert "KEY=1" not in stored(dsh, files)


async def test_ignored_files_come_back_if_the_profile_asks_or_git_tracks_them(desk, files):
    files.sh(f"{IGNORED}; echo x >data/other; git init -q; git add -f data/db")
    before = files.tree()
    async with desk(copy_ignored=[".env"]) as person:
        assert await person.turn("rm data/db; : >.env") == ""
        assert "Turn 1 is undone" in await person.type("/undo")
    assert files.tree() == before


@pytest.mark.parametrize(
    "command",
    [
        "echo broken | tee cfg dir/a; printf 'cfg\\ndir\\n' >.gitignore",
        "seq 999 >cfg",
        pytest.param("rm cfg; mkfifo cfg", marks=slow),
        pytest.param("rm cfg; mkdir cfg; echo x | tee cfg/x >.gitignore", marks=slow),
    ],
)
async def test_what_was_recorded_comes_back_whatever_became_of_rules_and_sizes(
    desk, files, command
):
    files.sh("mkdir dir; echo good | tee cfg dir/a")
    before = files.tree()
    async with desk(max_file_bytes=100) as person:
        await person.turn(command)
        after = files.tree()
        await person.type("/undo")
        assert files.tree() == before
        await person.type("/redo")
        assert files.tree() == after or command.startswith("rm")


@pytest.mark.parametrize(("limit", "count"), [(50, 60), pytest.param(50_000, 50_100, marks=slow)])
async def test_a_file_comes_back_though_the_turn_made_too_many_others(desk, files, limit, count):
    files.sh("echo good >cfg")
    async with desk(max_files=limit) as person:
        await person.turn(f"echo broken >cfg; mkdir many; cd many; seq {count} | xargs touch")
        assert "only in part. What the turn made and was not recorded stays: many." in (
            await person.type("/undo")
        )
    assert (files / "cfg").read_text() == "good\n"


async def test_ignore_rules_are_gits_own_from_the_repositorys_root(desk, dsh, files, tmp_path):
    files.sh(
        "git init -q; printf '.env\\nnode_modules\\n' >.gitignore; echo local >.git/info/exclude;"
        f"echo global >{tmp_path}/ignore; git config --global core.excludesFile {tmp_path}/ignore;"
        "mkdir -p app/node_modules; cd app; echo SECRET | tee .env local global; echo good >a;"
        "cd node_modules; seq 60 | xargs touch"
    )
    async with desk(cwd=files / "app", max_files=50) as person:
        assert await person.turn("echo broken >a") == ""
        assert "Turn 1 is undone" in await person.type("/undo")
        assert (files / "app/a").read_text() == "good\n"
        assert "SECRET" not in stored(dsh, files)
        files.sh("echo node_modules >.gitignore")
        await person.turn("true")
        assert "SECRET" in stored(dsh, files)


@slow
async def test_a_workspace_that_the_repository_around_it_ignores_is_recorded(desk, files):
    files.sh("git init -q; echo '*' >.gitignore; mkdir app; echo good >app/a")
    async with desk(cwd=files / "app") as person:
        await person.turn("echo broken >a")
        await person.type("/undo")
    assert (files / "app/a").read_text() == "good\n"


async def test_another_sessions_work_is_marked_and_kept_unless_asked(desk, files, tmp_path):
    files.repository()
    async with desk(people=2) as (first, second), anyio.create_task_group() as tasks:
        waits = f"echo A >mine; until [ -e {tmp_path}/go ]; do sleep 0.05; done"
        tasks.start_soon(first.turn, waits)
        while not (files / "mine").exists():  # noqa: ASYNC110 - another process writes it
            await anyio.sleep(0.02)
        await second.turn("echo B >theirs; git branch theirs")
        await second.turn("write", "write", file_path="written", content="B")
        assert "delete | written" in await second.type("/undo", "no")
        (tmp_path / "go").touch()
        await first.agent.when_idle()
        said = await first.type("/undo")
        assert "delete (another session) | theirs" in said
        assert "git (another session) | branch theirs" in said
        assert files.sh("ls; git branch --list theirs").split() == [
            *("a", "s", "theirs", "written", "x", "theirs")
        ]
        await first.type("/redo")
        await first.type("/undo", "overwrite")
        assert files.sh("ls; git branch --list theirs").split() == ["a", "s", "x"]


async def test_the_store_keeps_to_its_size_and_the_last_turn_can_be_undone(desk, dsh, files):
    async with desk(max_store_bytes=2_000_000) as person:
        notices = ""
        for _ in range(8):
            before = files.tree()
            notices += await person.turn("head -c 500000 /dev/urandom >data")
            size = sum(path.stat().st_size for path in dsh.home.glob("checkpoints/**/*"))
            assert size < 2_100_000
        assert "raise checkpoint.max_store_bytes" in notices
        assert "Turn 8 is undone" in await person.type("/undo")
        assert files.tree() == before
        said = await person.type("/rewind 1")
    assert "only in part. The turn has no checkpoint" in said


async def test_rewind_takes_files_or_conversation_or_both_to_any_turn(desk, files):
    async with desk() as person:
        for word in ("FIRST", "SECOND", "THIRD"):
            await person.turn(f"echo {word} | tee a {word}")
        after = files.tree()
        assert "Turns 2 to 3 are undone" in await person.type("/rewind", "2", "both")
        assert person.offered[0] == ["Turn 3", "Turn 2", "Turn 1"]
        assert files.sh("ls; cat a").split() in (["FIRST", "a", "FIRST"], ["a", "FIRST", "FIRST"])
        assert "FIRST" in person.heard
        assert "SECOND" not in person.heard
        await person.type("/redo")
        await person.type("/rewind 1", "conversation")
        assert (files.tree(), person.heard) == (after, "")
        await person.type("/redo")
        await person.type("/rewind 1", "files")
        assert files.tree() == {}
        await person.type("/redo")
        assert files.tree() == after
        await person.type("/rewind 3", "files")
        await person.turn("true")
        assert "THIRD" in person.heard
        assert "put the files back as they were before turn 3" in person.heard
        assert "Name one of: 4, 3, 2, 1." in await person.type("/rewind 9")
        assert "INVALID_USAGE" in await person.type("/rewind x")


HAVOC = "rm kind; mkdir kind; echo in >kind/in; rm -r d; echo new >a; git commit -qam New"


@pytest.mark.parametrize(
    ("then", "count"),
    [
        ("/undo", 12),
        ("turn", 14),
        *(
            pytest.param(then, count, marks=slow)
            for then, first in (("/undo", 1), ("/redo", 2), ("turn", 3), ("other", 4))
            for count in range(first, 50, 8)
        ),
    ],
)
async def test_a_killed_undo_is_finished_or_reverted_first(desk, files, kill, then, count):
    files.repository()
    files.sh("echo file >kind; mkdir d; echo b >d/b")
    before = files.state()
    async with desk(people=2) as (person, other):
        await person.turn(HAVOC)
        after = files.state()
        kill("carry_out", count)
        assert "Repeat it to finish, or redo to revert" in await person.type("/undo")
        is_half_done = files.state() != after
        if then.startswith("/"):
            await person.type(then)
        else:
            reader = person if then == "turn" else other
            notice = await reader.turn("look", "glob", pattern="*")
            assert "was reverted first" in notice or not is_half_done
        assert files.state() == (before if then == "/undo" else after)
        assert (HAVOC in person.heard) == (then != "/undo")


@slow
async def test_an_undo_that_another_machine_left_is_reverted_before_a_change(
    desk, dsh, files, kill
):
    async with desk(people=2) as (person, other):
        await person.turn("touch a b c d e f")
        after = files.tree()
        kill("carry_out", 16)
        await person.type("/undo")
        assert files.tree() != after
        shutil.rmtree(dsh.home / "undo-marks")
        assert "An interrupted undo was reverted." in await other.turn("true")
    assert files.tree() == after


@slow
@pytest.mark.parametrize("is_finished", [True, False])
def test_an_undo_killed_just_before_it_is_logged_is_finished_or_reverted(dsh, files, is_finished):
    with ModelServer([call("bash", command="touch a"), "done", "done"]) as server:
        dsh("run", "go", server=server)
        dsh("undo", "--yes")
        *lines, last = dsh.log().read_text().splitlines(keepends=True)
        assert "history/rewind" in last
        dsh.log().write_text("".join(lines))
        if is_finished:
            assert "Turn 1 is undone" in dsh("undo", "--yes").stderr
        else:
            assert "reverted first" in dsh("run", "--continue", "more", server=server).stderr
    assert (files / "a").exists() != is_finished


@slow
def test_ctrl_c_during_an_undo_of_2000_changes_loses_nothing(dsh, files):
    files.sh("echo file >kind; for n in $(seq 2000); do echo old >f$n; done")
    before = files.tree()
    command = "rm kind; mkdir kind; echo in >kind/in; for f in f*; do echo new >$f; done"
    with ModelServer([call("bash", command=command), "done"]) as server:
        dsh("run", "go", server=server)
    process = dsh.start("undo", "--yes", start_new_session=True)
    while (files / "kind").is_dir():
        assert process.poll() is None
    os.killpg(process.pid, signal.SIGINT)
    process.communicate()
    if process.returncode:  # Else it was done before the signal came.
        assert "Turn 1 is undone" in dsh("undo", "--yes").stderr
    assert files.tree() == before


def test_a_full_disk_during_a_checkpoint_is_named_and_the_work_is_done(dsh, files):
    files.sh("head -c 2000000 /dev/urandom >big")

    def nearly_full_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    with ModelServer([call("bash", command="touch a"), "done"]) as server:
        said = dsh("run", "go", server=server, preexec_fn=nearly_full_disk).stderr
    assert "Undo of files is off for this turn. There is no room on the disk" in said
    assert (files / "a").exists()
