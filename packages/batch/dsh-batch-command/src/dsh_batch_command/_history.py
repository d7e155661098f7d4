"""Hidden files that git would still show, in the repository that is copied with a workspace."""

import hashlib
import os
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from dsh_batch_command._hidden import files_of

_TRIVIAL_BYTES = 8
"""Such as an empty `__init__.py`, which any repository may hold by chance."""


def in_histories(hidden: Iterable[Path], folders: Iterable[Path]) -> Iterator[tuple[Path, str]]:
    """Each place of `hidden` that a folder's repository gives away, with words for the user."""
    # A link or a worktree's pointer is not copied.
    stores = [git for f in folders if (git := f / ".git").is_dir() and not git.is_symlink()]
    blobs = {
        name: (place, file)
        for place in (hidden if stores else ())
        for file in files_of(place)
        if file.stat().st_size > _TRIVIAL_BYTES
        for name in _blob_names(file)
    }
    for store in stores if blobs else ():
        held = {name for name in _objects(store) if name in blobs}
        shown = _shown(store.parent, {blobs[name][1].stat().st_size for name in held})
        for place, file in (blobs[name] for name in held.difference(shown if held else ())):
            remedy = "Give the task a copy without .git, or with a new repository."
            yield place, f"hidden: the git history of {store.parent} holds {file}. {remedy}"


def _blob_names(file: Path) -> list[str]:
    """In both of git's object formats."""
    content = file.read_bytes()
    blob = b"blob %d\0%s" % (len(content), content)
    return [hashlib.new(way, blob, usedforsecurity=False).hexdigest() for way in ("sha1", "sha256")]


def _objects(store: Path) -> Iterator[str]:
    """All are listed, as asking for one by name would make a partial clone fetch it."""
    listing = ["cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)"]
    with subprocess.Popen(
        ["git", f"--git-dir={store}", *listing],
        env={name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
    ) as git:
        yield from map(str.strip, git.stdout or ())


def _shown(workspace: Path, sizes: set[int]) -> Iterator[str]:
    for folder, folders, names in os.walk(workspace):
        folders[:] = [name for name in folders if name != ".git"]
        for file in (Path(folder, name) for name in names):
            if not file.is_symlink() and file.is_file() and file.stat().st_size in sizes:
                yield from _blob_names(file)
