"""`/race`."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial

from dsh_agent import AGENT_STATUS, Agent, StatusChange
from dsh_kernel import DshError
from dsh_launch import NOTICE
from dsh_llm import Message
from dsh_race._records import LAST_RACE, AttemptApplied, AttemptEnded, Results
from dsh_race._rules import Race
from dsh_race._turns import applying, racing
from dsh_race._winner import diff_of
from dsh_runtime import Harness
from dsh_slash import Choice, Frontend

_USAGE = 'Write /race [N] [--verify "COMMAND"] [--with MODEL,MODEL] TASK'
# Quotes are required, or `--verify make test fix it` would run `make`.
_QUOTED = r"""(?:"([^"]*)"|'([^']*)'|`([^`]*)`|“([^”]*)”)"""
_OPTIONS = {
    "verify": rf"--verify(?:=|\s+){_QUOTED}",
    "with": r"--with(?:=|\s+)([^\s,]+(?:, ?[^\s,]+)*)",
    "best-of": r"--best-of(?:=|\s+)(\d{1,9})",
}
_AT_THE_END = 12_000
"""Characters in which options after the task are sought."""


async def run_command(harness: Harness, frontend: Frontend, text: str) -> None:
    """With no text, it shows the last race, and offers to apply one of its attempts."""
    agent = frontend.agent
    if text.strip():
        race, task = parse(text)
        message, choose = Message.from_user(task), partial(_choose, frontend, agent)
        _send(agent, message, racing(harness, agent, message, race, choose))
    elif (results := agent.session.project(LAST_RACE)) is None:
        frontend.show(f"This session has had no race. {_USAGE}")
    else:
        frontend.show_table([(each.name, each.outcome, each.folder) for each in results.in_order()])
        if number := await _choose(frontend, agent, results, results.recorded()):
            message = Message.from_user(f"Apply attempt {number}.")
            _send(agent, message, applying(harness, agent, message, number))


def parse(text: str) -> tuple[Race, str]:
    """Options may stand before the task or after it. Inside it they are the task's own words."""
    task, found = text.strip(), dict[str, str]()
    if count := re.match(r"(\d{1,9})(\s+|$)", task):
        found["best-of"], task = count[1], task[count.end() :]
    for _ in _OPTIONS:
        for name, pattern in _OPTIONS.items():
            at_the_end = re.compile(rf"\s{pattern}\Z").search
            if name not in found and (
                option := re.match(rf"{pattern}(?:\s+|\Z)", task)
                or at_the_end(task, max(0, len(task) - _AT_THE_END))
            ):
                found[name] = "".join(filter(None, option.groups()))
                task = (task[: option.start()] + task[option.end() :]).strip()
    if "verify" not in found and re.search(r"(?<!\S)--verify[=\s]", task):
        remedy = "Put the command in quotes, before or after the task."
        raise DshError("INVALID_ARGS", f"--verify was not understood. {remedy} {_USAGE}")
    if not task or task.startswith("--"):
        raise DshError("INVALID_ARGS", _USAGE)
    entrants = re.findall(r"[^\s,]+", found.get("with", ""))
    attempts = int(found["best-of"]) if "best-of" in found else None
    return Race(attempts, found.get("verify"), entrants), task


def _send(agent: Agent, message: Message, turn: AbstractContextManager[None]) -> None:
    """The command does not wait, so that the turn outlives a page that is closed."""
    held, start = ExitStack(), len(agent.session.events)

    def on_status(change: StatusChange) -> None:
        if change.agent is agent and change.status == "idle":
            held.close()
            kinds = {event.type for event in agent.session.events[start:]}
            if AttemptEnded.type in kinds and AttemptApplied.type not in kinds:
                agent.events.emit(NOTICE, "/race shows the attempts again, and can apply one.")

    held.enter_context(turn)
    held.enter_context(agent.events.on(AGENT_STATUS, on_status))
    agent.followup(message)


async def _choose(
    frontend: Frontend, agent: Agent, results: Results, attempts: Sequence[AttemptEnded]
) -> int | None:
    diffs = [await diff_of(agent.scope, agent.session, results, each.number) for each in attempts]
    if not (attempts and _is_in_view(frontend, agent)):
        return None
    for each, diff in zip(attempts, diffs, strict=True):
        frontend.show(each.heading)
        if diff:
            frontend.show_diff(diff)
    choices = [Choice(str(each.number), each.name, each.figures) for each in attempts]
    picked = await frontend.pick("Apply which attempt?", [*choices, Choice("0", "None for now")])
    return int(picked or 0) or None


def _is_in_view(frontend: Frontend, agent: Agent) -> bool:
    try:
        return frontend.agent is agent
    except DshError:
        return False
