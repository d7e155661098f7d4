"""An undo is written down before it begins, so that it can be finished or reverted."""

from __future__ import annotations

import marshal
import os
import stat

from dsh_checkpoint_git._world.gitrestore import Rewinding
from dsh_checkpoint_git._world.keep import Keeper
from dsh_checkpoint_git._world.repository import Repository
from dsh_checkpoint_git._world.restore import Restoring, require_plain
from dsh_checkpoint_git._world.since import unread
from dsh_checkpoint_git._world.snapshot import Snapshot, exists, load
from dsh_checkpoint_git._world.store import (
    UNREAD,
    RefusalError,
    Store,
    content,
    explained,
    is_within,
    read,
    status,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # `now`, `target` and `git_target` name checkpoints. `git` has the keys for each repository.
    Plan = dict[str, Any]
    # The paths that were left, what else went wrong, and where the removed files are.
    Outcome = tuple[list[str], list[str], str | None]


def carry_out(store: Store, plan: Plan) -> Outcome:
    require_plain(plan["paths"])
    require_plain([path for move in plan["moves"] for path in move[:2]], ())
    if os.path.exists(store.path + "/journal"):  # From an undo that another machine started.
        raise RefusalError("UNDO_STALE", " ".join(revert_pending(store)))
    for name in filter(None, (plan["now"], plan["target"], plan["git_target"])):
        load(store, name)
    if plan["git"]:  # It may hold the only copy of the commits that are about to be dropped.
        store.write(f"pins/{plan['now']}", b"")
    return run(store, plan, is_resumed=False, forward=True)


def resume(store: Store, name: str | None, forward: bool) -> Outcome | None:
    """With no name, whichever was interrupted. `None` if there is no such plan."""
    plans = [f"plans/{name}"] if name in store.names("plans") else []
    for path in (f"{store.path}/{each}" for each in ("journal", *plans)):
        if os.path.exists(path) and name in (None, (plan := marshal.loads(read(path)))["now"]):
            names = filter(None, (plan["now"], plan["target"], plan["git_target"]))
            if all(exists(store, each) for each in names):
                return run(store, plan, is_resumed=True, forward=forward)
            os.unlink(path)
    return None


def revert_pending(store: Store) -> list[str]:
    """Returns notices."""
    try:
        outcome = resume(store, None, forward=False)
    except (OSError, RefusalError) as error:
        why = explained(error) if isinstance(error, OSError) else error.args[1]
        return [f"An interrupted undo has left the files half restored. {why}"]
    left = (
        f" {len(outcome[0]):,} paths that changed since were left."
        if outcome and outcome[0]
        else ""
    )
    return [" ".join([f"An interrupted undo was reverted.{left}", *outcome[1]])] if outcome else []


def run(store: Store, plan: Plan, *, is_resumed: bool, forward: bool) -> Outcome:
    store.write("journal", marshal.dumps(plan, 2))
    with open(store.path + "/journal", "rb") as file:
        os.fsync(file.fileno())
    keeper, now = Keeper(store), load(store, plan["now"])
    left, problems = [], []
    if plan["target"]:
        sides, moves = [now, load(store, plan["target"])], plan["moves"]
        if not forward:
            sides, moves = sides[::-1], [(new, old, inode) for old, new, inode in moves[::-1]]
        left = restore_files(keeper, sides, set(plan["paths"]), moves, is_resumed=is_resumed)
    for place, keys in sorted(plan["git"].items(), reverse=True):
        states = [
            Repository.recorded(each, place) for each in (now, load(store, plan["git_target"]))
        ]
        if place in now.places or place in load(store, plan["git_target"]).places:
            problems += Rewinding(keeper, place, *states[:: 1 if forward else -1]).apply(keys)
    if plan["git"] and plan["target"] and left:  # A directory may have held only a `.git`.
        emptied = [path for path in left if path in plan["paths"] and path not in sides[1].entries]
        emptied = [p for p in emptied if (s := status(store.root, p)) and stat.S_ISDIR(s.st_mode)]
        left = [*set(left) - set(emptied), *Restoring(keeper, store.root).apply({}, emptied)]
    # The session's log may not yet say that it is done, so the plan stays to be had.
    os.makedirs(store.path + "/plans", exist_ok=True)
    os.replace(store.path + "/journal", f"{store.path}/plans/{plan['now']}")
    if not forward:
        os.unlink(f"{store.path}/plans/{plan['now']}")
    return sorted(left), problems, keeper.directory


def restore_files(
    keeper: Keeper,
    sides: list[Snapshot],
    paths: set[str],
    moves: list[tuple[str, str, int]],
    *,
    is_resumed: bool,
) -> list[str]:
    store, (now, target), left = keeper.store, sides, set()
    mover = Restoring(keeper, store.root)
    for old, new, inode in moves:
        if mover.move(old, new, inode, replaces=new in paths):
            paths -= {path for path in paths if is_within(path, {new})}
            # It had taken the place of these.
            paths |= {p for p in target.entries.keys() - target.left_out if is_within(p, {old})}
        elif status(store.root, old) and old not in target.entries:
            paths -= {path for path in paths if is_within(path, {old})}
            left.add(old)
    if is_resumed:
        for path in {path.rpartition("/")[0]: path for path in paths}.values():
            mover.attempt(path, lambda *_: None)  # Which clears a half-written file away.
        states = states_of(store, sides, paths)
        left |= {path for path in paths if states[path] == "other"}
        paths = {path for path in paths if states[path] == "due"}
    is_file = {p for p in paths if p in target.entries and not stat.S_ISDIR(target.entries[p][0])}
    # What was recorded there and is not to go, or is hidden, keeps its directory in place.
    staying = [*(now.entries.keys() - now.left_out - paths - is_file), *store.hidden]
    in_use = {path[:end] for path in staying for end, char in enumerate(path) if char == "/"}
    blocked = Restoring(keeper, store.root, is_file - in_use).apply(target.entries, paths)
    return [*left, *blocked]


def states_of(store: Store, sides: list[Snapshot], paths: set[str]) -> dict[str, str]:
    """Whether each is `done`, still `due`, or `other`: changed by someone since."""
    entries = {path: [side.entries.get(path, (0, "")) for side in sides] for path in paths}
    blobs = store.blobs({blob for pair in entries.values() for _, blob in pair if blob})
    states = {}
    for path, pair in entries.items():
        seen = status(store.root, path)
        if not seen or stat.S_ISDIR(seen.st_mode):
            states[path] = "due"
            continue
        data = content(store.root, path, store.settings["max_file_bytes"])
        found = [(seen.st_mode, data), (UNREAD, unread(seen))]
        was, wanted = ((mode, blobs.get(blob)) in found for mode, blob in pair)
        states[path] = "done" if wanted else "due" if was else "other"
    return states
