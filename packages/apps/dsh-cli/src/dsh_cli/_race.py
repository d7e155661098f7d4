"""`dsh run --best-of`."""

import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from dsh_agent import Agent
from dsh_cli._approver import has_a_terminal, read_answer
from dsh_command import note, print_diff
from dsh_llm import Message
from dsh_race import LAST_RACE, AttemptEnded, Race, Results, diff_of, racing
from dsh_runtime import Harness


@contextmanager
def as_a_race(
    harness: Harness, agent: Agent, message: Message, options: Namespace
) -> Iterator[None]:
    names = (name.strip() for given in options.entrants for name in given.split(","))
    race = Race(options.best_of, options.verify, list(filter(None, names)))
    choose = partial(_choose, agent) if has_a_terminal() else None
    earlier = agent.session.project(LAST_RACE)
    with racing(harness, agent, message, race, choose):
        try:
            yield
        finally:
            results = agent.session.project(LAST_RACE)
            if results and results is not earlier and results.attempts:
                note(f"To look at the attempts: {race_line(agent.id, options)}", "dim")


def race_line(session_id: str, options: Namespace, *more: str) -> str:
    """The settings are not repeated, as one may hold a secret."""
    profile = ["--profile", options.profile] * (options.profile != "default")
    same = "   (with the same --set)" if options.set else ""
    return shlex.join(["dsh", "race", session_id, *profile, *more]) + same


async def _choose(agent: Agent, results: Results, attempts: Sequence[AttemptEnded]) -> int | None:
    for each in attempts:
        note(f"\n{each.heading}", "bold")
        print_diff(await diff_of(agent.scope, agent.session, results, each.number), sys.stderr)
    numbers = [str(each.number) for each in attempts]
    question = f"Apply which attempt? [{', '.join(numbers)}], or Enter for none now:"
    while (answer := (await read_answer(question)).strip()) and answer not in numbers:
        note(f"{answer[:20]!r} is not one of them.", "yellow")
    return int(answer) if answer else None
