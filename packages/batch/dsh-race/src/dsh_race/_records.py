"""A race in the session's log."""

from typing import Literal, NamedTuple

from dsh_kernel import DshError
from dsh_llm import Usage, dollars
from dsh_session import Projection, Record, Session, SessionEvent, UnknownRecord


class RaceStarted(Record):
    """The turn is tried in several copies of the workspace, in place of asking the model."""

    type = "race/start"
    checkpoint: str
    """What each copy starts from."""
    entrants: tuple[str, ...]
    """For each attempt, a model or the name of an external subagent."""
    verify: str | None = None


class AttemptEnded(Record):
    """One attempt of a race is over. Nothing of it is in the workspace yet."""

    type = "race/attempt"
    number: int
    entrant: str
    verdict: Literal["passed", "failed", "unverified", "error", "interrupted"]
    detail: str = ""
    """How `verify` ended, which limit was reached, or what went wrong."""
    answer: str = ""
    checkpoint: str | None = None
    """Its files, as they were before `verify` ran."""
    changed: int = 0
    unrecorded: tuple[str, ...] = ()
    """What it changed that is ignored or too large, and so is only in its copy."""
    steps: int = 0
    usage: Usage = Usage()
    seconds: float = 0
    workspace: str = ""
    """Its copy, in the agent's world."""
    folder: str = ""
    """Holds its log and the output of `verify`."""

    @property
    def name(self) -> str:
        return f"Attempt {self.number} ({self.entrant})"

    @property
    def heading(self) -> str:
        return f"{self.name}: {self.outcome}. {self.figures}."

    @property
    def figures(self) -> str:
        counts = ((self.changed, "changed path"), (self.steps, "step"))
        parts = [f"{count:,} {noun}{'s' * (count != 1)}" for count, noun in counts]
        cost = [] if self.usage.cost is None else [dollars(self.usage.cost)]
        return ", ".join([*parts, *cost, f"{self.seconds:.0f} s"])

    @property
    def outcome(self) -> str:
        verdict = "finished" if self.verdict == "unverified" else self.verdict
        return f"{verdict} ({self.detail})" if self.detail else verdict


class AttemptApplied(Record):
    """The changes of one attempt of the last race are in the workspace."""

    type = "race/applied"
    number: int
    removed_copies: bool = False


class Results(NamedTuple):
    start: RaceStarted
    attempts: dict[int, AttemptEnded]
    were_removed: bool = False
    """Whether the copies are gone. What was recorded of them can still be applied."""

    def in_order(self) -> list[AttemptEnded]:
        return [each for _, each in sorted(self.attempts.items())]

    def attempt(self, number: int) -> AttemptEnded:
        """One whose files were recorded."""
        if (found := self.attempts.get(number)) and found.checkpoint:
            return found
        known = [str(each.number) for each in self.recorded()]
        remedy = f"Choose from {', '.join(known)}." if known else "None has."
        raise DshError("INVALID_ARGS", f"The last race has no files of attempt {number}. {remedy}")

    def recorded(self) -> list[AttemptEnded]:
        return [each for each in self.in_order() if each.checkpoint]


def _apply(results: Results | None, event: SessionEvent) -> Results | None:
    record = event.record
    # A session may have been read before anything imported these types.
    if isinstance(record, UnknownRecord) and (kind := _KINDS.get(record.name)):
        record = kind.from_data(record.data)
    if isinstance(record, RaceStarted):
        return Results(record, {})
    if results and isinstance(record, AttemptEnded):
        results.attempts[record.number] = record
    if results and isinstance(record, AttemptApplied) and record.removed_copies:
        return results._replace(were_removed=True)
    return results


_KINDS = {kind.type: kind for kind in (RaceStarted, AttemptEnded, AttemptApplied)}
LAST_RACE = Projection[Results | None](lambda: None, _apply)


def last_race(session: Session) -> Results:
    if (results := session.project(LAST_RACE)) is None:
        remedy = 'Start one with /race TASK, or with dsh run --best-of 3 --verify "make test" TASK'
        raise DshError("NO_RACE", f"Session {session.id} has had no race. {remedy}")
    return results
