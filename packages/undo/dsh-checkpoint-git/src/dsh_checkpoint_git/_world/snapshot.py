"""A checkpoint, read back. One from the first release has only files and modes."""

from __future__ import annotations

import marshal
import os

from dsh_checkpoint_git._world.store import LEFT_OUT, PLAIN, RefusalError, Store, is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from dsh_checkpoint_git._world.store import Entries
    from dsh_checkpoint_git._world.watch import Watched

    # Of a repository: our work trees' folders, its files' modes, whether it lacks objects, and
    # how many bytes of them are not held.
    Facts = tuple[list[str], dict[str, int], bool, int]
    Move = tuple[str, str, int]  # From, to, and the inode.
    # The checkpoint that a turn began with, and of what that left out: lost, made and moved.
    Aftermath = tuple[str, list[str], list[str], list[Move]]


class Snapshot:
    def __init__(self, store: Store, revision: str) -> None:
        self.store = store
        files: dict[str, str] = {}
        self.others: dict[str, str] = {}
        for line in os.fsdecode(store.git("ls-tree", "-r", "-z", revision)).split("\0")[:-1]:
            about, _, path = line.partition("\t")
            if path.startswith("files/"):
                files[path[6:]] = about[12:]
            else:
                self.others[path] = about[12:]
        notes = {n: self.others[n] for n in ("modes", "facts", "turn") if n in self.others}
        blobs = store.blobs(set(notes.values()))
        data = {name: blobs[blob] for name, blob in notes.items()}
        listed = os.fsdecode(data["modes"]).split("\0")[:-1]
        # An unreadable directory comes twice, and is left out by the second.
        modes = {path: int(mode, 8) for mode, path in (each.split(" ", 1) for each in listed)}
        self.entries: Entries = {path: (mode, "") for path, mode in modes.items()}
        self.entries.update((path, (modes.get(path, PLAIN), blob)) for path, blob in files.items())
        self.left_out = {path for path, mode in modes.items() if mode == LEFT_OUT}
        self.knows_git = "facts" in data
        self.places: dict[str, Facts]
        self.watched: Watched
        self.places, self.watched = marshal.loads(data["facts"]) if self.knows_git else ({}, {})
        self.aftermath: Aftermath
        self.aftermath = marshal.loads(data["turn"]) if "turn" in data else ("", [], [], [])

    def changes_to(self, new: Snapshot) -> dict[str, str]:
        left_out, old = self.left_out | new.left_out, self.entries
        return {
            path: "create" if path not in old else "change" if path in new.entries else "delete"
            for path in sorted({path for path, _ in old.items() ^ new.entries.items()})
            if not is_within(path, left_out)
        }


def exists(store: Store, name: str) -> bool:
    return name in os.listdir(store.refs)


def load(store: Store, name: str) -> Snapshot:
    if not exists(store, name):
        raise RefusalError("CHECKPOINT_MISSING", "The checkpoint was pruned, or never made.")
    with open(f"{store.refs}/{name}", encoding="ascii") as file:
        return of_commit(store, file.read().strip())


def of_commit(store: Store, commit: str) -> Snapshot:
    if commit not in _loaded:
        _loaded[commit] = Snapshot(store, commit)
    return _loaded[commit]


_loaded: dict[str, Snapshot] = {}  # A process serves one request.
