"""Git as a part of the checkpoint."""

import os
import shlex
import sys

import pytest

from dsh_remote_testing import Machine, Sshd, python38
from dsh_testing.model_server import ModelServer, call

WARNING = "destroyed or rewrote git history"
slow = pytest.mark.slow


def run(dsh, command, *options):
    with ModelServer([call("bash", command=command), "done"]) as server:
        return dsh("run", "go", *options, server=server).stderr


def test_history_that_the_sandbox_let_go_is_announced_and_comes_back(dsh, files):
    files.repository()
    before = files.state()
    assert "the repository .git was removed. `dsh undo --git`" in run(dsh, "rm -rf .git; true")
    assert WARNING in dsh.events("checkpoint/warning")[0]["text"]
    assert "Turn 1 is undone" in dsh("undo", "--git", "--yes").stderr
    assert files.state() == before
    files.sh("git fsck --strict")


def test_plain_undo_says_what_it_left_in_git_and_git_can_follow(dsh, files):
    files.repository()
    before = files.state()
    run(dsh, "git mv a b")
    said = dsh("undo", "--yes").stderr
    assert "Turn 1 is taken back only in part. Left in git: index. `dsh undo --git`" in said
    assert files.tree() == before[0]
    assert "b" in files.sh("git ls-files").split()
    dsh("undo", "--git", "--yes")
    assert files.state() == before
    assert "  files/b\n" in dsh("undo", "--kept").stdout


@pytest.mark.only_on("linux")
def test_history_and_moved_files_come_back_over_ssh(dsh, files):
    with Machine() as machine, Sshd(machine) as sshd:
        cwd = machine.workspace()
        settings = {"host": "box", "cwd": cwd, "config_file": sshd.config_file}
        box = ["--profile", "ssh", *(f"--set=ssh.{k}={v}" for k, v in settings.items())]
        files.root = machine.peek(cwd)
        files.sh("git config --global safe.directory '*'")
        files.repository()
        files.repository("lib")
        files.sh("mkdir data; echo only >data/db; echo data >.gitignore")
        before = files.state(".", "lib")
        assert WARNING in run(dsh, "rm -rf lib; git reset -q --hard HEAD~1; mv data/db db", *box)
        assert "Turn 1 is undone" in dsh("undo", "--git", "--yes", *box).stderr
        assert files.state(".", "lib") == before


CASES = [
    ("git reset -q --hard HEAD~1", "branch main lost 1 commit"),
    ("rm -rf lib", "the repository lib/.git was removed"),
    ("git switch -qc new; git commit -qam New; git tag -am Tag v1; git gc -q", None),
    *(
        pytest.param(*case, marks=slow)
        for case in [
            ("rm -rf .git/objects/*", "objects were removed"),
            ("git commit -q --amend -m Other", "branch main lost 1 commit"),
            ("git stash drop -q", "the stash lost 1 of its entries"),
            ("git reflog expire --expire=now --all", "the stash lost 1 of its entries"),
            ("git stash -q", None),
            ("git branch -qD topic; git branch topic/inner", None),
            ("git pack-refs --all; git switch -qf topic; git branch -qD main", "deleted with 1"),
            ("rm -rf .git; git init -q; git add a; git commit -qm New", "main lost 2 commits"),
            ("git reset -q --hard HEAD~1; git stash clear; git reflog expire --expire=now --all;"
             "git gc -q --prune=now", "branch main lost 1 commit"),
            ("git stash -q; git switch -q topic; echo 3 >a; git commit -qam 3;"
             "git rebase main", None),
            ("git switch -q --detach", None),
            ("git clone -q lib copy", None),
            ("cd lib; git reset -q --hard topic", "branch main lost 1 commit in lib/.git"),
            ("mv lib moved", None),
            ("git -c protocol.file.allow=always submodule -q add ./lib copy", None),
            ("git worktree add -q copy topic", None),
            ("git update-index --split-index; git add x", None),
            ("echo junk >.git/index; echo junk >.git/HEAD", None),
        ]
    ),
]  # fmt: skip


@pytest.mark.parametrize(("command", "loss"), CASES)
async def test_git_goes_back_and_forth_with_the_files(desk, files, command, loss):
    files.repository()
    files.repository("lib")
    tops = ".", "lib", "copy", "moved"
    before = files.state(*tops)
    async with desk() as person:
        notices = await person.turn(command)
        assert loss in notices if loss else WARNING not in notices
        after = files.state(*tops)
        assert after != before
        assert "Turn 1 is undone" in await person.type("/undo")
        assert files.state(*tops) == before
        files.sh("git fsck --strict; git -C lib fsck --strict")
        assert "Turn 1 is back" in await person.type("/redo")
        assert files.state(*tops) == after or loss == "objects were removed"


@slow
@pytest.mark.parametrize("setup", ["git gc -q", "git update-index --split-index", "SHA256"])
async def test_repositories_of_other_layouts_come_back(desk, files, monkeypatch, setup):
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256" if setup == "SHA256" else "sha1")
    files.repository()
    files.sh(setup.replace("SHA256", "true"))
    before = files.state()
    async with desk() as person:
        assert "lost 1 commit" in await person.turn("git reset -q --hard HEAD~1")
        assert "was removed" in await person.turn("rm -rf .git")
        assert "Turns 1 to 2 are undone" in await person.type("/rewind 1")
    assert files.state() == before


async def test_what_was_pushed_is_rewound_only_on_request(desk, files, tmp_path):
    files.repository()
    files.sh(f"git init -q --bare {tmp_path}/remote; git remote add origin {tmp_path}/remote")
    files.sh("git push -q origin main")
    before = files.sh("git rev-parse HEAD")
    async with desk() as person:
        await person.turn("git commit -qam Three; git push -q origin main")
        pushed = files.sh("git rev-parse HEAD; git ls-files -s")
        said = await person.type("/undo")
        assert person.offered[0][0] == "Yes, with git, but keep what is marked"
        assert "Left in git: index (pushed), branch main (pushed)." in said
        assert files.sh("git rev-parse HEAD; git ls-files -s") == pushed
        assert "a push or a fetch: remote branch origin/main" in await person.type(
            "/undo", "overwrite"
        )
    assert files.sh("git rev-parse HEAD") == before
    assert files.sh("git rev-parse origin/main") == pushed[:41]


async def test_what_the_user_moved_since_is_kept_and_can_be_fetched_if_not(desk, files):
    files.repository()
    async with desk() as person:
        await person.turn("git commit -qam Agent; git branch -qD topic")
        files.sh("git commit -q --allow-empty -m Mine")
        mine = files.sh("git rev-parse HEAD")
        assert "branch main (moved since)" in await person.type("/undo")
        assert files.sh("git rev-parse HEAD; git branch --list topic") == mine + "  topic\n"
        await person.type("/undo", "overwrite")
        assert files.sh("git log -1 --format=%s; git rev-parse main@{1}") == "Two\n" + mine
        await person.turn("git reflog expire --expire=now --all; git gc -q --prune=now")
        notes = [path for path in await person.kept() if path.endswith("commits.txt")]
    files.sh(f"! git cat-file -e {mine}")
    files.sh(f"sh {shlex.quote(notes[0])}; git cat-file -e {mine}")


@slow
async def test_redo_brings_back_the_commits_of_a_turn_whose_end_was_lost(desk, files, kill):
    files.repository()
    before = files.state()
    async with desk() as person:
        kill("end", 1)
        assert "end was not recorded" in await person.turn("git commit -qam Agent")
        after = files.state()
        await person.type("/undo", "overwrite")
        assert files.state() == before
        await person.type("/redo")
    assert files.state() == after


async def test_a_commit_made_while_the_question_waits_stops_the_undo(desk, files):
    files.repository()
    async with desk() as person:
        await person.turn("git commit -qm Agent")
        said = await person.type("/undo", lambda: files.sh("git commit -q --allow-empty -m Mine"))
    assert "UNDO_STALE" in said
    assert files.sh("git log -1 --format=%s") == "Mine\n"


async def test_a_submodule_and_an_lfs_file_come_back(desk, files, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", python38())  # The oldest that a remote machine may have.
    files.repository(tmp_path / "origin")
    files.repository()
    files.sh(
        f"git -c protocol.file.allow=always submodule -q add {tmp_path}/origin sub;"
        "git -C sub commit -q --allow-empty -m Unpushed;"
        "git lfs install --local; git lfs track '*.bin';"
        "for n in 1 2; do echo version $n >big.bin; git add .; git commit -qm $n; done"
    )
    before = files.state(".", "sub")
    async with desk() as person:
        assert ".git/modules/sub was removed" in await person.turn("rm -rf .git sub big.bin")
        assert "Turn 1 is undone" in await person.type("/undo")
    assert files.state(".", "sub") == before
    assert files.sh("git lfs fsck >&2; git switch -q --detach HEAD~1; cat big.bin") == "version 1\n"


async def test_a_linked_worktree_goes_back_and_the_other_checkouts_do_not(desk, files, tmp_path):
    files.repository(main := tmp_path / "main")
    files.sh(f"git -C {main} worktree add -q {files.root} topic")
    before = files.sh("git status -sb; git rev-parse HEAD")
    async with desk() as person:
        # The second half stands for the user, who works in the main checkout meanwhile.
        command = f"echo new >a; git commit -qam Agent; git -C {main} commit -q --amend -m Mine"
        assert WARNING not in await person.turn(command)
        theirs = files.sh(f"cd {main}; git status -sb; git rev-parse HEAD")
        assert "Turn 1 is undone" in await person.type("/undo", "overwrite")
        assert files.sh("git status -sb; git rev-parse HEAD") == before
        assert files.sh(f"cd {main}; git status -sb; git rev-parse HEAD") == theirs
        whole = files.state(".", main)
        assert WARNING in await person.turn(f"rm -rf {main}/.git .git")
        assert "Turn 2 is undone" in await person.type("/undo")
    assert files.state(".", main) == whole


@slow
async def test_a_repository_that_only_came_into_view_is_never_removed(desk, files):
    files.repository("..")
    files.repository()
    files.repository("vendor")
    files.sh("echo vendor >.gitignore")
    before = files.state(".", "..", "vendor")
    async with desk() as person:
        await person.turn("rm -rf .git .gitignore")
        await person.type("/undo", "overwrite")
    assert files.state(".", "..", "vendor") == before


@slow
async def test_a_pointer_to_a_strangers_repository_is_not_followed(desk, files, tmp_path):
    files.repository(other := tmp_path / "other")
    files.sh(f"mkdir a b; echo 'gitdir: {other}/.git' >a/.git; ln -s {other}/.git b/.git")
    async with desk() as person:
        assert await person.turn(f"git -C {other} reset -q --hard topic") == ""
        after = files.git(other)
        await person.type("/undo", "overwrite")
    assert files.git(other) == after


async def test_nothing_in_a_repository_makes_undo_run_a_program(desk, files, tmp_path):
    files.repository()
    files.repository("lib")
    (trap := tmp_path / "trap").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    trap.chmod(0o755)
    keys = "core.fsmonitor core.alternateRefsCommand core.sshCommand filter.x.clean filter.x.smudge"
    hooks = "reference-transaction post-index-change post-checkout pre-auto-gc"
    # The turn's own commands go round the traps.
    git = (
        "git -c core.hooksPath=/dev/null -c core.fsmonitor= -c filter.x.clean= -c filter.x.smudge="
    )
    files.sh(
        f"for top in . lib; do (cd $top; echo '* filter=x diff=x' >.gitattributes;"
        f"echo a >.gitignore; for key in {keys} diff.x.textconv; do git config $key {trap}; done;"
        f"git config core.excludesFile .gitignore;"
        f"for hook in {hooks}; do cp {trap} .git/hooks/$hook; done); done"
    )
    async with desk() as person:
        assert WARNING in await person.turn(f"{git} reset -q --hard HEAD~1; rm -rf lib")
        assert "Turn 1 is undone" in await person.type("/undo")
        assert "Turn 1 is back" in await person.type("/redo")
    assert not (tmp_path / "ran").exists()
    files.sh("git status")
    assert (tmp_path / "ran").exists()


@slow
async def test_large_packs_are_shared_and_damage_to_one_is_admitted(desk, dsh, files):
    files.repository()
    files.sh(
        "head -c 17000000 /dev/urandom >big; git add big; git commit -qm Big; git gc -q; rm big"
    )
    [pack] = files.root.glob(".git/objects/pack/*.pack")
    async with desk() as person:
        await person.turn("rm -rf .git")
        assert "Turn 1 is undone" in await person.type("/undo")
        files.sh("git fsck")
        [held] = dsh.home.glob("checkpoints/*/pool/*/objects/pack/*.pack")
        if os.path.samefile(pack, held):  # Else the file system has cloned it, which is safer.
            await person.turn(f"chmod +w {pack}; echo junk 1<>{pack}; rm -rf .git")
            assert "only in part. 1 object files of .git were overwritten" in await person.type(
                "/undo"
            )
        else:
            assert files.sh("touch p; cp --reflink=always p q; echo clones") == "clones\n"


@slow
async def test_destroyed_history_outlives_the_limits_of_the_store(desk, files):
    files.repository()
    before = files.git()
    async with desk(keep=10, max_store_bytes=1) as person:
        await person.turn("rm -rf .git")
        for number in range(7):
            await person.turn(f"head -c 9999 /dev/urandom >{number}")
        await person.type("/rewind 1", "both", "overwrite")
        files.sh("rm -f [0-9]")
    assert files.git() == before
