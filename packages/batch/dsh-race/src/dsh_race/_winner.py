"""An attempt's changes: shown, compared with the others', and laid over the user's files."""

import os
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import anyio

from dsh_agent import Agent
from dsh_checkpoint import (
    Checkpoints,
    Restoration,
    before_change,
    excerpt,
    shown,
    some,
    workspace_of,
)
from dsh_kernel import DshError, Scope
from dsh_race._records import AttemptEnded, Results
from dsh_session import Session

_MOST_DIFFS = 300


class Applied(NamedTuple):
    paths: Sequence[str]
    remarks: Sequence[str]
    is_whole: bool
    """Whether the copy holds nothing more that the user might want."""


async def diff_of(
    scope: Scope, session: Session, results: Results, number: int, *, whole: bool = False
) -> str:
    """A unified diff, of about 300 lines unless it is `whole`, and a line for each other change."""
    checkpoints, workspace = scope.get(Checkpoints), await workspace_of(scope, session)
    names = results.start.checkpoint, str(results.attempt(number).checkpoint)
    changes = (await checkpoints.compare(workspace, *names)).changes
    notes, diffs = await checkpoints.preview(workspace, *names, list(changes)[:_MOST_DIFFS])
    lines = [
        f"{changes[path]} {shown(path)}: {note or 'empty'}"
        for path, note in notes.items()
        if not note.startswith("+") or "," in note or note == "+0 -0"
    ]
    if more := len(changes) - len(notes):
        lines.append(f"... and {more:,} more paths")
    return "\n".join(filter(None, ["\n".join(diffs) if whole else excerpt(diffs), *lines]))


async def distinct(agent: Agent, attempts: Sequence[AttemptEnded]) -> list[AttemptEnded]:
    """Of those that left the same files, the first."""
    checkpoints = agent.scope.get(Checkpoints)
    workspace, kept = await workspace_of(agent.scope, agent.session), list[AttemptEnded]()
    for attempt in attempts:
        for other in (each for each in kept if each.changed == attempt.changed):
            names = str(other.checkpoint), str(attempt.checkpoint)
            if not (await checkpoints.compare(workspace, *names)).changes:
                break
        else:
            kept.append(attempt)
    return kept


async def apply(agent: Agent, results: Results, attempt: AttemptEnded) -> Applied:
    """All of its changes or, if the user has changed one of the same paths, none."""
    checkpoints = agent.scope.get(Checkpoints)
    workspace = await workspace_of(agent.scope, agent.session)
    base, theirs, now = results.start.checkpoint, str(attempt.checkpoint), os.urandom(8).hex()
    wanted = set((await checkpoints.compare(workspace, base, theirs)).changes)
    # Only now, so that undoing the turn leaves what the user edited during the race.
    await before_change(agent)
    await checkpoints.save_since(workspace, now, [base])
    meanwhile = await checkpoints.compare(workspace, base, now)
    differing = await checkpoints.compare(workspace, now, theirs)
    edited = meanwhile.changes.keys() & differing.changes.keys()
    wanted -= set(attempt.unrecorded)
    paths = wanted & differing.changes.keys()
    if clashes := _overlap(paths, edited) | _overlap(wanted, meanwhile.left_out, upwards=False):
        raise DshError(
            "RACE_CONFLICT",
            f"{attempt.name} was not applied, because you have changed the same paths since the "
            f"race began: {some(sorted(clashes))}. Its files are in {attempt.workspace}.",
        )
    with anyio.CancelScope(shield=True):
        left = (await checkpoints.carry_out(workspace, Restoration(now, theirs, paths))).left
    remarks = []
    if missing := [*attempt.unrecorded, *left]:
        why = "ignored, too large or blocked"
        remarks.append(f"Only in {attempt.workspace}, being {why}: {some(missing)}.")
    if edited and attempt.verdict == "passed":
        remarks.append(f"The check did not see your later changes: {some(sorted(edited))}.")
    return Applied(sorted(paths - set(left)), remarks, not missing)


def _overlap(paths: Collection[str], others: Collection[str], *, upwards: bool = True) -> set[str]:
    """Those of `paths` at or below one of `others`, and with `upwards` the reverse too."""
    places = set(others)
    below = {p for p in paths if not places.isdisjoint([p, *map(str, PurePosixPath(p).parents)])}
    return below | _overlap(others, paths, upwards=False) if upwards else below
