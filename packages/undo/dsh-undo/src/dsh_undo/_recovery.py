"""An undo or a redo that was interrupted is finished or reverted before any other begins."""

from dsh_checkpoint import Checkpoints, Restored, Workspace, some
from dsh_kernel import DshError
from dsh_session import Session
from dsh_undo._plan import Planner
from dsh_undo._recorder import revert
from dsh_undo._records import UndoEnded
from dsh_undo._rewind import close, interrupted, left_in_git, named, outcome
from dsh_undo._timeline import TIMELINE, Undone


class Recovery:
    """Asking for the same again finishes it, and asking for the opposite reverts it."""

    def __init__(
        self, checkpoints: Checkpoints, workspace: Workspace, session: Session, *, redo: bool
    ) -> None:
        self._checkpoints, self._workspace, self._session = checkpoints, workspace, session
        self._redo = redo
        self._begun = begun = session.project(TIMELINE).unfinished
        # The first release kept no journal. What it began is planned afresh.
        if begun and not (begun.record.to is not None or begun.record.only or begun.record.redo):
            self._begun = None
        self._forward = bool(begun and bool(begun.record.redo) == redo)

    @property
    def title(self) -> str:
        """Empty if this session has nothing to recover."""
        if not (begun := self._begun):
            return ""
        what = f"{'redo' if begun.record.redo else 'undo'} of {named(begun.turns)}"
        return f"{'Finish' if self._forward else 'Revert'} the interrupted {what}"

    async def perform(self) -> tuple[list[str], bool]:
        """What to say, and whether that was all that the person asked for."""
        checkpoints, workspace, session = self._checkpoints, self._workspace, self._session
        begun, done = self._begun, None
        if begun and (name := begun.record.checkpoint):
            try:
                done = await checkpoints.resume(workspace, name, forward=self._forward)
            except DshError as error:
                raise interrupted(error, redo=self._redo) from None
        if begun and done and self._forward:
            return [await self._finish(begun, done)], True
        said = []
        if await checkpoints.may_be_half_restored(workspace.root) or (begun and not done):
            said = await revert(checkpoints, workspace, None)
        # A provider with no journal needs a redo to revert.
        if not begun or (self._redo and not (done or self._forward)):
            return said, False
        session.append(UndoEnded(reverted=True))
        await session.flush()
        if self._forward:
            return said, False
        left = [f"Changed since, and left: {some(done.left)}."] if done and done.left else []
        what = f"The interrupted {'redo' if begun.record.redo else 'undo'} was reverted."
        return [*said, " ".join([what, *left, *(done.problems if done else ())])], True

    async def _finish(self, begun: Undone, done: Restored) -> str:
        undone = self._session.project(TIMELINE).undone[-1] if self._redo else begun
        close(self._session)
        await self._session.flush()
        # What would still be done is what it has left.
        planner = Planner(self._checkpoints, self._workspace, begun.turns, is_redo=self._redo)
        before = undone.record.checkpoint, undone.git_checkpoint
        plan = await planner.plan(files=begun.record.only != "git", before=before)
        left = sorted({*done.left, *plan.changes})
        shortfalls = [f"Left as it is: {some(left)}."] if left else []
        shortfalls += [*plan.shortfalls, *done.problems, *left_in_git(plan.git, redo=self._redo)]
        return outcome(begun.turns, begun.record.only, shortfalls, done, redo=self._redo)
