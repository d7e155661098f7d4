"""Work out what taking some turns back, or bringing them back, would do to files and to git."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from dsh_checkpoint import Change, Checkpoints, GitChange, Move, Review, Span, Workspace, some
from dsh_kernel import DshError
from dsh_undo._recorder import new_name
from dsh_undo._timeline import Turn

EDITED, SHARED = "edited since", "another session"


@dataclass
class Plan:
    """`now` and the targets name checkpoints."""

    now: str | None = None
    target: str | None = None
    git_target: str | None = None
    spans: Sequence[Span] = ()
    touched: set[str] = field(default_factory=set)
    changes: dict[str, Change] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    """Why each of some changes may overwrite someone else's work."""
    moves: list[Move] = field(default_factory=list)
    git: Sequence[GitChange] = ()
    remarks: list[str] = field(default_factory=list)
    shortfalls: list[str] = field(default_factory=list)
    """A sentence on each thing that cannot go back, whatever the person chooses."""

    @property
    def earlier(self) -> list[str]:
        """The checkpoints that a new one must cover. A turn with no end is reviewed against it."""
        last = self.spans[-1]
        names = last.start, self.target, self.git_target, self.spans[0].start, last.end
        return list(dict.fromkeys(filter(None, names)))

    @property
    def shown(self) -> dict[str, Change]:
        """The changes that a move does not see to."""
        moved = {path for move in self.moves for path in (move.old, move.new)}
        return {p: kind for p, kind in self.changes.items() if not is_within(p, moved)}


def is_within(path: str, places: Collection[str]) -> bool:
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)


class Planner:
    def __init__(
        self,
        checkpoints: Checkpoints,
        workspace: Workspace,
        turns: Iterable[Turn],
        *,
        is_redo: bool,
    ) -> None:
        self._checkpoints, self._workspace, self._is_redo = checkpoints, workspace, is_redo
        self._turns = [turn for turn in turns if turn.saved]
        self._plan = Plan()

    async def plan(self, *, files: bool, before: tuple[str | None, str | None]) -> Plan:
        """For a redo, `before` has the checkpoints of the files and of git before their undo."""
        plan = self._plan
        if not self._turns:
            return Plan(remarks=["The turn changed no files."])
        saved = [(turn, turn.saved) for turn in self._turns if turn.saved]
        plan.spans = [Span(each.name, each.name_at_end) for _, each in saved if each.name]
        try:
            if not plan.spans or (self._is_redo and files and not before[0]):
                raise DshError("CHECKPOINT_MISSING", "The files were not recorded.")
            plan.target, plan.git_target = before if self._is_redo else [plan.spans[0].start] * 2
            plan.target = plan.target if files else None
            await self._checkpoints.save_since(self._workspace, now := new_name(), plan.earlier)
            plan.now = now
            reviews = await self._reviews(plan.target if self._is_redo and plan.target else now)
            if plan.target:
                await self._files(now, plan.target, reviews)
            if plan.git_target:
                plan.git = await self._checkpoints.git_changes(
                    self._workspace, now, plan.git_target, plan.spans, redo=self._is_redo
                )
        except DshError as error:
            if error.code != "CHECKPOINT_MISSING":
                raise
            why = " It was pruned, or made under another profile." if plan.spans else ""
            if why and self._turns[0].precedes_move:
                why = " It was made before the workspace moved, and belongs to the old path."
            return Plan(shortfalls=[f"The turn has no checkpoint, so files stay as they are.{why}"])
        if numbers := [str(turn.number) for turn, each in saved if not each.name]:
            plan.shortfalls.append(f"These turns' files were not recorded: {some(numbers)}.")
        if not all(review.covers_git for review in reviews):
            plan.remarks.append("Git was not recorded for this turn, and stays as it is.")
        return plan

    async def _reviews(self, present: str) -> list[Review]:
        plan, review, workspace = self._plan, self._checkpoints.review, self._workspace
        try:
            return [await review(workspace, start, str(end)) for start, end in plan.spans]
        except DshError as error:
            if error.code != "CHECKPOINT_MISSING":
                raise
        plan.spans = spans = await self._surviving(plan.spans)
        plan.remarks.append("A turn's end was not recorded, so any change may be yours.")
        later = [*(span.start for span in spans[1:]), present]
        pairs = zip(spans, later, strict=True)
        return [
            await review(workspace, start, end or following) for (start, end), following in pairs
        ]

    async def _surviving(self, spans: Sequence[Span]) -> list[Span]:
        """Turns that were pruned become one with no end, from the last checkpoint before them."""

        async def exists(name: str) -> bool:
            try:
                await self._checkpoints.compare(self._workspace, name, name)
            except DshError as error:
                if error.code != "CHECKPOINT_MISSING" or name == spans[0].start:
                    raise
                return False
            return True

        found: list[Span] = []
        for start, end in spans:
            if await exists(start):
                found.append(Span(start, end if end and await exists(end) else None))
            elif last := found[-1].end:
                found.append(Span(last, None))
        return found

    async def _files(self, now: str, target: str, reviews: list[Review]) -> None:
        plan = self._plan
        differing, left_out, _ = await self._checkpoints.compare(self._workspace, now, target)
        plan.touched = {path for review in reviews for path in review.changes}
        plan.changes = {path: kind for path, kind in differing.items() if path in plan.touched}
        doubts = await self._doubts(now, reviews)
        moves = [move for review in reviews for move in review.moved]
        back = [Move(new, old, identity) for old, new, identity in reversed(moves)]
        plan.moves = moves if self._is_redo else back
        plan.doubts = {path: doubts[path] for path in plan.shown if path in doubts}
        if left_out:
            plan.remarks.append(f"Ignored, oversized or unreadable, so left out: {some(left_out)}.")
        if not self._is_redo:
            plan.shortfalls += _beyond_undo(reviews, {move.old for move in moves})

    async def _doubts(self, now: str, reviews: list[Review]) -> dict[str, str]:
        async def changed(old: str, new: str) -> Collection[str]:
            return (await self._checkpoints.compare(self._workspace, old, new)).changes

        spans, doubts = self._plan.spans, dict[str, str]()
        if self._is_redo:
            return dict.fromkeys(await changed(spans[0].start, now), EDITED)
        later = [*(span.start for span in spans[1:]), now]
        for (_, end), review, following in zip(spans, reviews, later, strict=True):
            doubts |= dict.fromkeys(review.shared, SHARED)
            doubts |= dict.fromkeys(
                await changed(end, following) if end else review.changes, EDITED
            )
        return doubts


def _beyond_undo(reviews: list[Review], moved: set[str]) -> list[str]:
    said = []
    lost = {path for review in reviews for path in (*review.gone, *review.lost)}
    if lost := {path for path in lost if not is_within(path, moved)}:
        said.append(
            "Undo cannot bring back what was not recorded, and the turn changed or removed: "
            f"{some(sorted(lost))}."
        )
    if made := sorted({path for review in reviews for path in review.made}):
        said.append(f"What the turn made and was not recorded stays: {some(made)}.")
    return said
