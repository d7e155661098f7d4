"""Commands that stand for a task."""

from dsh_llm import Message
from dsh_slash import Frontend

_INIT = """\
Study this project, and write AGENTS.md at its root for agents who will work here. If it or \
CLAUDE.md exists, improve that file instead, and keep what still holds. Give the commands to \
build, test and lint, checked by running them where that is cheap, the layout, and the conventions \
that a newcomer would get wrong. Leave out what is plain from the files. Keep it under 60 lines."""

_REVIEW = """\
Review {}. Read the code around each change. Report only what the author would want to fix: bugs, \
security problems, lost data and missing tests. Give the worst first, each with its file, its line \
and an input that shows it. If you find nothing, say so. Change no files."""
_USUAL = "the uncommitted changes, or if there are none, this branch against the one it came from"


async def write_instructions(frontend: Frontend, notes: str) -> None:
    frontend.agent.steer(Message.from_user(f"{_INIT}\n\n{notes}".strip()))


async def review(frontend: Frontend, what: str) -> None:
    subject = f"the changes, as follows: {what.rstrip('.')}" if what else _USUAL
    frontend.agent.steer(Message.from_user(_REVIEW.format(subject)))
