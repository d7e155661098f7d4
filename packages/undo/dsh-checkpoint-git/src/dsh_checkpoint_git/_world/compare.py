"""From two checkpoints to their differences."""

from __future__ import annotations

import os
import stat

from dsh_checkpoint_git._world.snapshot import load
from dsh_checkpoint_git._world.store import UNREAD, Store, is_within

MOST_DIFF_BYTES = 4_000_000
KINDS = {stat.S_IFDIR: "directory", stat.S_IFLNK: "link", stat.S_IFREG: "file"}
DIFF = ("diff-tree", "-r", "-z", "--numstat", "-p", "--relative=files/", "--no-renames")


def compare(
    store: Store, old_name: str, new_name: str
) -> tuple[dict[str, str], list[str], list[str]]:
    old, new = load(store, old_name), load(store, new_name)
    left_out = old.left_out | new.left_out
    missing = (path for path in left_out if path not in new.entries)
    gone = [path for path in missing if not is_within(path.rpartition("/")[0], left_out)]
    return old.changes_to(new), sorted(left_out), sorted(gone)


def preview(
    store: Store, old_name: str, new_name: str, paths: list[str]
) -> tuple[dict[str, str], list[str]]:
    old, new = load(store, old_name).entries, load(store, new_name).entries
    sides = {path: (old.get(path, (0, "")), new.get(path, (0, ""))) for path in paths}
    files = [f"files/{path}" for path, (a, b) in sides.items() if is_shown(a, b)]
    refs = (f"refs/checkpoints/{name}" for name in (old_name, new_name))
    output = store.git(*DIFF, *refs, "--", *files, most=MOST_DIFF_BYTES) if files else b""
    stats, _, text = output.partition(b"\0\0")
    patches = (b"\n" + text).split(b"\ndiff --git ")[1:]
    counts, diffs = {}, []
    for number, line in enumerate(filter(None, os.fsdecode(stats).split("\0"))):
        added, removed, path = line.split("\t", 2)
        counts[path] = "binary" if added == "-" else f"+{added} -{removed}"
        patch = patches[number].decode(errors="replace") if number < len(patches) else ""
        heading, _, hunks = patch.rstrip("\n").partition("\n--- ")
        if hunks and path in sides:
            # The rest of the heading would mislead: the store gives every file one mode.
            diffs.append("diff --git " + heading.partition("\n")[0] + "\n--- " + hunks)
    return {p: note(a[0], b[0], counts.get(p)) for p, (a, b) in sides.items()}, diffs


def is_shown(old: tuple[int, str], new: tuple[int, str]) -> bool:
    return old[1] != new[1] and UNREAD not in (old[0], new[0])


def note(old: int, new: int, lines: str | None) -> str:
    if UNREAD in (old, new):
        return "oversized or unreadable"
    kinds = list(dict.fromkeys(KINDS[stat.S_IFMT(mode)] for mode in (old, new) if mode))
    parts = [lines] if "file" in kinds else []
    if kinds != ["file"]:
        parts.insert(0, " to ".join(kinds))
    if old and new and old != new and len(kinds) == 1:
        parts.append(f"mode {stat.S_IMODE(old):o} to {stat.S_IMODE(new):o}")
    return ", ".join(filter(None, parts))
