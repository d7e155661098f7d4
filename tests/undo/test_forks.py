"""Copies of a checkpoint, as races make them."""

import os
import subprocess
from pathlib import Path

import pytest

import dsh_harness
from dsh_checkpoint import Checkpoints, Workspace


@pytest.fixture
async def checkpoints(dsh):
    async with dsh_harness.open("local", cwd=dsh.workspace) as harness:
        yield harness.get(Checkpoints)


async def test_a_copy_that_several_processes_write_is_exact(dsh, checkpoints):
    for number in range(2100):
        (folder := dsh.workspace / f"d{number % 7}").mkdir(exist_ok=True)
        (folder / f"f\n{number}").write_bytes(b"\0%d" % (number % 1500) * (number % 3))
    (dsh.workspace / "d0").chmod(0o555)
    (dsh.workspace / "dangling").symlink_to("nowhere")
    await checkpoints.save(workspace := Workspace(str(dsh.workspace)), "base")
    fork = await checkpoints.fork(workspace, "base", 1)
    subprocess.run(["diff", "-r", "--no-dereference", dsh.workspace, fork.root], check=True)
    assert await checkpoints.save_fork(workspace, "base", fork, "same") == []
    assert (await checkpoints.compare(workspace, "base", "same")).changes == {}
    await checkpoints.drop_forks(workspace, "base")
    assert not os.path.exists(fork.directory)


async def test_no_link_in_what_is_ignored_is_followed(dsh, checkpoints, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "key").write_text("hush")
    (outside / "pyvenv.cfg").write_text("hush")
    (dsh.workspace / ".gitignore").write_text("*env\n")
    (venv := dsh.workspace / ".venv").mkdir()
    (venv / "pyvenv.cfg").touch()
    for link in (venv / "bin", dsh.workspace / "env"):
        link.symlink_to(outside)
    (dsh.workspace / ".env").symlink_to(outside / "key")
    await checkpoints.save(workspace := Workspace(str(dsh.workspace)), "base")
    fork = await checkpoints.fork(workspace, "base", 1)
    assert subprocess.run(["grep", "-r", "hush", fork.directory]).returncode == 1
    assert os.readlink(f"{fork.root}/.venv/bin") == str(outside)


async def test_a_file_that_an_attempt_ignores_or_bloats_is_not_lost_in_silence(dsh, checkpoints):
    for name in ("ignored", "bloated"):
        (dsh.workspace / name).write_text("old")
    await checkpoints.save(workspace := Workspace(str(dsh.workspace)), "base")
    fork = await checkpoints.fork(workspace, "base", 1)
    Path(fork.root, ".gitignore").write_text("ignored\n__pycache__\n")
    Path(fork.root, "__pycache__").mkdir()
    Path(fork.root, "ignored").write_text("new")
    os.truncate(f"{fork.root}/bloated", 11_000_000)
    assert await checkpoints.save_fork(workspace, "base", fork, "after") == ["bloated"]
    assert (await checkpoints.compare(workspace, "base", "after")).changes["ignored"] == "change"


async def test_a_new_race_removes_copies_that_are_over_a_week_old(dsh, checkpoints):
    workspace, forks = Workspace(str(dsh.workspace)), {}
    for name in ("old", "recent", "new"):
        await checkpoints.save(workspace, name)
        forks[name] = Path((await checkpoints.fork(workspace, name, 1)).directory)
        if name == "recent":
            os.utime(forks["old"].parent, (0, 0))
    assert [path.exists() for path in forks.values()] == [False, True, True]
