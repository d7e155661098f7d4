"""Which stored session a person means."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dsh_runtime import Harness


def expand_session_id(part: str, known: Sequence[str]) -> str | None:
    """An id's unique start or end is enough."""
    from dsh_kernel import DshError

    if part in known:
        return part
    found = [each for each in known if part and (each.startswith(part) or each.endswith(part))]
    if len(found) > 1:
        message = f'"{part}" fits {len(found)} sessions, such as {", ".join(found[:3])}.'
        raise DshError("INVALID_SESSION_ID", f"{message} Give more of the id.")
    return found[0] if found else None


async def chosen_session(harness: "Harness", part: str | None, *, latest: bool) -> str | None:
    """An id that fits nothing is passed on, as the store knows best what is wrong with it."""
    from dsh_session import SessionPersistence

    if latest:
        return await harness.latest_session()
    if part and (store := harness.scope.find(SessionPersistence)):
        return expand_session_id(part, [each.header.id for each in await store.list()]) or part
    return part
