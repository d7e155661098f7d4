"""`dsh run --model replay/LOG` as a regression test."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from dsh_agent import Agent
from dsh_command import DONE, FAILED, note
from dsh_llm import Failure, Message
from dsh_replay import Replay, Verdict

R = TypeVar("R")


async def play_all(
    agent: Agent, replay: Replay, task: Message, answer: Callable[[Message], Awaitable[R]]
) -> R:
    """Turns that were interrupted or failed in the record do so again, and the next one follows."""
    while True:
        before = replay.verdict(agent)
        result = await answer(task)
        if replay.verdict(agent) == before or not (following := await replay.next_task(agent)):
            return result
        task = following


def report(verdict: Verdict, last_error: Failure | None) -> int:
    """For a whole log. It passes if every step was played, and it failed only as recorded."""
    is_astray = verdict.unplayed or (last_error and last_error.code != "ABORTED")
    return report_part(verdict) or (FAILED if is_astray else DONE)


def report_part(verdict: Verdict) -> int:
    if verdict.difference:
        note(f"dsh: {verdict.difference}", "red")
        return FAILED
    results = f"{verdict.matched} tool result{'s' * (verdict.matched != 1)}"
    rest = f"; steps not played: {verdict.unplayed}" if verdict.unplayed else ""
    note(f"replay: {results} matched the record{rest}", "yellow" if rest else "green")
    return DONE
