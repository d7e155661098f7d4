"""A task's files, before any agent has touched them. All of this blocks."""

import io
import os
import shutil
import subprocess
import tarfile
from contextlib import closing
from pathlib import Path
from typing import assert_never

from dsh_batch import Archive, Checkout, Folder, Workspace
from dsh_batch_attempt._scratch import Scratch
from dsh_kernel import DshError

_GIT_SECONDS = 600


def lay_out(workspace: Workspace | None, target: Path) -> None:
    """Make the directory `target`, with a copy of `workspace` in it."""
    target.mkdir()
    match workspace:
        case None:
            pass
        case Folder(path):
            shutil.copytree(path, target, symlinks=True, dirs_exist_ok=True)
            _turn_links_inward(path.resolve(), target.resolve())
            # In a worktree this is a pointer, through which commits would reach the original.
            if (git := target / ".git").is_symlink() or git.is_file():
                git.unlink()
        case Checkout(clone, commit):
            # Later commits hold the answer, so only this one is fetched.
            _git(target, "init", "-q")
            _git(target, "fetch", "-q", "--depth=1", "--no-tags", clone.as_uri(), commit)
            _git(target, "checkout", "-q", "--detach", "FETCH_HEAD")
        case Archive(tar):
            with tarfile.open(fileobj=io.BytesIO(tar)) as archive:
                archive.extractall(target, filter="tar")
        case _:
            assert_never(workspace)


def _turn_links_inward(original: Path, copy: Path) -> None:
    """A write through a link that still led to the original would change every later attempt."""
    for folder, folders, files in os.walk(copy):
        for link in filter(Path.is_symlink, (Path(folder, name) for name in folders + files)):
            if (place := Path(os.path.realpath(link))).is_relative_to(original):
                link.unlink()
                link.symlink_to(os.path.relpath(copy / place.relative_to(original), folder))


def packed(workspace: Workspace) -> Archive:
    if isinstance(workspace, Archive):
        return workspace
    tar = io.BytesIO()
    with closing(Scratch()) as scratch:
        lay_out(workspace, copy := scratch.path / "workspace")
        with tarfile.open(fileobj=tar, mode="w") as archive:
            archive.add(copy, ".", filter=_unowned)
    return Archive(tar.getvalue())


def _unowned(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Only root restores owners, and its git distrusts a repository of anyone else's."""
    # A deep copy would take the archive with it, and double the work with every file.
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _git(cwd: Path, *arguments: str) -> None:
    done = subprocess.run(
        ["git", "-c", f"core.hooksPath={os.devnull}", *arguments],
        cwd=cwd,
        env={name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_GIT_SECONDS,
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise DshError("CHECKOUT_FAILED", f"git {arguments[0]} failed; update the clone: {said}")
