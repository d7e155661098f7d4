"""The checkpoint before a turn's first change."""

from __future__ import annotations

import marshal
import os
import time

from dsh_checkpoint_git._world.save import Taking, give_name
from dsh_checkpoint_git._world.store import RefusalError, Store


def begin(store: Store, name: str, minds_journal: bool) -> list[str] | None:
    """Returns notices."""
    if minds_journal and os.path.exists(store.path + "/journal"):
        raise RefusalError("UNDO_PENDING", "An undo was interrupted.")
    notices = []
    taking = Taking(store)
    known = {place: memory[3] for place, memory in taking.repositories.items()}
    give_name(store, name, taking.take()[0])
    store.write(f"turns/{name}", marshal.dumps((time.time_ns(), None, []), 2))
    for place, (_, _, _, unheld) in taking.repositories.items():
        if unheld > known.get(place, 0):
            notices.append(
                f"Undo cannot bring back all of the history in {place}: {unheld:,} bytes could be "
                f"neither linked into {store.path} nor copied. Keep both on one file system, or "
                "raise checkpoint.max_bytes."
            )
    return notices or None
