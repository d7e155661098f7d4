"""The checkpoint at a turn's end, and what the turn did."""

from __future__ import annotations

import marshal
import os
import time

from dsh_checkpoint_git._world.compare import compare
from dsh_checkpoint_git._world.gitplan import losses
from dsh_checkpoint_git._world.overlap import shared_spans, turn_of
from dsh_checkpoint_git._world.save import prune_if_due
from dsh_checkpoint_git._world.since import save_since
from dsh_checkpoint_git._world.snapshot import exists, load
from dsh_checkpoint_git._world.store import RefusalError, Store, explained, read


def end(
    store: Store, start: str, name: str, edited: list[str], live: list[str]
) -> tuple[list[str], list[str], list[str]]:
    """The history that was lost, the unrecorded paths that were, and notices."""
    save_since(store, name, [start])
    if start in store.names("turns"):
        paths = [os.path.relpath(os.path.join(store.root, path), store.root) for path in edited]
        turn = turn_of(store, start)[0], time.time_ns(), paths
        store.write(f"turns/{start}", marshal.dumps(turn, 2))
    history: list[str] = []
    lost: list[str] = []
    if exists(store, start) and read(f"{store.refs}/{start}") != read(f"{store.refs}/{name}"):
        _, lost, _, moves = (after := load(store, name)).aftermath
        history = losses(load(store, start), after, {move[0] for move in moves})
    if history:
        for each in (start, name):
            store.write(f"pins/{each}", b"")
    spared = [start, name, *live]
    if os.path.exists(store.path + "/journal"):
        plan = marshal.loads(read(store.path + "/journal"))
        spared += filter(None, (plan["now"], plan["target"], plan["git_target"]))
    try:
        notices = prune_if_due(store, spared)
    except (OSError, RefusalError) as error:  # The warnings matter more.
        why = explained(error) if isinstance(error, OSError) else error.args[1]
        notices = [f"Old checkpoints could not be pruned. {why}"]
    return history, lost, notices


def review(store: Store, start: str, name: str, live: list[str]) -> tuple[object, ...]:
    changes, _, gone = compare(store, start, name)
    since, lost, made, moves = load(store, name).aftermath
    if since != start:
        lost, made, moves = [], [], []
    shared = {
        path
        for first, last, ours in shared_spans(store, start, name, live)
        for path in first.changes_to(last)
        if path in changes and path not in ours
    }
    return changes, gone, lost, made, moves, sorted(shared), load(store, start).knows_git
