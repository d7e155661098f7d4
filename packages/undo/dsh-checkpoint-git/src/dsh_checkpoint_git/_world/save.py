"""From a workspace to a checkpoint. Beyond one `lstat` for each path, only changes cost."""

from __future__ import annotations

import marshal
import os
import stat
import time

from dsh_checkpoint_git._world.history import NOTHING, Recording, submodules
from dsh_checkpoint_git._world.places import is_hidden, locate, name_of
from dsh_checkpoint_git._world.rules import Rules
from dsh_checkpoint_git._world.stamps import unchanged
from dsh_checkpoint_git._world.store import (
    GitError,
    RefusalError,
    Store,
    content,
    put,
    read,
    store_name,
)
from dsh_checkpoint_git._world.survey import NOT_STORED, STORED, Listing, Survey
from dsh_checkpoint_git._world.watch import watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from dsh_checkpoint_git._world.history import Memory
    from dsh_checkpoint_git._world.rules import Known
    from dsh_checkpoint_git._world.survey import Summary

    # For each repository, the folders in it that belong to this workspace's work trees.
    Places = dict[str, list[str]]

DAY = 86_400
TERMS = ("max_files", "max_bytes", "max_file_bytes", "copy_ignored")


def save(store: Store, name: str) -> None:
    give_name(store, name, Taking(store).take()[0])
    prune_if_due(store, [name])


def give_name(store: Store, name: str, commit: bytes) -> None:
    store.write(f"refs/checkpoints/{valid(name)}", commit)


def valid(name: str) -> str:
    if not name.replace("-", "").isalnum():
        raise RefusalError("INVALID_NAME", f"{name!r} is not letters, digits and dashes.")
    return name


class Taking:
    """One checkpoint, built on what the store remembers of the last."""

    def __init__(self, store: Store, *, remembers: bool = True) -> None:
        self.store = store
        self.terms = store.hidden, [store.settings[term] for term in TERMS]
        self.commit = self.tree = self.facts = b""
        self.folders: dict[str, Summary] = {}
        self.repositories: dict[str, Memory] = {}
        self.rules: dict[str, Known] = {}
        self.has_rules = False
        try:
            latest = marshal.loads(read(store.path + "/latest") if remembers else b"")
            terms, commit, tree, facts, folders, repositories, rules, has_rules = latest
        except (OSError, EOFError, TypeError, ValueError):
            return
        if terms == self.terms:
            self.commit, self.tree, self.facts, self.folders = commit, tree, facts, folders
            self.repositories, self.rules, self.has_rules = repositories, rules, has_rules

    def take(self, also: Places | None = None) -> tuple[bytes, bytes]:
        """A commit and its tree. `also` are repositories to record even if nothing leads there."""
        store, old, before = self.store, self.folders, (self.repositories, self.facts)
        paths = sum(summary[4] for summary in old.values())
        same = unchanged(store.root, {folder: summary[0] for folder, summary in old.items()}, paths)
        rules = Rules(store, self.rules, has_files=self.has_rules)
        is_as_before = bool(old) and len(same) == len(old) and rules.are_as_before

        def edits() -> Iterator[bytes]:
            if not is_as_before:
                yield from self.file_edits(Survey(store, old, same, rules))
                tops = (f for f, summary in self.folders.items() if not f or ".git" in summary[6])
                self.rules, self.has_rules = {top: rules.of(top) for top in tops}, rules.has_files
            yield from self.other_edits(also or {})

        if made := record(store, self.tree, edits()):
            self.commit, self.tree = made
            store.write("refs/heads/main", self.commit)  # So that pruning spares it.
        if made or not is_as_before or before != (self.repositories, self.facts):
            memory = self.folders, self.repositories, self.rules, self.has_rules
            state = self.terms, self.commit, self.tree, self.facts, *memory
            store.write("latest", marshal.dumps(state))
        return self.commit, self.tree

    def file_edits(self, survey: Survey) -> Iterator[bytes]:
        """What `git fast-import` must do to the last checkpoint's files."""
        store, old, new = self.store, self.folders, {}
        for folder in old.keys() - survey.folders:
            yield put(f"files/{folder}", None)
        for folder in survey.folders:
            if listing := survey.fresh.get(folder):
                yield from edits_in(store, listing)
                new[folder] = listing.summary(store.settings["max_file_bytes"])
            else:
                new[folder] = old[folder]
        modes, old_modes = (b"".join(each[f][2] for f in sorted(each)) for each in (new, old))
        if modes != old_modes or not old:
            yield put("modes", modes)
        self.folders = new

    def other_edits(self, also: Places) -> Iterator[bytes]:
        """The same for repositories, and for what is known of the paths that are left out."""
        old, self.repositories, facts = self.repositories, {}, {}
        places = self.places(also)
        for place in old.keys() - places.keys():
            yield put(f"git/{store_name(place)}", None) + put(f"held/{store_name(place)}", None)
        for place in sorted(places):
            recording = Recording(self.store, place, old.get(place, NOTHING))
            yield from recording.edits()
            stamps, _, is_damaged, unheld = self.repositories[place] = recording.memory
            modes = {name: stamps[name][0] for name in sorted(stamps)}
            facts[place] = sorted(set(places[place])), modes, is_damaged, unheld
        left_out = {
            f"{folder}/{name}" if folder else name: stamp
            for folder, summary in self.folders.items()
            for name, stamp in summary[6].items()
        }
        if (packed := marshal.dumps((facts, watch(self.store, left_out)), 2)) != self.facts:
            self.facts = packed
            yield put("facts", packed)

    def places(self, also: Places) -> Places:
        store, places = self.store, {place: list(own) for place, own in also.items()}
        for top, known in self.rules.items():
            marker = os.path.join(store.root, top, ".git")
            if is_hidden(store, marker):
                continue
            if os.path.lexists(marker):
                places.setdefault(name_of(store, marker), []).append("")
            if place := known[2] and locate(store, known[1]):
                places.setdefault(name_of(store, place[0]), []).append(place[1])
        for inside in [place for place in places if not os.path.isabs(place)]:
            for directory in submodules(f"{store.root}/{inside}"):
                places.setdefault(name_of(store, directory), []).append("")
        return places


def record(store: Store, tree: bytes, changes: Iterable[bytes]) -> tuple[bytes, bytes] | None:
    """Commit `tree` with the changes, if there are any. Returns the commit and its tree."""
    rest = iter(changes)
    if (first := next(rest, None)) is None:
        return None

    def stream() -> Iterator[bytes]:
        # It has no parent, or pruning would free nothing.
        yield b"commit refs/heads/new\ncommitter dsh <> 0 +0000\ndata 0\n"
        yield (tree and b'M 040000 %s ""\n' % tree) + first
        yield from rest
        yield b'ls ""\n'

    try:
        said = store.git("fast-import", "--quiet", "--force", "--depth=0", feed=stream())
    except (OSError, GitError):
        clear_up(store)
        raise
    commit = read(store.path + "/refs/heads/new")
    os.unlink(store.path + "/refs/heads/new")
    return commit, said.split()[2]


def clear_up(store: Store) -> None:
    """Give a full disk its room back. The next save starts afresh, in case that was the cause."""
    for folder in ("", "objects/pack", "refs/heads"):
        for name in store.names(folder):
            if name.startswith(("tmp_", "fast_import_crash", "latest", "new")):
                os.unlink(f"{store.path}/{folder}/{name}")


def edits_in(store: Store, listing: Listing) -> Iterator[bytes]:
    stored = {name for name, (_, fate) in listing.before.items() if fate == STORED}
    largest = store.settings["max_file_bytes"]
    for name, (mode, *_) in listing.kept():
        path, fate = listing.prefix + name, STORED
        if not (name in stored and listing.is_as_before(name)):
            if stat.S_ISDIR(mode) or (data := content(store.root, path, largest)) is None:
                fate = NOT_STORED
            else:
                yield put(f"files/{path}", data)
        listing.fates[name] = fate
    for name in stored:
        if listing.fates.get(name) != STORED:
            yield put(f"files/{listing.prefix}{name}", None)


def size_of(store: Store) -> int:
    """Its packs, and the object files that the workspace's repositories have let go of."""
    packs = sum(each.stat().st_size for each in os.scandir(store.path + "/objects/pack"))
    path = store.path + "/surplus"
    return packs + (sum(map(int, read(path).split())) if os.path.exists(path) else 0)


def prune_if_due(store: Store, spared: list[str]) -> list[str]:
    """Daily, or when too much has gathered: collecting garbage is slow. Returns notices."""
    if not os.path.exists(store.path + "/pruned"):
        store.write("pruned", b"")
    is_old = os.path.getmtime(store.path + "/pruned") < time.time() - DAY
    are_many = (
        len(os.listdir(store.refs)) - len(store.names("pins")) > store.settings["keep"] * 1.25
    )
    exempt = int(read(store.path + "/pruned") or 0)
    if not (is_old or are_many or size_of(store) - exempt > store.settings["max_store_bytes"]):
        return []
    from dsh_checkpoint_git._world.prune import prune

    return prune(store, spared)
