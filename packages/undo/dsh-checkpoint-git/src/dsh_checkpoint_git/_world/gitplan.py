"""What turns did to repositories, what they lost, and what may not be taken back unasked."""

from __future__ import annotations

import os

from dsh_checkpoint_git._world.overlap import shared_spans
from dsh_checkpoint_git._world.repository import LFS, OBJECTS, STASH, Repository, split
from dsh_checkpoint_git._world.snapshot import Snapshot, load
from dsh_checkpoint_git._world.store import Store, is_within, store_name, within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

    # The repository, keys, label, detail, why to ask first, and whether it never goes back.
    Row = tuple[str, list[str], str, str, str, bool]

COMMON = ("config", "description", "shallow", "refs", "hooks", "info", OBJECTS, LFS)
"""What all of a repository's work trees share."""
REMOTES = "refs/remotes/"
KINDS = {"refs/heads/": "branch ", "refs/tags/": "tag ", REMOTES: "remote branch "}
LABELS = {STASH: "stash", LFS: "LFS files", "": "link to the repository"}
MOVED, PUSHED, SHARED = "moved since", "pushed", "another session"

_read: dict[tuple[Snapshot, str], Repository] = {}


def repository(snapshot: Snapshot, place: str) -> Repository:
    if (snapshot, place) not in _read:
        _read[snapshot, place] = Repository.recorded(snapshot, place)
    return _read[snapshot, place]


def places_changed(old: Snapshot, new: Snapshot) -> list[str]:
    """A repository that has only come into view was not made by the turn."""

    def is_new(place: str) -> bool:
        is_inside = not (os.path.isabs(place) or is_within(place, old.left_out))
        return is_inside or within(place, old.places)

    if not (old.knows_git and new.knows_git):
        return []
    differing = {
        path.split("/")[1] for path, _ in old.others.items() ^ new.others.items() if "/" in path
    }
    known = (place for place in new.places if place in old.places or is_new(place))
    return sorted(place for place in known if store_name(place) in differing)


def touched(start: Snapshot, end: Snapshot, place: str) -> set[str]:
    """What other work trees have checked out is their business, unless it was removed."""
    old, new = repository(start, place), repository(end, place)
    own = {folder for each in (start, end) for folder in each.places.get(place, ([],))[0]}
    trees = {split(key)[0] for each in (old, new) for key in each.files} - own
    theirs = {each.branch(tree) for each in (old, new) for tree in trees}
    theirs -= {each.branch(tree) for each in (old, new) for tree in own}

    def is_ours(key: str) -> bool:
        tree, name = split(key)
        if name.startswith("refs/") and not tree:
            return key not in theirs or new.value(key) is None
        if key in (OBJECTS, LFS) or (tree in own and key != "shallow"):
            return True
        pointer = os.fsdecode(old.files.get(tree + "gitdir", b"")).strip().replace("\0", "")
        is_in_use = not tree or os.path.lexists(os.path.join(old.directory, tree, pointer))
        return is_in_use and new.value(key) is None

    return set(filter(is_ours, old.differences(new)))


def label(key: str) -> str:
    for start, kind in KINDS.items():
        if key.startswith(start):
            return kind + key[len(start) :]
    return LABELS.get(key) or (key if key.startswith("refs/") else split(key)[1].partition("/")[0])


def where(place: str) -> str:
    return "" if place == ".git" else f" in {place}"


def commits(count: int | None) -> str:
    return "commits" if count is None else "1 commit" if count == 1 else f"{count:,} commits"


def losses(start: Snapshot, end: Snapshot, moved: Collection[str]) -> list[str]:
    """A phrase for each piece of history that the turn destroyed or rewrote."""
    found = []
    for place in places_changed(start, end):
        old, new = repository(start, place), repository(end, place)
        if not old.exists or is_within(place, moved):
            continue
        if not new.exists:
            found += [f"the repository {place} was removed"] * bool(old.tips() or old.held)
            continue
        for key in sorted(touched(start, end, place)):
            if loss := loss_of(old, new, key):
                found.append(loss + where(place))
    return list(dict.fromkeys(found))


def loss_of(old: Repository, new: Repository, key: str) -> str:
    if key in (OBJECTS, LFS):
        return f"{label(key)} were removed"
    if key.startswith(REMOTES) or not (tips := old.commits(key)):
        return ""
    if key == STASH:
        dropped = len(set(old.stashes()) - set(new.stashes()))
        return f"the stash lost {dropped} of its entries" if dropped else ""
    # A branch that moves back is rewritten, even if its commits are also somewhere else.
    is_moved = key.startswith("refs/") and key in new.refs
    elsewhere = set(new.tips()).difference(new.commits(STASH))
    count = old.count(tips, new.commits(key) if is_moved else elsewhere)
    if count == 0:
        return ""
    if is_moved or split(key)[1] == "HEAD":
        return f"{label(key)} lost {commits(count)}"
    return f"{label(key)} was deleted with {commits(count)}"


def git_changes(
    store: Store,
    now_name: str,
    target_name: str,
    spans: list[list[str]],
    is_redo: bool,
    live: list[str],
) -> list[Row]:
    now, target = load(store, now_name), load(store, target_name)
    # A turn with no end reaches to the undo.
    last = target_name if is_redo else now_name
    pairs = [(load(store, start), load(store, end or last)) for start, end in spans]
    others = [] if is_redo else [s for a, b in spans for s in shared_spans(store, a, b, live)]
    rows: list[Row] = []
    for place in sorted({place for pair in pairs for place in places_changed(*pair)}):
        plan = Plan(place, repository(now, place), repository(target, place))
        for (start, end), (_, end_name) in zip(pairs, spans):
            keys = touched(start, end, place) if place in places_changed(start, end) else set()
            plan.follow(repository(start, place), repository(end, place), keys)
            if not end_name:
                plan.doubts.update(dict.fromkeys(keys, MOVED))
        for start, end, _ in others:
            keys = repository(start, place).differences(repository(end, place))
            plan.doubts.update(dict.fromkeys(keys, SHARED))
        rows += plan.rows(repository(pairs[0][0], place) if is_redo else None)
    # Removing a repository would take its submodules with it.
    asked = {row[0]: row[4] for row in rows if row[4]}
    for number, row in enumerate(rows):
        inner = [why for place, why in asked.items() if within(place, [row[0]])]
        if inner and not repository(target, row[0]).exists:
            rows[number] = (*row[:4], inner[0], row[5])
    return rows


class Plan:
    """One repository's way from `now` to `target`."""

    def __init__(self, place: str, now: Repository, target: Repository) -> None:
        self.place, self.now, self.target = place, now, target
        self.left_by: dict[str, Repository] = {}
        self.doubts: dict[str, str] = {}
        self.fixed: set[str] = set()

    def follow(self, start: Repository, end: Repository, keys: set[str]) -> None:
        """Take in a turn, oldest first."""
        for key in keys:
            if (
                not self.left_by.get(key, self.target).agrees(start, key)
                and start is not self.target
            ):
                self.doubts[key] = MOVED
            self.left_by[key] = end
            # It says what another repository holds, which undo does not change.
            if key.startswith(REMOTES) and start.exists and key in end.refs:
                self.fixed.add(key)

    def rows(self, undone_to: Repository | None) -> list[Row]:
        now, target = self.now, self.target
        differing = target.differences(now)
        keys = differing & self.left_by.keys()
        if undone_to:
            self.doubts = {}
        asks = {key: self.reason(key, undone_to or self.left_by[key]) for key in keys - self.fixed}
        moved = differing - keys - {OBJECTS, LFS}
        for group in self.groups(differing):
            why = next((asks[key] for key in sorted(group) if asks.get(key)), "")
            if why or group & moved:
                asks.update((key, asks[key] or why or MOVED) for key in group & asks.keys())
        if asks and now.exists != target.exists:
            detail = "bring back" if target.exists else "remove"
            why = next(filter(None, map(asks.get, sorted(asks))), "")
            return [(self.place, sorted(asks), f"repository {self.place}", detail, why, False)]
        merged: dict[tuple[str, str], list[str]] = {}
        for key in sorted(keys):
            merged.setdefault((label(key), asks.get(key, "")), []).append(key)
        return [
            (
                self.place,
                its,
                name + where(self.place),
                self.detail(its[0]),
                why,
                its[0] in self.fixed,
            )
            for (name, why), its in merged.items()
        ]

    def groups(self, keys: set[str]) -> list[set[str]]:
        """What goes back together or not at all: HEAD, its branch, and the index made from them."""
        if self.now.exists != self.target.exists:
            return [keys if self.now.exists else keys & self.left_by.keys()]
        groups: dict[str, set[str]] = {}
        for key in keys | {key for key in self.now.files if split(key)[1] == "HEAD"}:
            tree, name = split(key)
            if tree or name.partition("/")[0] not in COMMON:
                branches = (each.branch(tree) or "" for each in (self.now, self.target))
                groups.setdefault(tree, set()).update(keys & {key, *branches})
        return list(groups.values())

    def reason(self, key: str, expected: Repository) -> str:
        now, target = self.now, self.target
        if key in (OBJECTS, LFS):
            return ""  # They are only ever added.
        if key.startswith("reftable/"):
            return "perhaps pushed"
        if not now.agrees(expected, key):
            return MOVED
        if key.startswith("refs/") and key != STASH and (tips := now.commits(key)):
            remotes = [name for name in now.refs if name.startswith(REMOTES)]
            if not target.exists:  # Or every clone would count.
                logs = {name: now.files.get("logs/" + name, b"") for name in remotes}
                remotes = [name for name in remotes if b"update by push" in logs[name]]
            there = {tip for name in remotes for tip in now.commits(name)}
            known = target.commits(key) + target.tips(REMOTES)
            if there.difference(known):
                dropped = now.count(tips, known)
                if dropped is None or dropped != now.count(tips, [*known, *there]):
                    return PUSHED
        return self.doubts.get(key, "")

    def detail(self, key: str) -> str:
        def shown(side: Repository) -> str:
            if key == STASH:
                return f"{len(side.stashes())} entries"
            branch = side.branch(split(key)[0]) if split(key)[1] == "HEAD" else None
            return label(branch) if branch else b"".join(side.commits(key))[:8].decode()

        if key in (OBJECTS, LFS) or (key != STASH and not self.now.value(key)):
            return f"bring back {shown(self.target)}".strip()
        if key != STASH and not self.target.value(key):
            return f"remove {shown(self.now)}".strip()
        return f"{shown(self.now)} to {shown(self.target)}" if shown(self.now) else ""
