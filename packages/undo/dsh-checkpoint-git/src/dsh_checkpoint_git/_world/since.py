"""A checkpoint that covers all that earlier ones did, whatever has become of rules and sizes."""

from __future__ import annotations

import marshal
import os
import stat

from dsh_checkpoint_git._world.aftermath import aftermath
from dsh_checkpoint_git._world.save import Taking, give_name, record
from dsh_checkpoint_git._world.snapshot import Snapshot, exists, load, of_commit
from dsh_checkpoint_git._world.stamps import TooManyError, look
from dsh_checkpoint_git._world.store import (
    LEFT_OUT,
    PLAIN,
    UNREAD,
    Folder,
    Store,
    content,
    is_within,
    put,
    read,
    status,
)
from dsh_checkpoint_git._world.survey import TooLargeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from dsh_checkpoint_git._world.save import Places


def save_since(store: Store, name: str, earlier: list[str]) -> None:
    """What became of the paths that were left out is noted for the first of `earlier`."""
    taking = Taking(store)
    commits = {each: read(f"{store.refs}/{each}") for each in earlier if exists(store, each)}
    places: Places = {}
    for each, commit in commits.items():
        is_latest = commit == taking.commit  # Which spares reading it back.
        recorded = marshal.loads(taking.facts)[0] if is_latest else load(store, each).places
        for place, facts in recorded.items():
            places.setdefault(place, []).extend(facts[0])
    try:
        commit, tree = taking.take(places)
        is_blind = False
    except TooLargeError:
        if not commits:
            raise
        edits = [put("modes", b""), *Taking(store, remembers=False).other_edits(places)]
        commit, tree = record(store, b"", edits) or (b"", b"")
        is_blind = True
    if set(commits.values()) <= {commit}:
        give_name(store, name, commit)
        return
    bases = {each: load(store, each) for each in commits}
    taken = of_commit(store, commit.decode().strip())
    known = {p for base in bases.values() for p in base.entries.keys() - base.left_out}
    if hiding := {""} if is_blind else {path for path in taken.left_out if path in known}:
        commit, tree = record(store, tree, uncover(store, taken, hiding, known)) or (commit, tree)
        taken = of_commit(store, commit.decode().strip())
    if earlier and earlier[0] in bases and any(found := aftermath(store, bases[earlier[0]], taken)):
        noted = put("turn", marshal.dumps((earlier[0], *found), 2))
        commit, tree = record(store, tree, [noted]) or (commit, tree)
    give_name(store, name, commit)


def uncover(store: Store, taken: Snapshot, hiding: set[str], known: set[str]) -> Iterator[bytes]:
    """Record the `known` paths at and below `hiding`. What else is there stays left out."""
    modes = {path: mode for path, (mode, _) in taken.entries.items() if mode != PLAIN}
    waiting, hidden = sorted(hiding), set(store.hidden)
    for path in waiting:
        modes[path] = LEFT_OUT
        if path and (path not in known or is_within(path, hidden)):
            continue
        if not (seen := status(store.root, path or ".")):
            del modes[path]
            continue
        modes[path], data = seen.st_mode, None
        if stat.S_ISDIR(seen.st_mode):
            try:
                names = look(Folder(store.root, path), 10_000_000)[0]
            except (OSError, TooManyError):
                continue  # It counts as empty, so its mode and all that it held come back.
            waiting += [os.path.join(path, name) for name in names if name != ".git"]
            continue
        if (data := content(store.root, path, store.settings["max_file_bytes"])) is None:
            modes[path], data = UNREAD, unread(seen)
        yield put(f"files/{path}", data)
    listed = (f"{mode:o} {path}\0" for path, mode in modes.items() if path and mode != PLAIN)
    yield put("modes", os.fsencode("".join(listed)))


def unread(seen: os.stat_result) -> bytes:
    return b"%o %d %d" % (seen.st_mode, seen.st_size, seen.st_mtime_ns)
