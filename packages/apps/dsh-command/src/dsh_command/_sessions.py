"""Which stored session a person means."""

from argparse import Namespace
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dsh_runtime import Harness
    from dsh_session import SessionHeader
    from dsh_worktree import Worktree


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
    if latest:
        return await harness.latest_session()
    return (await _chosen(harness, part, latest=False))[0]


async def _chosen(
    harness: "Harness", part: str | None, *, latest: bool
) -> "tuple[str | None, SessionHeader | None]":
    """With its header from the listing, since a long log is slow to read twice."""
    from dsh_session import SessionPersistence

    part = await harness.latest_session() if latest else part
    if not (part and (store := harness.scope.find(SessionPersistence))):
        return part, None
    headers = {each.header.id: each.header for each in await store.list()}
    session_id = expand_session_id(part, [*headers]) or part
    return session_id, headers.get(session_id)


async def session_to_resume(harness: "Harness", options: Namespace) -> str | None:
    """What `--resume` or `--continue` names. If its workspace has moved, `--cwd` says where to."""
    session_id, header = await _chosen(harness, options.resume, latest=options.latest)
    if header:
        await _move_if_told(harness, options, header)
    return session_id


@asynccontextmanager
async def place_from(
    harness: "Harness", options: Namespace
) -> AsyncIterator[tuple[str | None, "Worktree | None"]]:
    """The session to resume and the worktree to work in, if any. It ends by settling the latter."""
    from dsh_kernel import DshError

    wanted: str | bool | None = getattr(options, "worktree", None)
    name = wanted if isinstance(wanted, str) else None
    if wanted is not None and options.latest:
        latest = await _latest_in_a_worktree(harness, name)
        session_id, header = await _chosen(harness, latest, latest=False)
    else:
        session_id, header = await _chosen(harness, options.resume, latest=options.latest)
    origin = header.worktree if header else None
    if header and wanted is not None and not (origin and name in (None, origin.name)):
        theirs = f"That session works in {header.cwd}, and stays there."
        raise DshError("INVALID_USAGE", f"{theirs} Leave out --worktree, or start a new session.")
    if header and wanted is None and await _move_if_told(harness, options, header):
        origin = None
    if origin or (wanted is not None and session_id is None):
        from dsh_command.worktrees import in_worktree

        async with in_worktree(harness, options, origin.name if origin else name, header) as place:
            yield session_id, place
    else:
        yield session_id, None


async def _move_if_told(harness: "Harness", options: Namespace, header: "SessionHeader") -> bool:
    from dsh_launch import NOTICE

    if not getattr(options, "cwd_is_named", False) or header.cwd in (None, harness.cwd):
        return False
    if has_moved := await harness.has_moved(header):
        await harness.adopt(header.id)
        moves = f"This session moves from {header.cwd} to {harness.cwd}."
        harness.scope.events.emit(NOTICE, f"{moves} Its earlier checkpoints do not move with it.")
    elif not header.worktree:
        stays = f"This session stays in {header.cwd}: --cwd moves only one whose folder is gone."
        harness.scope.events.emit(NOTICE, stays)
    return has_moved


async def _latest_in_a_worktree(harness: "Harness", name: str | None) -> str:
    from dsh_kernel import DshError
    from dsh_session import SessionPersistence

    for log in await harness.get(SessionPersistence).list():
        origin, is_own = log.header.worktree, log.title and not log.header.delegation_depth
        if is_own and origin and origin.workspace == harness.cwd and name in (None, origin.name):
            return log.header.id
    where = f"the worktree {name}" if name else "a worktree"
    message = f"No session has run in {where} of {harness.cwd}. Leave out --continue."
    raise DshError("SESSION_NOT_FOUND", message)
