"""From a repository to its part of a checkpoint. Only what changed since the last one costs."""

from __future__ import annotations

import os
import stat
import time

from dsh_checkpoint_git._world.places import is_hidden
from dsh_checkpoint_git._world.stamps import TooManyError, has_settled, look, stamp_of
from dsh_checkpoint_git._world.store import Folder, Store, content, put, status, store_name, within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from dsh_checkpoint_git._world.stamps import Stamp

    Stamps = dict[str, Stamp]
    # Of one repository: its files' stamps, a stamp and a manifest for each folder of objects,
    # whether objects that it needs are gone, and the bytes that the pool could not take.
    Memory = tuple[Stamps, dict[str, tuple[object, bytes]], bool, int]

NOTHING: Memory = {}, {}, False, 0
MOST_BYTES, MOST_NAMES = 500_000_000, 1_000_000
UNDER_WAY = ("sequencer", "rebase-merge", "rebase-apply")
STATE_FOLDERS = ("refs", "logs", "hooks", "info", "reftable", *UNDER_WAY)
PASSING = ("FETCH_HEAD", "COMMIT_EDITMSG", "gc.pid", "gc.log", "info/refs")
ALTERNATES = "objects/info/alternates"


def entries(directory: str, folder: str) -> list[tuple[str, Stamp]]:
    try:
        return list(zip(*look(Folder("/", f"{directory}/{folder}"), MOST_NAMES)))
    except (OSError, TooManyError):
        return []


def state(store: Store, directory: str) -> Stamps:
    """All but objects and submodules. The name "" stands for a `.git` that is a file or a link."""
    if not (seen := status("/", directory)):
        return {}
    if not stat.S_ISDIR(seen.st_mode):
        return {"": stamp_of(seen)}
    found, waiting = {}, [""]
    for folder in waiting:
        is_top = not folder or (folder.startswith("worktrees/") and folder.count("/") == 2)
        for name, stamp in entries(directory, folder):
            path = folder + name
            if stat.S_ISDIR(stamp[0]):
                if not is_top or name in STATE_FOLDERS or path == "worktrees":
                    waiting.append(path + "/")
            elif not (name.endswith(".lock") or (name if is_top else path) in PASSING):
                found[path] = stamp
    if seen := status("/", f"{directory}/{ALTERNATES}"):
        found[ALTERNATES] = stamp_of(seen)
    if any(within(each, [directory]) for each in store.settings["hidden"]):
        return {p: s for p, s in found.items() if not is_hidden(store, f"{directory}/{p}")}
    return found


def file_of(directory: str, name: str) -> bytes | None:
    return content("/", f"{directory}/{name}".rstrip("/"), MOST_BYTES)


def submodules(directory: str) -> list[str]:
    """Also those that are not checked out, to which no `.git` points."""
    found, waiting = [], [directory + "/modules"]
    for folder in waiting:
        inside = dict(entries(folder, ""))
        if "HEAD" in inside or "config" in inside:
            found += [folder, *submodules(folder)]
        else:
            waiting += [f"{folder}/{n}" for n, s in inside.items() if stat.S_ISDIR(s[0])]
    return found


def object_folders(directory: str, began: int) -> dict[str, object]:
    """Some 256 stamps, however long the history is. `None` is one that cannot be trusted yet."""
    found: dict[str, object] = {}
    for top in ("objects", "lfs/objects"):
        for name, stamp in entries(directory, top):
            if stat.S_ISDIR(stamp[0]) and len(name) == 2:
                found[f"{top}/{name}"] = stamp if has_settled(stamp, began) else None
    if packs := entries(directory, "objects/pack"):
        found["objects/pack"] = sorted((name, stamp[1]) for name, stamp in packs)
    return found


def files_in(directory: str, folder: str) -> Iterator[tuple[str, int]]:
    for name, stamp in entries(directory, folder):
        if stat.S_ISREG(stamp[0]):
            yield f"{folder}/{name}", stamp[1]
        elif stat.S_ISDIR(stamp[0]) and folder.startswith("lfs/") and folder.count("/") == 2:
            yield from files_in(directory, f"{folder}/{name}")


class Recording:
    """`memory` is complete once `edits` has been run through."""

    def __init__(self, store: Store, place: str, old: Memory) -> None:
        self.store, self.old, self.memory = store, old, old
        self.directory, self.key = os.path.join(store.root, place), store_name(place)

    def edits(self) -> Iterator[bytes]:
        began, (old_stamps, old_folders, _, _) = time.time_ns(), self.old
        # The refs come first, so that the objects which they name are there afterwards.
        stamps = state(self.store, self.directory)
        has_moved = stamps != old_stamps
        for name in old_stamps.keys() - stamps.keys():
            yield put(f"git/{self.key}/_{name}", None)
        for name, stamp in list(stamps.items()):
            if stamp != old_stamps.get(name):
                data = file_of(self.directory, name)
                yield put(f"git/{self.key}/_{name}", data)
                if data is None or not has_settled(stamp, began):
                    stamps[name] = stamp[0], -1, 0, 0, 0
        seen = {} if "" in stamps else object_folders(self.directory, began)
        stale = {
            folder
            for folder, stamp in seen.items()
            # LFS adds files a level further down, where this stamp does not tell of them.
            if not stamp or stamp != old_folders.get(folder, (None,))[0]
            or (has_moved and folder.startswith("lfs/"))
        }  # fmt: skip
        self.memory = stamps, old_folders, *self.old[2:]
        if stale or len(seen) != len(old_folders) or (has_moved and self.old[2]):
            yield from self.objects(seen, stale)

    def objects(self, seen: dict[str, object], stale: set[str]) -> Iterator[bytes]:
        from dsh_checkpoint_git._world.pool import hold, is_object, listed

        store, (_, old_folders, is_damaged, unheld) = self.store, self.old
        folders = {folder: old_folders[folder] for folder in seen.keys() - stale}
        before, after = {}, {}
        for folder in stale | (old_folders.keys() - seen.keys()):
            files = dict(each for each in files_in(self.directory, folder) if is_object(each[0]))
            manifest = os.fsencode("".join(f"{files[path]} {path}\0" for path in sorted(files)))
            if folder in seen:
                folders[folder] = seen[folder], manifest
            if manifest != (old := old_folders.get(folder, (None, b""))[1]):
                before.update(listed(old))
                after.update(files)
                yield put(f"held/{self.key}/{folder.replace('/', '-')}", manifest or None)
        added, removed = dict(after.items() - before.items()), dict(before.items() - after.items())
        unheld += hold(store, self.directory, f"pool/{self.key}", added)
        if removed:
            with open(store.path + "/surplus", "a", encoding="ascii") as file:
                file.write(f"{sum(removed.values())}\n")
        # Packing removes files too. It adds a pack, and checking after each would be slow.
        is_packed = any(path.endswith(".pack") and path not in before for path in added)
        if is_damaged or (removed and not is_packed):
            from dsh_checkpoint_git._world.repository import Repository

            is_damaged = not Repository.live(store, self.directory).is_whole()
        self.memory = self.memory[0], folders, is_damaged, unheld
