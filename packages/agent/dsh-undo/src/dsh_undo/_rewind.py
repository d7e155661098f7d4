"""Work out what an undo or a redo would do, and then do it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from dsh_checkpoint import Change, Checkpoints, CheckpointSaved, Workspace
from dsh_kernel import DshError
from dsh_session import POSITION, HistoryRewound, Session
from dsh_undo._recorder import UndoStarted, new_name
from dsh_undo._timeline import TIMELINE

_MOST_ROWS = 200


@dataclass
class Files:
    """What becomes of the files. `now` and `target` name checkpoints."""

    now: str | None = None
    target: str | None = None
    changes: Mapping[str, Change] = field(default_factory=dict)
    edited: Collection[str] = ()
    """Those of the changes that would overwrite what may be the user's work."""
    remarks: list[str] = field(default_factory=list)


class Rewind:
    """One undo or redo: `prepare`, show it, then `perform`."""

    def __init__(
        self, checkpoints: Checkpoints, workspace: Workspace, session: Session, *, redo: bool
    ) -> None:
        self._checkpoints = checkpoints
        self._workspace = workspace
        self._session = session
        self._position = session.project(POSITION), session.project(TIMELINE).standing[-1:]
        timeline = session.project(TIMELINE)
        self._undone = None
        if redo:
            self._undone = timeline.unfinished or next(reversed(timeline.undone), None)
            if not self._undone:
                raise DshError("NOTHING_TO_REDO", "Nothing has been undone since the last turn.")
        elif not timeline.standing:
            raise DshError("NOTHING_TO_UNDO", "This session has no turn left to undo.")
        self._turn = self._undone.turn if self._undone else timeline.standing[-1]
        self.title = f"{'Redo' if redo else 'Undo'} turn {self._turn.number}"
        self.files = Files()

    async def prepare(self) -> None:
        if (saved := self._turn.saved) is None:
            self.files = Files(remarks=["The turn changed no files."])
            return
        try:
            self.files = await self._plan(saved)
        except DshError as error:
            if error.code != "CHECKPOINT_MISSING":
                raise
            self.files = Files(remarks=["The turn has no checkpoint, so files stay as they are."])

    @property
    def rows(self) -> list[tuple[str, str]]:
        """For people: what the user has edited comes first, and is never cut."""
        changes, edited = self.files.changes, self.files.edited
        rows = [(f"{changes[path]} (edited since)", _shown(path)) for path in sorted(edited)]
        rest = [(str(kind), _shown(path)) for path, kind in changes.items() if path not in edited]
        more = [("and", f"{len(rest) - _MOST_ROWS:,} more")] if rest[_MOST_ROWS:] else []
        return rows + rest[:_MOST_ROWS] + more

    async def perform(self, *, overwrite: bool) -> str:
        """Returns a sentence on the outcome."""
        files, session = self.files, self._session
        paths = {path for path in files.changes if overwrite or path not in files.edited}
        await self._require_unchanged(paths)
        if not self._undone:
            session.append(UndoStarted(checkpoint=files.now))
            await session.flush()
        kept = files.changes.keys() - paths
        if paths and files.target:
            try:
                kept.update(await self._checkpoints.restore(self._workspace, files.target, paths))
            except DshError as error:
                remedy = "Repeat it to finish" + ("." if self._undone else ", or redo to revert.")
                raise DshError(error.code, f"{error} {remedy}") from None
        session.append(HistoryRewound(to=(self._undone or self._turn).seq))
        await session.flush()
        outcome = f"Turn {self._turn.number} is {'back' if self._undone else 'undone'}."
        return f"{outcome} Left as it is: {_some(sorted(kept))}." if kept else outcome

    async def _plan(self, saved: CheckpointSaved) -> Files:
        start, end = saved.name, saved.name_at_end
        target = self._undone.checkpoint if self._undone else start
        if not (start and end and target):
            raise DshError("CHECKPOINT_MISSING", "The files were not recorded.")
        compare, workspace = self._checkpoints.compare, self._workspace
        await self._checkpoints.save(workspace, now := new_name())
        differing, left_out = await compare(workspace, now, target)
        remarks = []
        try:
            touched = (await compare(workspace, start, end)).changes
            edited = (await compare(workspace, start if self._undone else end, now)).changes
        except DshError as error:
            if error.code != "CHECKPOINT_MISSING":
                raise
            touched = differing
            edited = (await compare(workspace, start, now)).changes
            remarks.append("The turn's end was not recorded, so any change may be yours.")
        if left_out:
            remarks.append(f"Ignored, oversized or unreadable, so left out: {_some(left_out)}.")
        changes = {path: kind for path, kind in differing.items() if path in touched}
        return Files(now, target, changes, changes.keys() & edited.keys(), remarks)

    async def _require_unchanged(self, paths: set[str]) -> None:
        """The person may have taken a long time to answer."""
        session, moved = self._session, set[str]()
        if paths and self.files.now:
            await self._checkpoints.save(self._workspace, latest := new_name())
            since = await self._checkpoints.compare(self._workspace, self.files.now, latest)
            moved = paths.intersection([*since.changes, *since.left_out])
        position = session.project(POSITION), session.project(TIMELINE).standing[-1:]
        if moved or position != self._position:
            what = _some(sorted(moved)) or "The session"
            raise DshError("UNDO_STALE", f"{what} changed meanwhile. Nothing was done: try again.")


def _shown(path: str) -> str:
    return path if path.isprintable() else ascii(path)


def _some(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - 8:,} more" if paths[8:] else ""
    return ", ".join(map(_shown, paths[:8])) + more
