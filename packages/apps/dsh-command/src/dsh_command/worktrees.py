"""A session's worktree, from the command line to the question at the end.

This module is slower to import than the rest, so import it only where a worktree is used.
"""

import os
import shlex
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import anyio

from dsh_command._terminal import note, one_line
from dsh_kernel import DshError
from dsh_launch import NOTICE
from dsh_runtime import Harness
from dsh_session import LogSummary, SessionHeader, SessionPersistence, Sessions
from dsh_worktree import Work, Worktree, Worktrees

_MOST_SHOWN = 10
_LAST_LOOK_SECONDS = 5


@asynccontextmanager
async def in_worktree(
    harness: Harness, options: Namespace, name: str | None, resumed: SessionHeader | None
) -> AsyncIterator[Worktree]:
    """Close the session inside the block, so that nothing writes while its work is looked at."""
    workspace = await _origin_of(harness, options, resumed) if resumed else harness.cwd
    async with harness.worktrees() as worktrees, worktrees.open(workspace, name) as worktree:
        ending = Ending(harness, worktrees, worktree, options)
        try:
            if resumed and (resumed.cwd, resumed.worktree) != (worktree.path, worktree.origin):
                await harness.get(Sessions).move(resumed.id, worktree.path, worktree.origin)
            kind = "a new" if worktree.is_new else "the existing"
            where = f"Working in {kind} worktree {worktree.name}, on the branch {worktree.branch}."
            for notice in (where, *worktree.remarks):
                harness.scope.events.emit(NOTICE, notice)
            yield worktree
            await ending.settle(may_ask=has_terminal())
        except BaseException:
            with anyio.move_on_after(_LAST_LOOK_SECONDS, shield=True):
                await ending.settle(may_ask=False)
            raise
        finally:
            with anyio.CancelScope(shield=True):
                await ending.advise()


async def _origin_of(harness: Harness, options: Namespace, header: SessionHeader) -> str:
    assert header.worktree
    workspace = header.worktree.workspace
    if not await harness.has_moved(header.model_copy(update={"cwd": workspace})):
        return workspace
    if getattr(options, "cwd_is_named", False):
        return harness.cwd
    gone = f"This session's worktree was made from {workspace}, which is gone."
    raise DshError("WORKSPACE_GONE", f"{gone} If that has moved, pass --cwd NEW_FOLDER.")


async def sessions_in(harness: Harness, worktree: Worktree) -> list[LogSummary]:
    """Those that a person has spoken in, newest first."""
    store = harness.scope.find(SessionPersistence)
    return [
        log
        for log in (await store.list() if store else ())
        if log.header.cwd == worktree.path and log.title and not log.header.delegation_depth
    ]


async def merge_subject(harness: Harness, worktree: Worktree) -> str:
    """For the commit of what is uncommitted."""
    sessions = await sessions_in(harness, worktree)
    return one_line(sessions[0].title if sessions else f"Work of {worktree.branch}", 72)


class Ending:
    """What becomes of a worktree. Whatever goes wrong, it is kept."""

    def __init__(
        self, harness: Harness, worktrees: Worktrees, worktree: Worktree, options: Namespace
    ) -> None:
        self._harness, self._worktrees, self._worktree = harness, worktrees, worktree
        self._options = options
        self._is_gone = self._was_shown = False
        self._can_merge = True

    async def settle(self, *, may_ask: bool) -> None:
        try:
            if self._is_gone or (work := await self.look()).is_empty:
                await self.drop(None)
            elif may_ask:
                await self._offer(work)
            elif not self._was_shown:
                self.show(work)
        except DshError as error:
            note(str(error), "red")

    async def look(self) -> Work:
        work = await self._worktrees.work(self._worktree)
        self._can_merge = work.can_merge
        return work

    def show(self, work: Work) -> None:
        self._was_shown = True
        note(f"The worktree {self._worktree.name} holds work that {work.into} lacks.", "bold")
        _list("Commits", work.commits)
        _list("Changed by them", work.committed)
        _list("Not committed", work.uncommitted)
        _list("Ignored or nested, which no merge takes", work.unmergeable)

    async def merge(self, work: Work, *, may_ask: bool) -> None:
        subject = await merge_subject(self._harness, self._worktree)
        await self._worktrees.merge(self._worktree, subject)
        note(f"Merged into {work.into}.", "green")
        self._was_shown = False
        await self.settle(may_ask=may_ask)

    async def drop(self, discarding: Work | None) -> None:
        if not self._is_gone:
            await self._worktrees.drop(self._worktree, discarding=discarding)
            self._is_gone = True
            fate = "dropped" if discarding else "removed, as it holds nothing unmerged"
            note(f"The worktree {self._worktree.name} is {fate}.", "dim")

    async def advise(self) -> None:
        if self._is_gone:
            return
        name, flags = self._worktree.name, self._flags()
        note(f"The worktree {name} is kept, in {self._worktree.path}")
        with suppress(DshError):
            for log in (await sessions_in(self._harness, self._worktree))[:1]:
                note(f"  To go on:  dsh --resume {shlex.quote(log.header.id)}{flags}")
        if self._can_merge:
            note(f"  To merge:  dsh worktrees merge {name}{flags}")
        note(f"  To drop:   dsh worktrees drop {name}{flags}")

    async def _offer(self, work: Work) -> None:
        self.show(work)
        merging = f"[m] merge into {work.into}, " if work.can_merge else ""
        while True:
            answer = await ask(f"{merging}[k] keep, or [d] drop it for good? Enter keeps it:")
            if answer in ("m", "merge") and work.can_merge:
                return await self.merge(work, may_ask=True)
            if answer in ("d", "drop"):
                return await self.drop(work)
            if answer in ("", "k", "keep"):
                return None

    def _flags(self) -> str:
        """Those that lead another command to the same world. A setting may hold a secret."""
        options, launch = self._options, self._harness.blueprint.launch
        words = [] if options.profile == "default" else ["--profile", options.profile]
        if self._harness.cwd != self._worktree.origin.workspace:
            words += ["--cwd", self._worktree.origin.workspace]
        elif options.cwd != ".":
            words += ["--cwd", str(launch.cwd)]
        same = "   (with the same --set)" if options.set else ""
        return "".join(f" {shlex.quote(word)}" for word in words) + same


def _list(heading: str, names: Sequence[str]) -> None:
    if names:
        note(f"  {heading}:")
        for name in names[:_MOST_SHOWN]:
            note(f"    {one_line(name, 200)}")
        if more := len(names[_MOST_SHOWN:]):
            note(f"    and {more:,} more")


def has_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


async def ask(question: str) -> str:
    """A terminal that is gone gives no answer."""
    import termios

    with suppress(OSError, termios.error):
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # Earlier keys are not an answer.
        note(question, "bold")
        await anyio.wait_readable(sys.stdin)
        return os.read(sys.stdin.fileno(), 4096).decode(errors="replace").strip().lower()
    return ""
