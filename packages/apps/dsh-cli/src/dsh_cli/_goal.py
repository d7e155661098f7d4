"""`dsh run --until`, and the goal of a session that is resumed."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from dsh_agent import Agent
from dsh_command import DONE, LIMIT, note, one_line
from dsh_goal import GOAL, GoalChecked, GoalCheckStarted, Goals, task_for
from dsh_session import SESSION_EVENT, Appended, TurnEnding

_SHOWN_LINES, _WIDTH = 3, 200


class Pursuit(NamedTuple):
    agent: Agent
    task: str
    """For a run that was given none."""

    @contextmanager
    def shown(self) -> Iterator[None]:
        self._show_goal()
        try:
            with self.agent.events.on(SESSION_EVENT, self._on_event):
                yield
        finally:
            if not self._is_met():
                note(f"The goal is not met. To go on: dsh run --resume {self.agent.id}", "yellow")

    def exit_code(self, ending: TurnEnding, usual: int) -> int:
        """A failure stays one. An answer that was cut off on the way to the goal does not count."""
        if ending == "error":
            return usual
        if not self._is_met():
            return LIMIT
        return DONE if ending == "max-tokens" else usual

    def _on_event(self, appended: Appended) -> None:
        record = appended.event.record
        if isinstance(record, GoalCheckStarted):
            self._show_goal()
        elif isinstance(record, GoalChecked):
            for line in [] if record.passed else record.output.splitlines()[-_SHOWN_LINES:]:
                note(f"  {one_line(line, _WIDTH)}", "dim")
            note(record.summary, "green" if record.passed else "yellow")

    def _show_goal(self) -> None:
        if goal := self.agent.session.project(GOAL):
            note(one_line(goal.summary, _WIDTH), "cyan")

    def _is_met(self) -> bool:
        return (goal := self.agent.session.project(GOAL)) is not None and goal.state == "met"


def take_up(agent: Agent, options: Namespace) -> Pursuit | None:
    """A paused goal is taken up too, or a script would read exit code 0 as its being met."""
    command, stored = options.until, agent.session.project(GOAL)
    if command is None and stored and stored.state != "met":
        command = stored.command
        note("This session has a goal that is not met. --no-until drops it.", "yellow")
    if command:
        agent.scope.get(Goals).set(agent, command)
        return Pursuit(agent, task_for(command))
    if command is False and (goals := agent.scope.find(Goals)):
        goals.drop(agent)
    return None
