"""Forget the oldest checkpoints: by age, by number, and until the store is small enough."""

from __future__ import annotations

import os
import shutil
import time

from dsh_checkpoint_git._world.pool import listed
from dsh_checkpoint_git._world.save import DAY, size_of
from dsh_checkpoint_git._world.store import Store, read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection

FILL = 0.75
"""How much of the cap is left in use, so that the next turn need not prune again."""


def prune(store: Store, spared: list[str]) -> list[str]:
    """A pinned checkpoint holds commits that may exist nowhere else. Only age removes it."""
    store.write("pruned", b"")
    oldest = time.time() - store.settings["keep_days"] * DAY
    for each in (f"{store.path}/{f}/{name}" for f in ("pins", "kept") for name in store.names(f)):
        if os.path.getmtime(each) < oldest:
            (shutil.rmtree if os.path.isdir(each) else os.unlink)(each)
    ages = {each.name: each.stat().st_mtime for each in os.scandir(store.refs)}
    pinned = ages.keys() & store.names("pins")
    safe = [name for name in spared if name in ages]
    rest = sorted(ages.keys() - pinned - set(safe), key=lambda name: (-ages[name], name))
    rest = [name for name in rest if ages[name] >= oldest]
    rest = rest[: max(0, store.settings["keep"] - len(safe))]
    room = int(store.settings["max_store_bytes"] * FILL)
    count = most_that_fit(store, safe, rest, pinned, room)
    kept = {*pinned, *safe, *rest[:count]}
    for name in ages.keys() - kept:
        os.unlink(f"{store.refs}/{name}")
    for folder in ("turns", "plans"):
        for name in set(store.names(folder)) - kept:
            os.unlink(f"{store.path}/{folder}/{name}")
    store.git("gc", "--quiet", "--prune=now")
    drain(store, kept)
    # What may not be removed does not count, or every save would prune.
    store.write("pruned", b"%d" % max(0, size_of(store) - room))
    for other in os.scandir(os.path.dirname(store.path)):
        is_ours = other.path != store.path and os.path.exists(other.path + "/pruned")
        if is_ours and other.stat().st_mtime < oldest:
            shutil.rmtree(other.path, ignore_errors=True)
    if count == len(rest):
        return []
    return [
        f"The checkpoints outgrew {store.settings['max_store_bytes']:,} bytes, so the oldest "
        "turns' files can no longer be undone. To keep more, raise checkpoint.max_store_bytes."
    ]


def most_that_fit(
    store: Store, safe: list[str], rest: list[str], pinned: set[str], room: int
) -> int:
    if size_of(store) <= room:
        return len(rest)
    free = held_by(store, [*commits(store, pinned), latest(store)])

    def weight(count: int) -> int:
        roots = commits(store, safe + rest[:count])
        sizes = store.git("cat-file", "--batch-check=%(objectsize:disk)", feed=under(store, roots))
        surplus = (size for path, size in held_by(store, roots).items() if path not in free)
        return sum(map(int, sizes.split())) + sum(surplus)

    low, high = 0, len(rest)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if weight(middle) <= room else (low, middle - 1)
    return low


def commits(store: Store, names: Collection[str]) -> list[bytes]:
    return list({read(f"{store.refs}/{name}") for name in names})


def latest(store: Store) -> bytes:
    path = store.path + "/refs/heads/main"
    return read(path) if os.path.exists(path) else b""


def under(store: Store, roots: list[bytes]) -> list[bytes]:
    """A line for each object that `roots` lead to."""
    walk = ("rev-list", "--objects", "--no-object-names", "--stdin")
    return store.git(*walk, feed=roots).splitlines(keepends=True) if roots else []


def held_by(store: Store, roots: list[bytes]) -> dict[str, int]:
    """The object files that these commits name, in whichever repository."""

    def of_kind(kind: bytes, names: list[bytes]) -> list[bytes]:
        lines = map(bytes.split, store.git("cat-file", "--batch-check", feed=names).splitlines())
        return [words[0] + b"\n" for words in lines if words[1] == kind]

    trees = of_kind(b"tree", [root.strip() + b":held\n" for root in roots if root])
    manifests = store.blobs(
        [blob.decode().strip() for blob in of_kind(b"blob", under(store, trees))]
    )
    return listed(b"".join(manifests.values()))


def drain(store: Store, kept: set[str]) -> None:
    current = held_by(store, [latest(store)])
    wanted, surplus = held_by(store, [*commits(store, kept), latest(store)]), 0
    for pool in (f"{store.path}/pool/{name}" for name in store.names("pool")):
        for folder, _, names in os.walk(pool):
            for name in names if folder != pool else ():
                if (path := os.path.relpath(f"{folder}/{name}", pool)) not in wanted:
                    os.unlink(f"{folder}/{name}")
                elif path not in current:
                    surplus += wanted[path]
    store.write("surplus", b"%d\n" % surplus)
