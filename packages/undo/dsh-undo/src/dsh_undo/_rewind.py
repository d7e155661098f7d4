"""One undo, redo or rewind: prepare it, show it, and then do it."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from dsh_checkpoint import (
    Checkpoints,
    GitChange,
    Preview,
    Restoration,
    Restored,
    Workspace,
    excerpt,
    shown,
    some,
)
from dsh_command import one_line
from dsh_kernel import DshError
from dsh_session import POSITION, HistoryRewound, Session
from dsh_undo._plan import Plan, Planner
from dsh_undo._recorder import new_name
from dsh_undo._records import UndoEnded, UndoStarted
from dsh_undo._timeline import TIMELINE, Timeline, Turn, Undone

Only = Literal["files", "conversation", "git"]

_MOST_ROWS = 200


class Rewind:
    """`turn` is the earliest to take back. `only="git"` completes an undo that left git alone."""

    def __init__(
        self,
        checkpoints: Checkpoints,
        workspace: Workspace,
        session: Session,
        *,
        redo: bool = False,
        turn: int | None = None,
        only: Only | None = None,
    ) -> None:
        self._checkpoints, self._workspace, self._session = checkpoints, workspace, session
        self._position, self._redo = self._where(), redo
        timeline = session.project(TIMELINE)
        self._undone = None
        if redo or only == "git":
            # With no journal, as in the first release, an interrupted undo is redone like any.
            self._undone = timeline.unfinished or next(reversed(timeline.undone), None)
            if not self._undone:
                raise DshError("NOTHING_TO_REDO", "Nothing has been undone since the last turn.")
        self._turns = self._undone.turns if self._undone else _from(timeline, turn)
        self._only = self._undone.record.only if self._undone and redo else only
        self.plan = Plan()

    @property
    def title(self) -> str:
        part = {"files": "the files of ", "conversation": "the conversation of ", "git": "git for "}
        what = part.get(self._only or "", "") + named(self._turns)
        prompt = one_line(self._turns[0].prompt, 50)
        return f"{'Redo' if self._redo else 'Undo'} {what}" + (f' ("{prompt}")' if prompt else "")

    @property
    def git(self) -> list[GitChange]:
        return [change for change in self.plan.git if not change.is_fixed]

    async def prepare(self) -> None:
        if self._only == "conversation":
            self.plan = Plan(remarks=["The files stay as they are."])
            return
        undone = self._undone
        before = (undone.record.checkpoint, undone.git_checkpoint) if undone else (None, None)
        planner = Planner(self._checkpoints, self._workspace, self._turns, is_redo=self._redo)
        self.plan = await planner.plan(files=self._only != "git", before=before)

    async def preview(self, *, git: bool) -> tuple[list[tuple[str, str, str]], str]:
        """A table and a diff. What the user has edited comes first, and has all its rows."""
        plan, changes = self.plan, self.plan.shown
        rest = [path for path in changes if path not in plan.doubts]
        paths, details = sorted(plan.doubts) + rest[:_MOST_ROWS], Preview({}, [])
        if paths and plan.now and plan.target:
            try:
                details = await self._checkpoints.preview(
                    self._workspace, plan.now, plan.target, paths[:_MOST_ROWS]
                )
            except DshError as error:
                plan.remarks.append(f"There is no diff. {error}")
        rows = [
            (_marked("git", each.doubt) if git else "leave", shown(each.label), shown(each.detail))
            for each in self.git[:_MOST_ROWS]
        ]
        rows += [("move", shown(move.old), f"to {shown(move.new)}") for move in plan.moves]
        rows += [
            (
                _marked(changes[path], plan.doubts.get(path)),
                shown(path),
                details.notes.get(path, ""),
            )
            for path in paths
        ]
        if more := len(rest[_MOST_ROWS:]) + len(self.git[_MOST_ROWS:]):
            rows.append(("and", f"{more:,} more", ""))
        return rows, excerpt(details.diffs)

    @property
    def summary(self) -> str:
        """One line, to stand beside the question."""
        kinds = Counter([*self.plan.shown.values(), *("move" for _ in self.plan.moves)])
        counts = ", ".join(f"{kind} {count:,}" for kind, count in sorted(kinds.items()))
        return f"Paths: {counts}" if counts else "No file changes"

    async def perform(self, *, overwrite: bool, git: bool) -> str:
        """Returns some sentences on the outcome."""
        plan, session = self.plan, self._session
        paths = {path for path in plan.changes if overwrite or path not in plan.doubts}
        chosen = [each for each in self.git if git and (overwrite or not each.doubt)]
        await self._require_unchanged(paths, chosen)
        record = UndoStarted(
            checkpoint=plan.now,
            to=None if self._undone else self._turns[0].seq,
            only=self._only,
            git="restored" if chosen else None if not self.git else "held" if git else "left",
            redo=self._redo or None,
        )
        unfinished = session.project(TIMELINE).unfinished
        if not (unfinished and self._redo):
            session.append(record)
            await session.flush()
        restored = Restored()
        if plan.now and (paths or plan.moves or chosen):
            work = Restoration(plan.now, plan.target, paths, plan.moves, plan.git_target, chosen)
            try:
                restored = await self._checkpoints.carry_out(self._workspace, work)
            except DshError as error:
                raise interrupted(error, redo=self._redo) from None
        if unfinished and self._redo:
            session.append(UndoEnded(reverted=True))
        else:
            close(session)
        await session.flush()
        shortfalls = await self._shortfalls(restored, git=git)
        return outcome(self._turns, self._only, shortfalls, restored, redo=self._redo)

    async def _shortfalls(self, restored: Restored, *, git: bool) -> list[str]:
        """From a fresh look at the workspace, and not from what was meant to happen."""
        plan, checkpoints, workspace = self.plan, self._checkpoints, self._workspace
        said, left, changes = [*plan.shortfalls, *restored.problems], set(restored.left), plan.git
        try:
            if plan.changes or plan.moves or (git and plan.git):
                await checkpoints.save_since(workspace, after := new_name(), plan.earlier)
                if plan.target:
                    differing = (await checkpoints.compare(workspace, after, plan.target)).changes
                    left |= plan.touched.intersection(differing)
                if plan.git and plan.git_target:
                    changes = await checkpoints.git_changes(
                        workspace, after, plan.git_target, plan.spans, redo=self._redo
                    )
        except DshError as error:
            said.append(f"The result could not be checked. {error}")
        if left:
            said.insert(0, f"Left as it is: {some(sorted(left))}.")
        return said + left_in_git(changes, redo=self._redo)

    async def _require_unchanged(self, paths: set[str], git: Sequence[GitChange]) -> None:
        """The person may have taken a long time to answer."""
        plan, checkpoints, workspace, moved = self.plan, self._checkpoints, self._workspace, set()
        if plan.now and (paths or git):
            await checkpoints.save_since(workspace, latest := new_name(), [*plan.earlier, plan.now])
            since = await checkpoints.compare(workspace, plan.now, latest)
            moved = paths.intersection([*since.changes, *since.left_out])
            if git and plan.git_target:
                fresh = await checkpoints.git_changes(
                    workspace, latest, plan.git_target, plan.spans, redo=self._redo
                )
                moved |= {each.label for each in git if each not in fresh}
        if moved or self._where() != self._position:
            what = some(sorted(moved)) or "The session"
            raise DshError("UNDO_STALE", f"{what} changed meanwhile. Nothing was done: try again.")

    def _where(self) -> object:
        timeline = self._session.project(TIMELINE)
        return self._session.project(POSITION), timeline.standing[-1:], timeline.undone[-1:]


async def rest_of_last_undo(
    checkpoints: Checkpoints, workspace: Workspace, session: Session, *, overwrite: bool
) -> Rewind | None:
    """What the last undo left in git, if that is what asking for git now would mean."""
    timeline = session.project(TIMELINE)
    if timeline.unfinished or not (timeline.undone and (was := timeline.undone[-1].record.git)):
        return None
    await (rest := Rewind(checkpoints, workspace, session, only="git")).prepare()
    is_meant = any(was == "left" or overwrite or not change.doubt for change in rest.git)
    return rest if is_meant else None


def _from(timeline: Timeline, number: int | None) -> tuple[Turn, ...]:
    if not timeline.standing:
        raise DshError("NOTHING_TO_UNDO", "This session has no turn left to undo.")
    numbers = [turn.number for turn in timeline.standing]
    if number is not None and number not in numbers:
        standing = some([str(each) for each in reversed(numbers)])
        message = f"Turn {number} is not among this session's turns. Name one of: {standing}."
        raise DshError("INVALID_USAGE", message)
    return tuple(timeline.standing[-1 if number is None else numbers.index(number) :])


def _marked(text: str, doubt: str | None) -> str:
    return f"{text} ({doubt})" if doubt else text


def named(turns: Sequence[Turn]) -> str:
    first, last = turns[0].number, turns[-1].number
    return f"turn {first}" if first == last else f"turns {first} to {last}"


def interrupted(error: DshError, *, redo: bool) -> DshError:
    remedy = f"Repeat it to finish, or {'undo' if redo else 'redo'} to revert."
    return DshError(error.code, f"{error} {remedy}")


def left_in_git(changes: Sequence[GitChange], *, redo: bool) -> list[str]:
    said = []
    if labels := [_marked(each.label, each.doubt) for each in changes if not each.is_fixed]:
        flags = "--git --overwrite" if any(each.doubt for each in changes) else "--git"
        how = "" if redo else f" `dsh undo {flags}` or /undo takes that back too."
        said.append(f"Left in git: {some(labels)}.{how}")
    if remotes := [each.label for each in changes if each.is_fixed]:
        said.append(f"Undo does not take back a push or a fetch: {some(remotes)}.")
    return said


def close(session: Session) -> None:
    """Log that the unfinished undo or redo is done."""
    timeline = session.project(TIMELINE)
    begun: Undone | None = timeline.unfinished
    if not begun or begun.record.only in ("files", "git"):
        session.append(UndoEnded())
    else:
        to = timeline.undone[-1].seq if begun.record.redo else begun.turns[0].seq
        session.append(HistoryRewound(to=to))


def outcome(
    turns: Sequence[Turn], only: Only | None, shortfalls: list[str], done: Restored, *, redo: bool
) -> str:
    subject, is_plural = named(turns).capitalize(), len(turns) > 1
    if only:
        part = {"files": "The files", "conversation": "The conversation", "git": "The work in git"}
        subject, is_plural = f"{part[only]} of {named(turns)}", only == "files"
    state = "back" if redo else "undone"
    if shortfalls:
        state = f"{'brought' if redo else 'taken'} back only in part"
    said = [f"{subject} {'are' if is_plural else 'is'} {state}.", *shortfalls]
    if done.kept_in:
        said.append(f"What was removed or replaced is kept in {shown(done.kept_in)}.")
    return " ".join(said)
