"""Commands that start, leave or shorten a session."""

import os
import time

from dsh_compaction import Compaction
from dsh_kernel import DshError
from dsh_launch import Launch
from dsh_llm import Message
from dsh_session import SessionPersistence, Sessions, StoredLog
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


async def fork(frontend: Frontend, task: str) -> None:
    original = frontend.agent
    await original.session.flush()
    copy = await original.scope.get(Sessions).fork(original.id)
    await frontend.switch(copy.id)
    frontend.agent.options = original.options  # A model chosen since launch outranks --model.
    frontend.show(f"This is a copy. /resume {original.id} goes back to the original.")
    _send(frontend, task)


async def start_anew(frontend: Frontend, task: str) -> None:
    await frontend.switch(None)
    _send(frontend, task)


def _send(frontend: Frontend, task: str) -> None:
    if task:
        frontend.agent.followup(Message.from_user(task))


async def rename(frontend: Frontend, title: str) -> None:
    if not title:
        raise DshError("INVALID_ARGS", "Write the title after /rename.")
    await frontend.agent.scope.get(SessionPersistence).rename(frontend.agent.id, title)
    frontend.show("The session is renamed.")


async def export(frontend: Frontend, name: str) -> None:
    from dsh_session_export import FORMATS, format_for, write_new

    session = frontend.agent.session
    name = os.path.expanduser(name.strip("'\"") or f"dsh-{session.id}.md")
    path, log = (
        frontend.agent.scope.get(Launch).cwd / name,
        StoredLog(session.header, session.events),
    )
    write_new(path, FORMATS[format_for(path) or "markdown"](log))
    frontend.show(f"The session is in {path}.")


async def compact(frontend: Frontend, instructions: str) -> None:
    agent = frontend.agent
    before, after = await agent.scope.get(Compaction).compact_now(agent, instructions)
    frontend.show(f"The history went from about {before:,} tokens to {after:,}.")


async def leave(frontend: Frontend, _: str) -> None:
    frontend.quit()


def _when(milliseconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(milliseconds / 1000))
