"""When other sessions' turns ran during one's own. A store's lock puts all its saves in order."""

from __future__ import annotations

import marshal

from dsh_checkpoint_git._world.snapshot import Snapshot, exists, load
from dsh_checkpoint_git._world.store import Store, read

TYPE_CHECKING = False
if TYPE_CHECKING:
    # When it began and ended, and the paths that its file tools named.
    Turn = tuple[int, int | None, list[str]]


def turn_of(store: Store, name: str) -> Turn:
    turn: Turn = marshal.loads(read(f"{store.path}/turns/{name}"))
    return turn


def shared_spans(
    store: Store, start: str, end: str | None, live: list[str]
) -> list[tuple[Snapshot, Snapshot, set[str]]]:
    """The checkpoints around each overlap, and the paths that only this turn is known to edit."""
    names = store.names("turns")
    if not end or start not in names:
        return []
    began, ended, edited = turn_of(store, start)
    spans = []
    for name in set(names) - {start}:
        other_began, other_ended, other_edited = turn_of(store, name)
        # A turn that crashed has no end, and would otherwise overlap all that follow.
        is_over = other_ended < began if other_ended else other_began < began and name not in live
        if ended is None or other_began > ended or is_over:
            continue
        first = name if other_began > began and exists(store, name) else start
        last = f"{name}-end" if other_ended and other_ended < ended else end
        last = last if exists(store, last) else end
        spans.append((load(store, first), load(store, last), set(edited) - set(other_edited)))
    return spans
