import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from dsh_checkpoint import Checkpoints, Workspace
from dsh_checkpoint_git import GitCheckpoints, StoreConfig, checkpoint_git
from dsh_kernel import DshError, Mount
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
    assert comparison == ({".gitignore": "create"}, [".env", "big", "build", "pipe"])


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
