"""Real git, with no model."""

import os
import select
import shutil
import socket
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from dsh_kernel import DshError, Mount, open_scope, provided
from dsh_launch import Launch
from dsh_subprocess_local import subprocess_local
from dsh_worktree import Worktrees
from dsh_worktree_git import worktree_git

pytestmark = pytest.mark.only_on("linux", "darwin")


def sh(folder, script):
    done = subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture
def repo(tmp_path, monkeypatch):
    (config := tmp_path / "gitconfig").write_text(
        '[user]\nname = Test\nemail = test@example.com\n[protocol "file"]\nallow = always\n'
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    (repo := tmp_path.resolve() / "my repo").mkdir()
    sh(repo, "git init -qb main; seq 9 >a; echo b >b; echo '*.db' >.gitignore; git add .")
    sh(repo, "git commit -qm First")
    return repo


@asynccontextmanager
async def service(cwd):
    launch = Mount("launch", provided(Launch, Launch(Path(os.environ["DSH_HOME"]), cwd)))
    mounts = (Mount("subprocess", subprocess_local), Mount("worktrees", worktree_git))
    async with open_scope(launch, *mounts) as scope:
        yield scope.get(Worktrees)


@asynccontextmanager
async def opened(repo, name="one"):
    async with service(repo) as worktrees, worktrees.open(str(repo), name) as worktree:
        yield worktrees, worktree


def state(folder):
    files = "find . -name .git -prune -o -type f -exec cksum {} + | sort"
    return sh(folder, f"git rev-parse HEAD; git status --porcelain --ignored; {files}")


async def test_a_merge_takes_commits_and_the_rest_and_spares_a_dirty_checkout(repo):
    sh(repo, "echo mine >>b; echo staged >s; git add s")
    async with opened(repo) as (worktrees, worktree):
        assert worktree.remarks == ["The worktree lacks what you have not committed: b, s."]
        sh(worktree.path, "sed -i.x s/^1/one/ a; rm a.x; git commit -qam One")
        sh(worktree.path, r"mkdir d; echo n >d/$'-n\n*'; ln -s a link; echo x >x.db")
        sh(repo, "sed -i.x s/^9/nine/ a; rm a.x; git commit -qm Nine a")
        work = await worktrees.work(worktree)
        assert [subject.split()[1] for subject in work.commits] == ["One"]
        assert (work.committed, work.uncommitted) == (["a"], ["d/-n\n*", "link"])
        await worktrees.merge(worktree, "The rest")
        assert (repo / "a").read_text().split()[::8] == ["one", "nine"]
        assert sh(repo, "git status --porcelain") == "M b\nA  s"
        assert (repo / "d/-n\n*").exists()
        assert sh(worktree.path, "git status --porcelain; git log -1 --format=%s") == "The rest"
        left = await worktrees.work(worktree)
        assert (left.can_merge, left.unmergeable) == (False, ["x.db"])
        await worktrees.drop(worktree, discarding=left)
    assert not os.path.exists(worktree.path)
    assert sh(repo, "git fsck --no-dangling; git branch; git worktree list | wc -l").split() == [
        *("*", "main", "1")
    ]


async def test_files_and_folders_may_change_places(repo):
    sh(repo, "mkdir d e; echo 1 | tee d/f e/f; echo 1 >k.db; git add -f .; git commit -qm More")
    async with opened(repo) as (worktrees, worktree):
        sh(
            worktree.path,
            "rm -r a d e; mkdir a; echo 2 | tee a/f d; ln -s a e; git rm -q --cached k.db",
        )
        await worktrees.merge(worktree, "Swap")
        assert sh(repo, "git ls-files").split() == [".gitignore", "a/f", "b", "d", "e"]
        assert sh(repo, "git status --porcelain") == ""


@pytest.mark.parametrize(
    ("ours", "theirs", "complaint"),
    [
        ("echo 1 >b; git commit -qam 1", "echo 2 >b", "conflicts with main in b"),
        ("echo 1 >b", "echo 2 >b", "not committed in .*: b"),
        ("echo 1 >n", "echo 2 >n", "not committed in .*: n"),
        ("echo 1 >x.db", "echo 2 >x.db; git add -f x.db", "not committed in .*: x.db"),
        ("mkdir d; echo 1 >d/x.db", "echo 2 >d", "not committed in .*: d/x.db"),
        ("echo 1 >x.db", "mkdir x.db; echo 2 >x.db/f; git add -f .", "committed in .*: x.db"),
        ("git bisect start", "echo 2 >b", "bisection is under way"),
        ("", "git commit --allow-empty -qm 1; git switch -q --detach @^", "has other commits"),
        ("git config filter.x.clean rev", "echo '* filter=x' >.gitattributes", "filter x applies"),
    ],
)
async def test_a_refused_merge_changes_neither_side(repo, ours, theirs, complaint):
    async with opened(repo) as (worktrees, worktree):
        sh(repo, ours), sh(worktree.path, theirs)
        before = state(repo), state(worktree.path)
        with pytest.raises(DshError, match=complaint):
            await worktrees.merge(worktree, "No")
        assert (state(repo), state(worktree.path)) == before


@pytest.mark.parametrize(
    "change",
    [
        "echo 1 >new",
        "mkdir -p d/e; echo 1 >d/e/x.db",
        "git update-index --assume-unchanged b; echo 1 >b",
        "git update-index --skip-worktree b; echo 1 >b",
        "git switch -q --detach; git commit -qm 1 --allow-empty",
        "git commit -qm 1 --allow-empty; git switch -q --detach @^",
        "git init -q nested",
        "git init -q n; git -C n commit -qm 1 --allow-empty; git add n",
    ],
)
async def test_work_is_not_dropped_unasked(repo, change):
    async with opened(repo) as (worktrees, worktree):
        before = await worktrees.work(worktree)
        assert before.is_empty
        sh(worktree.path, change)
        with pytest.raises(DshError, match="not asked about"):
            await worktrees.drop(worktree, discarding=before)
        await worktrees.drop(worktree, discarding=await worktrees.work(worktree))
        assert not os.path.exists(worktree.path)


TRAPS = r"""
printf '#!/bin/sh\ntouch "%s"\nexit 1\n' "$SPRUNG" >"$TRAP"; chmod +x "$TRAP"
arm() {
    for key in core.fsmonitor core.pager core.editor gpg.program diff.external merge.x.driver \
        diff.x.textconv core.sshCommand filter.lfs.process lfs.extension.x.clean
    do git config $key "$TRAP"; done
    git config commit.gpgsign true
    hooks=$(git rev-parse --git-path hooks); mkdir -p "$hooks"
    for hook in post-checkout post-merge pre-commit post-commit post-index-change \
        reference-transaction
    do cp "$TRAP" "$hooks/$hook"; done
}
"""


async def test_nothing_that_an_agent_writes_is_run(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("TRAP", str(tmp_path / "trap"))
    monkeypatch.setenv("SPRUNG", str(sprung := tmp_path / "sprung"))
    sh(
        repo,
        "printf 'a merge=x diff=x\n*.bin filter=lfs\n' >.gitattributes; git add .",
    )
    sh(repo, "git commit -qm Attributes")
    nested = "git init -q n; cd n; echo 1 >f; git add f; git commit -qm 1; cd ..; git add n"
    async with opened(repo) as (worktrees, worktree):
        sh(worktree.path, f"{nested}; git commit -qm N; sed -i.x s/^1/one/ a; echo 1 >new.bin")
        sh(repo, "sed -i.x s/^9/nine/ a; rm a.x; git commit -qam Nine")
        sh(worktree.path, TRAPS + "(cd n; arm; echo 2 >f); arm; echo 'gitdir: n/.git' >.git")
        (bin_ := repo / "bin").mkdir()
        for name in ("git", "git-lfs", "python3"):
            shutil.copy(tmp_path / "trap", bin_ / name)
    with monkeypatch.context() as patched:
        patched.setenv("PATH", f"{bin_}:{os.environ['PATH']}")
        async with opened(repo) as (worktrees, worktree), worktrees.open(str(repo), "two") as two:
            await worktrees.merge(worktree, "All")
            await worktrees.drop(worktree, discarding=await worktrees.work(worktree))
            await worktrees.drop(two)
    assert (repo / "a").read_text().split()[::8] == ["one", "nine"]
    assert not sprung.exists()
    sh(repo, "git status || true")
    assert sprung.exists()


async def test_git_is_not_led_to_write_through_a_link(repo, tmp_path):
    (target := tmp_path / "profile").write_text("mine")
    async with opened(repo) as (worktrees, worktree):
        sh(worktree.path, "echo 1 >b")
        sh(repo, f"ln -sf {target} .git/logs/HEAD")
        with pytest.raises(DshError, match="logs/HEAD leads git somewhere else"):
            await worktrees.merge(worktree, "No")
    assert target.read_text() == "mine"


async def test_lfs_files_come_from_the_local_store_and_nothing_is_downloaded(repo):
    sh(repo, "git lfs install --local; git lfs track '*.bin'; echo big >x.bin; echo far >y.bin")
    with socket.create_server(("127.0.0.1", 0)) as server:
        sh(repo, f"git config -f .lfsconfig lfs.url http://127.0.0.1:{server.getsockname()[1]}")
        sh(repo, "git add .; git commit -qm Big; grep -rlx far .git/lfs/objects | xargs rm")
        async with opened(repo) as (worktrees, worktree):
            assert not select.select([server], [], [], 0)[0]
            assert sh(worktree.path, "cat x.bin; head -c7 y.bin") == "big\nversion"
            assert any("LFS" in remark for remark in worktree.remarks)
            assert (await worktrees.work(worktree)).is_empty
            sh(worktree.path, "echo bigger >x.bin")
            await worktrees.merge(worktree, "Bigger")
    assert sh(repo, "cat x.bin; git show @:x.bin | head -c7") == "bigger\nversion"


async def test_a_submodule_is_checked_out_and_its_commits_outlive_the_worktree(repo):
    sh(repo.parent, "git init -q lib; cd lib; echo 1 >f; git add f; git commit -qm 1")
    sh(repo, "git submodule -q add ../lib; git submodule -q add ../lib off; git commit -qm Lib")
    sh(repo, "git submodule -q deinit off")
    async with opened(repo) as (worktrees, worktree):
        assert [remark.split()[2] for remark in worktree.remarks] == ["off"]
        assert (await worktrees.work(worktree)).is_empty
        sh(worktree.path, "grep 1 lib/f; echo 2 >lib/f")
        assert (await worktrees.work(worktree)).unmergeable == ["lib/f"]
        sh(worktree.path, "git -C lib commit -qam 2")
        await worktrees.merge(worktree, "Newer")
        await worktrees.drop(worktree)
    assert sh(repo, "cat lib/f; git ls-files off") == "1\noff"
    sh(repo, "git -C lib reflog expire --all --expire=now; git -C lib gc -q --prune=now")
    assert sh(repo, "git submodule -q update --no-fetch lib; cat lib/f") == "2"


@pytest.mark.parametrize(
    ("before", "name", "complaint"),
    [
        ("rm -rf .git", "one", "not in a git repository"),
        ("rm -rf .git; git init -q", "one", "no commit yet"),
        ("git branch dsh/one", "one", "dsh/one or its worktree exists"),
        ("mv .git ../other; echo 'gitdir: ../other' >.git", "one", "does not point back"),
        ("", "../up", "cannot name a worktree"),
        ("", "", "cannot name a worktree"),
    ],
)
async def test_what_cannot_have_a_worktree_is_told_why(repo, before, name, complaint):
    sh(repo, before)
    async with service(repo) as worktrees:
        with pytest.raises(DshError, match=complaint):
            async with worktrees.open(str(repo), name):
                pass
    assert not list(Path(os.environ["DSH_HOME"]).glob("worktrees/*/*"))


async def test_one_holder_at_a_time_and_git_does_not_prune_a_worktree_that_it_cannot_see(repo):
    async with opened(repo) as (worktrees, worktree):
        sh(worktree.path, "echo 1 >new; git add new")
        with pytest.raises(DshError, match="in use"):
            async with worktrees.open(str(repo), "one"):
                pass
    sh(repo, f"mv {worktree.path} ../away; git worktree prune; mv ../away {worktree.path}")
    async with opened(repo) as (worktrees, again):
        assert not again.is_new
        assert sh(again.path, "git status --porcelain") == "A  new"


async def test_a_deleted_worktree_comes_back_with_its_commits(repo):
    async with opened(repo) as (_, worktree):
        sh(worktree.path, "echo 1 >b; git commit -qam One")
    shutil.rmtree(worktree.path)
    async with opened(repo) as (worktrees, again):
        assert (await worktrees.work(again)).committed == ["b"]


async def test_the_checkout_may_be_a_linked_worktree_or_be_renamed(repo):
    sh(repo, "git worktree add -qb topic ../linked")
    async with opened(linked := repo.with_name("linked"), "two") as (worktrees, worktree):
        sh(worktree.path, "echo 2 >b")
        await worktrees.merge(worktree, "Two")
    assert [(each / "b").read_text() for each in (repo, linked)] == ["b\n", "2\n"]
    async with opened(repo) as (_, worktree):
        sh(worktree.path, "echo 1 >b")
    async with opened(renamed := repo.rename(repo.with_name("renamed"))) as (worktrees, again):
        assert sh(again.path, "git status --porcelain") == "M b"
        await worktrees.merge(again, "One")
    assert (renamed / "b").read_text() == "1\n"
