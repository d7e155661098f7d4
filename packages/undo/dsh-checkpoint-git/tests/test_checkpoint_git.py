import os
import random
import shutil
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from dsh_checkpoint import Checkpoints, Workspace
from dsh_checkpoint_git import GitCheckpoints, StoreConfig, checkpoint_git
from dsh_kernel import DshError, Mount
from dsh_remote_testing import python38
from dsh_subprocess import Subprocess
from dsh_subprocess_local import subprocess_local
from dsh_testing.suites.checkpoint import CheckpointsSuite


@pytest.fixture
def root(tmp_path):
    (root := tmp_path.resolve() / "workspace").mkdir()
    return root


@pytest.fixture
def workspace(root):
    return Workspace(str(root))


@pytest.fixture
def home():
    return Path(os.environ["DSH_HOME"])


@pytest.fixture
async def world(bench, root):
    mounts = Mount("subprocess", subprocess_local), Mount("checkpoint", checkpoint_git)
    async with bench(*mounts, cwd=root) as b:
        yield b.scope


@pytest.fixture
def store(world, home):
    return lambda **settings: GitCheckpoints(StoreConfig(**settings), world.get(Subprocess), home)


async def go_back(checkpoints, workspace):
    await checkpoints.save(workspace, "new")
    comparison = await checkpoints.compare(workspace, "new", "old")
    assert not await checkpoints.restore(workspace, "old", comparison.changes)
    return comparison


def settle(root):
    """Until the store trusts the timestamps, and so takes its short cuts."""
    newest = max((path.lstat().st_ctime for path in root.rglob("*")), default=0)
    time.sleep(max(0, newest + 0.06 - time.time()))


def contents(root):
    return {
        str(path.relative_to(root)): (mode, stat.S_ISREG(mode) and path.read_bytes())
        for path in root.rglob("*")
        for mode in [path.lstat().st_mode]
    }


class TestGit(CheckpointsSuite):
    pass


async def test_the_suite_fails_a_provider_that_restores_nothing(world, monkeypatch):
    async def nothing(*_):
        return []

    monkeypatch.setattr(world.get(Checkpoints), "restore", nothing)
    with pytest.raises(AssertionError):
        await CheckpointsSuite().test_restoring_brings_back_bytes_and_modes(world)


@pytest.mark.only_on("linux")
async def test_any_name_survives(store, workspace, root):
    names = ['a"b\\', "new\nline", "a\tb", ":(top)x", "*", "-f", "é", "\udcff", "git~1"]
    (root / ".gitignore").write_text("*.log\n")
    for name in names:
        (root / name).write_bytes(os.fsencode(name))
    await store().save(workspace, "old")
    for name in names:
        (root / name).unlink()
    await go_back(store(), workspace)
    assert [(root / name).read_bytes() for name in names] == list(map(os.fsencode, names))


async def test_the_workspaces_git_is_neither_obeyed_nor_touched(
    store, workspace, root, monkeypatch
):
    ran = root.parent / "ran"
    for repository in (root, root / "nested"):
        subprocess.run(["git", "init", "-q", repository], check=True)
        with (repository / ".git/config").open("a") as config:
            config.write(f'[core]\nfsmonitor = touch {ran}\n[filter "x"]\nclean = touch {ran}\n')
        (repository / ".gitattributes").write_text("* text eol=lf ident filter=x\n")
        (repository / ".gitignore").write_text("*.log\n")
        (repository / "a").write_bytes(b"$Id: 1 $\r\n")
    (root / "git").write_text(f"#!/bin/sh\ntouch {ran}\n")
    (root / "git").chmod(0o755)
    (root.parent / "alias").symlink_to(root)
    monkeypatch.setenv("PATH", f"{root}:{root.parent}/alias:{os.environ['PATH']}")
    monkeypatch.setenv("GIT_INDEX_FILE", str(ran))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(root / ".git/config"))
    before = {path: path.stat().st_mtime_ns for path in (root / ".git").rglob("*")}
    await store().save(workspace, "old")
    (root / "a").unlink()
    (root / "nested/a").unlink()
    await go_back(store(), workspace)
    assert (root / "a").read_bytes() == (root / "nested/a").read_bytes() == b"$Id: 1 $\r\n"
    assert not ran.exists()
    assert before == {path: path.stat().st_mtime_ns for path in (root / ".git").rglob("*")}


async def test_what_was_left_out_is_never_taken_for_new(store, workspace, root):
    (root / ".gitignore").write_text(".env\nbuild/\n")
    (root / "build").mkdir()
    for name in (".env", "build/out", "big"):
        (root / name).write_text("x" * (100 if name == "big" else 1))
    os.mkfifo(root / "pipe")
    await store(max_file_bytes=50).save(workspace, "old")
    (root / ".gitignore").unlink()
    (root / "big").write_text("small")
    comparison = await go_back(store(max_file_bytes=50), workspace)
    assert comparison == ({".gitignore": "create"}, [".env", "big", "build", "pipe"], [])


async def test_an_edit_that_keeps_size_and_time_is_seen(store, workspace, root):
    (file := root / "a").write_text("one")
    while time.time() - file.stat().st_ctime < 0.1:
        await store().save(workspace, "first")
    await store().save(workspace, "settled")
    await store().save(workspace, "old")
    seen = file.stat()
    file.write_text("two")
    os.utime(file, ns=(seen.st_atime_ns, seen.st_mtime_ns))
    await go_back(store(), workspace)
    assert file.read_text() == "one"


async def test_directories_that_trade_places_are_seen(store, workspace, root):
    for name in "ab":
        (root / name).mkdir()
    for name in "ab":
        (root / name / "file").write_text(name)  # Mostly within one tick of the clock.
    settle(root)
    await store().save(workspace, "old")
    subprocess.run("mv a c; mv b a; mv c b", shell=True, cwd=root, check=True)
    assert list((await go_back(store(), workspace)).changes) == ["a/file", "b/file"]


STEPS = [
    "mkdir -p {0}",
    "mkdir -p {0}; echo $RANDOM >{0}/x",
    "echo $RANDOM >>{0}",
    "rm -r {0}; echo file >{0}",
    "rm -r {0}; mkdir {0}; echo inner >{0}/y",
    "rm -r {0}; ln -s nowhere {0}",
    "mv {0} {1}",
    "chmod 750 {0}",
    "head -c 200 /dev/zero >{0}",
    "echo x >{0}/.gitignore",
    "echo y/ >.gitignore",
    "rm .gitignore {0}/.gitignore",
]


@pytest.mark.parametrize("seed", range(3))
async def test_a_checkpoint_built_on_the_last_equals_one_from_nothing(world, root, tmp_path, seed):
    def store(home):
        return GitCheckpoints(StoreConfig(max_file_bytes=100), world.get(Subprocess), home)

    async def recorded(checkpoints, name):
        await checkpoints.save(workspace, name)
        copy = await checkpoints.export(workspace, name, str(tmp_path / f"copy-{name}"))
        return contents(Path(copy)), (await checkpoints.compare(workspace, name, name)).left_out

    dice, workspace = random.Random(seed), Workspace(str(root))
    paths = ["x", "y", "z", "x/x", "x/y", "z/y", "z/y/x"]
    for number in range(6):
        script = "\n".join(step.format(*dice.sample(paths, 2)) for step in dice.sample(STEPS, 6))
        subprocess.run(["bash", "-c", script], cwd=root, capture_output=True, check=False)
        if number % 3:
            settle(root)
        afresh = await recorded(store(tmp_path / f"home{number}"), f"afresh{number}")
        assert await recorded(store(tmp_path / "kept"), f"built{number}") == afresh, script


async def test_a_large_tree_is_shared_out_and_only_its_changes_are_stored(
    store, workspace, root, home, monkeypatch
):
    monkeypatch.setattr(sys, "executable", python38())
    for number in range(3200):
        (root / f"d{number % 4}").mkdir(exist_ok=True)
        (root / f"d{number % 4}/{number}").touch()
    settle(root)
    await store().save(workspace, "first")
    written = {path: path.stat().st_ino for path in home.glob("checkpoints/*/latest")}
    await store().save(workspace, "old")
    assert [path.stat().st_ino for path in written] == list(written.values()) != []
    for number in range(4):
        (root / f"d{number}/{number}").write_text("new")
    assert list((await go_back(store(), workspace)).changes) == [f"d{n}/{n}" for n in range(4)]
    assert len(list(home.glob("checkpoints/*/objects/pack/*.pack"))) == 2


async def test_a_preview_says_what_happens_to_each_kind_of_path(store, workspace, root):
    before = "printf 'a\\nb\\n' >'é *'; printf '\\0' >binary; >mode; >kind; chmod 644 mode; >'é x'"
    after = (
        "printf 'a\\ndiff --git x\\nd\\n' >'é *'; echo >>binary; chmod 755 mode; echo >'é x';"
        "rm kind; mkdir kind; echo new >kind/file; ln -s mode link"
    )
    for name, script in (("old", before), ("new", after)):
        subprocess.run(script, shell=True, cwd=root, check=True)
        await store().save(workspace, name)
    expected = {
        "binary": "binary",
        "kind": "file to directory, +0 -0",
        "kind/file": "+1 -0",
        "link": "link",
        "mode": "mode 644 to 755",
        "é *": "+2 -1",
    }
    notes, diffs = await store().preview(workspace, "old", "new", expected)
    assert notes == expected
    assert [diff.split("\n")[2].strip() for diff in diffs] == [
        f"+++ b/{path}" for path in ("kind/file", "link", "é *")
    ]
    assert diffs[-1].endswith(" a\n-b\n+diff --git x\n+d")


@pytest.mark.parametrize("limit", ["max_files", "max_bytes"])
async def test_a_huge_directory_is_refused(store, workspace, root, limit):
    for name in "abc":
        (root / name).write_text(name)
    with pytest.raises(DshError, match=f"checkpoint.{limit}"):
        await store(**{limit: 2}).save(workspace, "old")


async def test_a_store_in_the_agents_reach_is_refused(store, workspace, home):
    reaching = workspace._replace(writable=(str(home.parent),))
    with pytest.raises(DshError, match="The agent could change"):
        await store().save(reaching, "old")
    await store().save(reaching._replace(hidden=(str(home),)), "old")


async def test_a_workspace_that_became_a_link_is_refused(store, workspace, root):
    await store().save(workspace, "old")
    root.symlink_to(shutil.move(root, root.with_name("moved")))
    with pytest.raises(DshError, match="has become a link"):
        await store().restore(workspace, "old", ["a"])


async def test_old_checkpoints_and_unused_stores_are_pruned(store, workspace, root, home):
    (other := root.with_name("other")).mkdir()
    await store().save(Workspace(str(other)), "old")
    [unused] = (home / "checkpoints").iterdir()
    os.utime(unused, (0, 0))
    for number in range(13):
        (root / "a").write_text(f"version {number}")
        await store(keep=10).save(workspace, f"n{number}")
    with pytest.raises(DshError, match="pruned"):
        await store().restore(workspace, "n2", ["a"])
    await store().restore(workspace, "n3", ["a"])
    assert (root / "a").read_text() == "version 3"
    [kept] = (home / "checkpoints").iterdir()
    everything = ["git", f"--git-dir={kept}", "cat-file", "--batch", "--batch-all-objects"]
    assert b"version 2" not in subprocess.check_output(everything)
