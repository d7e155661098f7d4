"""The goal seam: a check that the user sets, and that a session works on until it passes."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Literal

from dsh_agent import Agent
from dsh_kernel import Service
from dsh_session import Projection, Record, SessionEvent, TurnEnded

__all__ = [
    "GOAL",
    "STALLED",
    "Goal",
    "GoalCheckStarted",
    "GoalChecked",
    "GoalDropped",
    "GoalSet",
    "Goals",
    "task_for",
]

STALLED = "goal-stalled"
"""The limit that ends a turn in which the model keeps stopping without having done anything."""


class GoalSet(Record):
    """The user set a goal, in place of any other, or took a paused one up again."""

    type = "goal/set"
    command: str


class GoalDropped(Record):
    """The user gave the goal up."""

    type = "goal/dropped"


class GoalCheckStarted(Record):
    """The model has stopped, and the goal's command is about to run."""

    type = "goal/check-start"


class GoalChecked(Record):
    """The goal's command has run. Its `ending` is such as `exit 1` or `timed out`."""

    type = "goal/check"
    passed: bool
    ending: str
    output: str

    @property
    def summary(self) -> str:
        return "Goal met." if self.passed else f"Goal not met ({self.ending})."


@dataclass(frozen=True, slots=True)
class Goal:
    command: str
    state: Literal["working", "checking", "paused", "met"] = "working"
    """It is `paused` by a turn that is interrupted or reaches a limit, but not by a crash."""
    checks: int = 0
    last: GoalChecked | None = None

    @property
    def is_active(self) -> bool:
        return self.state in ("working", "checking")

    @property
    def summary(self) -> str:
        """The command comes last, so that a line which is cut keeps the rest."""
        facts: list[str] = [] if self.state == "working" else [self.state]
        if self.last and self.state in ("working", "paused"):
            facts.append(f"check {self.checks}: {self.last.ending}")
        return f"Goal ({', '.join(facts)}): {self.command}" if facts else f"Goal: {self.command}"


def _apply(goal: Goal | None, event: SessionEvent) -> Goal | None:
    match event.record:
        case GoalSet(command=command):
            if goal and goal.command == command and goal.state != "met":
                return replace(goal, state="working") if goal.state == "paused" else goal
            return Goal(command)
        case GoalDropped():
            return None
        case GoalCheckStarted() if goal:
            return replace(goal, state="checking")
        case GoalChecked(passed=passed) as check if goal:
            return Goal(goal.command, "met" if passed else "working", goal.checks + 1, check)
        case TurnEnded(reason=reason) if goal and goal.is_active:
            is_stopped = reason.kind in ("limit", "aborted") and reason.reason != "disposed"
            return replace(goal, state="paused" if is_stopped else "working")
    return goal


GOAL = Projection[Goal | None](lambda: None, _apply, eager=True)
"""The session's latest goal, also once it is met. A subagent's copy of it binds nobody."""


def task_for(command: str) -> str:
    """The prompt for a goal that the user gave with no task."""
    return f"Make this check pass: {command}"


class Goals(Service):
    """While a goal is active, a turn in which the model stops goes on unless the check passes.

    The check runs in the agent's world and sandbox, and its failure is told to the model. The
    turn's limits hold throughout. Call these only for the user: no tool or file may reach them.
    """

    @abstractmethod
    def set(self, agent: Agent, command: str) -> None:
        """Hold this turn, or else the next, to a shell command. It starts no turn.

        Raises `INVALID_GOAL` for a blank command or a subagent, and `NO_PROVIDER` with no shell.
        """

    @abstractmethod
    def drop(self, agent: Agent) -> None:
        """The turn goes on, and ends when the model stops. With no goal it does nothing."""
