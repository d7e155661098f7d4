"""What a turn did to the paths that are not recorded, going by their stamps."""

from __future__ import annotations

import stat

from dsh_checkpoint_git._world.stamps import stamp_of
from dsh_checkpoint_git._world.store import Store, is_within, status
from dsh_checkpoint_git._world.watch import PARTLY, REBUILT, REPOSITORY, WHOLE, is_rebuilt, some_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from dsh_checkpoint_git._world.snapshot import Move, Snapshot

    Identity = tuple[int, ...]


def identity(store: Store, path: str) -> Identity:
    seen = status(store.root, path)
    return stamp_of(seen)[:4] if seen else ()


def aftermath(
    store: Store, start: Snapshot, end: Snapshot
) -> tuple[list[str], list[str], list[Move]]:
    """Those that it changed or removed, those that it made, and those that it only moved."""
    now = {path: identity(store, path) for path in start.watched}
    new = {p for p in end.left_out if p not in start.entries and not is_within(p, start.left_out)}
    lost = set()
    for path, (*was, extent) in start.watched.items():
        if now[path] == tuple(was) or extent == REPOSITORY:
            continue
        if extent == WHOLE and stat.S_ISDIR(was[0]) and now[path][:1] == (was[0],):
            new.update(p for p, _ in some_of(store, path, 100_000)[0] if p not in start.watched)
        elif extent in (WHOLE, PARTLY):
            lost.add(path)
    away = sorted(p for p, was in start.watched.items() if now[p][2:3] != (was[2],))
    arrived = {*new, *start.changes_to(end), *end.watched}
    moves = recognise(store, start, away, arrived) if away else []
    sources, targets = {move[0] for move in moves}, {move[1] for move in moves}
    lost = {path for path in lost if not is_within(path, sources)}
    made = (path for path in new if not (is_rebuilt(path) or is_within(path, targets)))
    return sorted(p for p in lost if not is_within(p.rpartition("/")[0], lost)), sorted(made), moves


def recognise(store: Store, start: Snapshot, away: list[str], arrived: set[str]) -> list[Move]:
    """An inode is not enough, as the next new file gets that of a removed one."""
    found = {}
    for path in sorted(arrived):
        seen = identity(store, path)
        if seen and start.watched.get(path, ())[2:3] != (seen[2],):
            found[seen[2]] = path, seen
    moves: dict[str, Move] = {}
    for old in away:
        mode, size, inode, changed, extent = start.watched[old]
        new, seen = found.get(inode, ("", ()))
        is_witness = extent == REPOSITORY and old.rpartition("/")[2] != ".git"
        if not new or is_witness or is_within(old, moves):
            continue
        inside = (path for path in away if path.startswith(old + "/"))
        if seen == (mode, size, inode, changed) or (
            extent != REBUILT
            and any(identity(store, new + p[len(old) :]) == start.watched[p][:4] for p in inside)
        ):
            moves[old] = old, new, inode
    # What was moved into a moved directory must leave it before that goes back.
    return sorted(moves.values(), key=lambda move: move[1])
