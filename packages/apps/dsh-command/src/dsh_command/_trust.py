"""Asking the person at the terminal whether a workspace's own set-up may load."""

import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from dsh_command._options import blueprint_from
from dsh_command._services import mounts_providing
from dsh_command._sessions import expand_session_id
from dsh_command._terminal import note

if TYPE_CHECKING:
    from dsh_project.trust import ProjectSetup
    from dsh_runtime import Blueprint

_QUESTION = "Trust these files? [y] yes, [n] no, and do not ask again until they change:"


def offer_trust(options: Namespace) -> "Blueprint":
    """`blueprint_from`, after asking about a set-up that is new, if there is a terminal.

    A stored session gets the set-up of its own workspace, to which `options.cwd` is then changed.
    """
    blueprint = blueprint_from(options)
    if getattr(options, "resume", None):
        import anyio

        if workspace := anyio.run(_workspace_to_start_in, blueprint, options.resume):
            options.cwd = workspace
            blueprint = blueprint_from(options)
    setup, is_watched = blueprint.project, sys.stdin.isatty() and sys.stderr.isatty()
    if setup is None or not (is_watched and setup.is_undecided):
        return blueprint
    ask_for_trust(setup)
    return blueprint_from(options)


async def _workspace_to_start_in(blueprint: "Blueprint", session: str) -> str | None:
    from dsh_kernel import open_scope
    from dsh_runtime import is_local
    from dsh_session import SessionPersistence

    plan = blueprint.mounts()
    if not is_local(plan):
        return None
    async with open_scope(*mounts_providing([SessionPersistence], plan)) as scope:
        store = scope.find(SessionPersistence)
        headers = {log.header.id: log.header for log in await store.list()} if store else {}
    header = headers.get(expand_session_id(session, [*headers]) or "")
    elsewhere = blueprint.other_project(header) if header else None
    return str(elsewhere) if elsewhere else None


def ask_for_trust(setup: "ProjectSetup", *, assume_yes: bool = False) -> bool | None:
    """Show the set-up, ask, and record the answer. `None` means that there was none."""
    again = "has changed since you last decided" if setup.has_changed else "has a set-up of its own"
    note(f"{setup.workspace} {again}.", "yellow")
    for line in setup.description():
        note(f"  {line}")
    answer = True if assume_yes else _ask()
    if answer is not None:
        setup.decide(trusted=answer)
    return answer


def _ask() -> bool | None:
    if sys.platform != "win32" and sys.stdin.isatty():
        import termios

        # Keys pressed before the question was shown are not an answer to it.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    while True:
        note(_QUESTION, "bold")
        if not (line := sys.stdin.readline()):
            return None
        if (word := line.strip().lower()) in ("y", "yes", "n", "no"):
            return word.startswith("y")
