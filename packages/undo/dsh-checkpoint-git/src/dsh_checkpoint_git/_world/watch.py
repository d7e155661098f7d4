"""Stamps of what is left out, to tell when it is changed, removed or moved. Nothing is read."""

from __future__ import annotations

import os
import stat

from dsh_checkpoint_git._world.stamps import stamp_of
from dsh_checkpoint_git._world.store import Folder, Store, status

TYPE_CHECKING = False
if TYPE_CHECKING:
    from dsh_checkpoint_git._world.stamps import Stamp

    Watched = dict[str, tuple[int, int, int, int, int]]  # Mode, size, inode, mtime and extent.

WHOLE, PARTLY, REBUILT, REPOSITORY = range(4)
MOST_PATHS, MOST_IN_A_FOLDER = 2000, 500
# What tools make again. A warning about these would teach people to skip warnings.
REBUILT_NAMES = frozenset(
    "__pycache__ node_modules .venv venv .tox .nox .cache .gradle .next .DS_Store .coverage "  # noqa: SIM905
    "build dist target htmlcov coverage".split()
)
REBUILT_ENDS = (".pyc", ".o", ".class", ".log", ".egg-info", "_cache", ".tsbuildinfo")


def is_rebuilt(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name in REBUILT_NAMES or name.endswith(REBUILT_ENDS)


def watch(store: Store, left_out: dict[str, Stamp]) -> Watched:
    """Shallow paths first, and few enough that a vast ignored directory costs nothing."""
    watched: Watched = {}
    waiting, room, hidden = sorted(left_out.items()), MOST_PATHS, set(store.hidden)
    for path, stamp in waiting:
        if path in hidden:
            continue
        extent = REBUILT if is_rebuilt(path) else WHOLE
        if path.rpartition("/")[2] == ".git":
            extent = REPOSITORY if path in left_out else PARTLY
            for name in ("config", "description"):  # To know the directory under another name.
                if seen := status(store.root, f"{path}/{name}"):
                    watched[f"{path}/{name}"] = (*stamp_of(seen)[:4], REPOSITORY)
        elif stat.S_ISDIR(stamp[0]) and extent == WHOLE:
            inside, is_all = some_of(store, path, min(room, MOST_IN_A_FOLDER))
            waiting += inside
            room -= len(inside)
            extent = WHOLE if is_all else PARTLY
        watched[path] = (*stamp[:4], extent)
    return watched


def some_of(store: Store, folder: str, most: int) -> tuple[list[tuple[str, Stamp]], bool]:
    found: list[tuple[str, Stamp]] = []
    if not most:
        return found, False
    try:
        with Folder(store.root, folder) as fd, os.scandir(fd) as entries:
            for entry in entries:
                if len(found) == most:
                    return found, False
                found.append((f"{folder}/{entry.name}", stamp_of(os.lstat(entry.name, dir_fd=fd))))
    except OSError:
        return found, False
    return found, True
