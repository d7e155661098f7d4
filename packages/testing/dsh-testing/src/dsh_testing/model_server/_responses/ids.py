"""An item's id says how it was issued, so that a session can resume on another server."""

import re
from typing import NamedTuple

from dsh_testing.model_server._seen import Json, digest

_PHASES = (None, "commentary", "final_answer")
_ID = re.compile(r"[a-z]+_([0-9a-f]{24})([01])([012])[0-9a-f]{4}")


class Origin(NamedTuple):
    """What the items of one reply share."""

    reply: str
    has_reasoning: bool
    phase: str | None

    def item_id(self, kind: str, index: int = 0) -> str:
        return f"{kind}_{self.reply}{self.has_reasoning:d}{_PHASES.index(self.phase)}{index:04x}"


def origin_of(item: Json) -> Origin | None:
    """`None` if the item has no id, or one from elsewhere."""
    found = _ID.fullmatch(item.get("id") or "")
    return Origin(found[1], found[2] == "1", _PHASES[int(found[3])]) if found else None


def encrypted(model: str, item_id: str, summary: list[Json]) -> str:
    return "gAAAAA" + digest(model, item_id, [part["text"] for part in summary])
