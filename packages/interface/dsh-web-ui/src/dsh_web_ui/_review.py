"""Changes by file. A page gets the list, and then the lines of what the person opens."""

import os
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal

from dsh_agent import Agent
from dsh_checkpoint import Checkpoints, CheckpointSaved, Workspace
from dsh_command import printable
from dsh_interactive import uncommitted
from dsh_kernel import DshError
from dsh_sandbox import SandboxPolicy
from dsh_transcript import TRANSCRIPT, Other, TurnStart
from dsh_web_ui._diffs import FileDiff, Line, coloured, files_of, lines_of
from dsh_web_ui._outbox import Update

Extent = Literal["turn", "uncommitted"]

_MOST_BYTES, _MOST_FILES, _MOST_COUNTED, _PAGE = 32 << 20, 3000, 300, 400
_COUNTS = re.compile(r"\+(\d+) -(\d+)(?:, )?")
_KINDS = {"create": "new", "delete": "deleted", "change": ""}


class Review:
    def __init__(
        self,
        extent: Extent,
        title: str,
        files: list[FileDiff],
        remarks: list[str],
        load: Callable[[str], Awaitable[str]] | None = None,
    ) -> None:
        """`load` gives the hunks of a file, if `files` lack them."""
        if more := len(files[_MOST_FILES:]):
            remarks = [*remarks, f"{more:,} more files are not listed."]
        self._about = {"extent": extent, "title": title, "remarks": remarks}
        self._files, self._load = files[:_MOST_FILES], load
        self._lines: dict[int, list[Line]] = {}

    def as_update(self) -> Update:
        files = [
            {
                "path": printable(e.path),
                "note": printable(e.note),
                "added": e.added,
                "removed": e.removed,
            }
            for e in self._files
        ]
        return {**self._about, "files": files}

    async def page(self, index: int, start: int) -> Update:
        if index >= len(self._files):
            raise DshError("NO_REVIEW", "The changes are out of date. Open them again.")
        file = self._files[index]
        if index not in self._lines:
            self._lines[index] = list(
                lines_of(await self._load(file.path) if self._load else file.hunks)
            )
        lines = self._lines[index]
        is_cut = sum(line.sign in "+-" for line in lines) < file.added + file.removed
        shown = coloured(lines[start : start + _PAGE], file.path)
        return {"lines": shown, "more": len(lines[start + _PAGE :]), "isCut": is_cut}


NO_REVIEW = Review("turn", "", [], [])


async def review_of(agent: Agent, extent: Extent | None) -> Review:
    """With no `extent`, the last turn that changed files, if there is one."""
    checkpoints, turn = agent.scope.find(Checkpoints), _last_change(agent)
    if extent != "uncommitted" and checkpoints and turn:
        review = await _of_the_turn(agent, checkpoints, *turn)
        if extent or review.as_update()["files"]:
            return review
    if extent == "turn":
        why = "No turn has changed a file." if checkpoints else "This profile keeps no checkpoints."
        return Review("turn", "", [], [why])
    try:
        diff, untracked, is_cut = await uncommitted(agent, with_new=True, most_bytes=_MOST_BYTES)
    except DshError as error:
        return Review("uncommitted", "", [], [str(error)])
    files = [*files_of(diff), *(FileDiff(path, "new, not read", 0, 0, "") for path in untracked)]
    cut = f"The diff is over {_MOST_BYTES >> 20} MB, so its middle is missing."
    return Review("uncommitted", "Since the last commit", files, [cut] * is_cut)


def _last_change(agent: Agent) -> tuple[int, CheckpointSaved] | None:
    transcript, saved = agent.session.project(TRANSCRIPT), None
    for entry in reversed(transcript.entries):
        match entry:
            case Other(record=CheckpointSaved(name=str()) as record):
                saved = None if transcript.is_undone(entry) else record
            case TurnStart(turn=number) if saved:
                return number, saved
    return None


async def _of_the_turn(
    agent: Agent, checkpoints: Checkpoints, number: int, saved: CheckpointSaved
) -> Review:
    policies, title = agent.scope.find(SandboxPolicy), f"Turn {number}"
    policy = await policies.resolve(agent.session) if policies else None
    workspace = Workspace.under(policy, agent.session.header.cwd or "")
    start, end = str(saved.name), str(saved.name_at_end)
    try:
        try:
            changes = (await checkpoints.compare(workspace, start, end)).changes
        except DshError:  # The turn is still running, or dsh was killed in it.
            await checkpoints.save_since(workspace, end := os.urandom(8).hex(), [start])
            changes = (await checkpoints.compare(workspace, start, end)).changes
            title += ", until now"
        preview = partial(checkpoints.preview, workspace, start, end)
        notes = (await preview(list(changes)[:_MOST_COUNTED])).notes if changes else {}
    except DshError as error:
        return Review("turn", title, [], [str(error)])

    async def load(path: str) -> str:
        return "".join(file.hunks for file in files_of("\n".join((await preview([path])).diffs)))

    files = [
        _file(path, _KINDS[kind], notes.get(path, "not counted"))
        for path, kind in changes.items()
        if notes.get(path) != "directory"
    ]
    return Review("turn", title, files, [], load)


def _file(path: str, kind: str, note: str) -> FileDiff:
    added, removed = map(int, found.groups() if (found := _COUNTS.search(note)) else (0, 0))
    return FileDiff(
        path, ", ".join(filter(None, [kind, _COUNTS.sub("", note)])), added, removed, ""
    )
