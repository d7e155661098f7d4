"""Work out what an undo or a redo would do, and then do it."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from dsh_checkpoint import Change, Checkpoints, CheckpointSaved, Preview, Workspace
from dsh_command import one_line
from dsh_kernel import DshError
from dsh_session import POSITION, HistoryRewound, Session
from dsh_undo._recorder import UndoStarted, new_name
from dsh_undo._timeline import TIMELINE
from dsh_undo._wording import excerpt, shown, some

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
        if prompt := one_line(self._turn.prompt, 50):
            self.title += f' ("{prompt}")'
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
            if saved.name:
                self.files.remarks.append("It was pruned, or made under another profile.")

    async def preview(self) -> tuple[list[tuple[str, str, str]], str]:
        """A table and a diff. What the user has edited comes first, and has all its rows."""
        files = self.files
        rest = [path for path in files.changes if path not in files.edited]
        paths, details = sorted(files.edited) + rest[:_MOST_ROWS], Preview({}, [])
        if paths and files.now and files.target:
            try:
                details = await self._checkpoints.preview(
                    self._workspace, files.now, files.target, paths[:_MOST_ROWS]
                )
            except DshError as error:
                files.remarks.append(f"There is no diff. {error}")
        rows = [
            (
                files.changes[path] + (" (edited since)" if path in files.edited else ""),
                shown(path),
                details.notes.get(path, ""),
            )
            for path in paths
        ]
        if rest[_MOST_ROWS:]:
            rows.append(("and", f"{len(rest) - _MOST_ROWS:,} more", ""))
        return rows, excerpt(details.diffs)

    @property
    def summary(self) -> str:
        """One line, to stand beside the question."""
        kinds = Counter(self.files.changes.values())
        counts = ", ".join(f"{kind} {count:,}" for kind, count in sorted(kinds.items()))
        return f"Paths: {counts}" if counts else "No file changes"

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
        return f"{outcome} Left as it is: {some(sorted(kept))}." if kept else outcome

    async def _plan(self, saved: CheckpointSaved) -> Files:
        start, end = saved.name, saved.name_at_end
        target = self._undone.checkpoint if self._undone else start
        if not (start and end and target):
            raise DshError("CHECKPOINT_MISSING", "The files were not recorded.")
        compare, workspace = self._checkpoints.compare, self._workspace
        await self._checkpoints.save(workspace, now := new_name())
        differing, left_out, _ = await compare(workspace, now, target)
        remarks = []
        try:
            touched, _, gone = await compare(workspace, start, end)
            edited = (await compare(workspace, start if self._undone else end, now)).changes
        except DshError as error:
            if error.code != "CHECKPOINT_MISSING":
                raise
            touched = differing
            edited, _, gone = await compare(workspace, start, now)
            remarks.append("The turn's end was not recorded, so any change may be yours.")
        if left_out:
            remarks.append(f"Ignored, oversized or unreadable, so left out: {some(left_out)}.")
        if gone and not self._undone:
            remarks.append(
                f"Undo cannot bring back what the turn moved or removed of those: {some(gone)}. "
                "A moved one may be among the files that undo deletes; redo brings those back."
            )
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
            what = some(sorted(moved)) or "The session"
            raise DshError("UNDO_STALE", f"{what} changed meanwhile. Nothing was done: try again.")
