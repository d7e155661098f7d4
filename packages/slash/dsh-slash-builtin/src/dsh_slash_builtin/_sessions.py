"""Commands that start, leave or shorten a session."""

import time

from dsh_compaction import Compaction
from dsh_session import SessionPersistence, Sessions
from dsh_slash import Choice, Frontend

_MOST_OFFERED = 200


async def resume(frontend: Frontend, session_id: str) -> None:
    agent = frontend.agent
    if session_id:
        if session_id != agent.id:
            await frontend.switch(session_id)
        return
    choices = [
        Choice(log.header.id, log.title, _when(log.updated_at))
        for log in await agent.scope.get(SessionPersistence).list()
        if log.title
        and log.header.id != agent.id
        and log.header.cwd == agent.session.header.cwd
        and not log.header.delegation_depth
    ]
    if not choices:
        frontend.show("No other session has run in this workspace.")
    elif chosen := await frontend.pick("Resume a session", choices[:_MOST_OFFERED]):
        await frontend.switch(chosen)


async def fork(frontend: Frontend, _: str) -> None:
    original = frontend.agent
    await original.session.flush()
    copy = await original.scope.get(Sessions).fork(original.id)
    await frontend.switch(copy.id)
    frontend.agent.options = original.options  # A model chosen since launch outranks --model.
    frontend.show(f"This is a copy. /resume {original.id} goes back to the original.")


async def start_anew(frontend: Frontend, _: str) -> None:
    await frontend.switch(None)


async def compact(frontend: Frontend, instructions: str) -> None:
    agent = frontend.agent
    before, after = await agent.scope.get(Compaction).compact_now(agent, instructions)
    frontend.show(f"The history went from about {before:,} tokens to {after:,}.")


async def leave(frontend: Frontend, _: str) -> None:
    frontend.quit()


def _when(milliseconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(milliseconds / 1000))
