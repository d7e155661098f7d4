"""All attempts at once, on the batch runner and under one budget."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import anyio
from typing_extensions import override

from dsh_agent import Agent, Limits
from dsh_batch import BatchRunner, Meter, RunAttempt, Task
from dsh_checkpoint import Checkpoints, Fork
from dsh_kernel import DshError, open_scope
from dsh_launch import NOTICE
from dsh_llm import Message
from dsh_race._attempt import REPORT, RaceAttempt, Report, Start
from dsh_race._copy import Copy
from dsh_race._folders import new_folder
from dsh_race._records import RaceStarted
from dsh_race._rules import is_external
from dsh_session import UsageCharged

_TOLD_CHARACTERS = 200_000


class _Budget(Meter):
    def __init__(self, most: float | None) -> None:
        self._most, self._spent = most, 0.0

    @override
    async def admit(self) -> bool:
        return self._most is None or self._spent < self._most

    @override
    async def charge(self, cost: float | None) -> None:
        """A call of unknown cost ends its own attempt, which has the same limit."""
        self._spent += cost or 0


class Attempts:
    def __init__(self, agent: Agent, start: Start, race: RaceStarted, limits: Limits) -> None:
        self._agent, self._start, self._race, self._limits = agent, start, race, limits
        self._folder = new_folder(start.blueprint.launch.home, agent.id, race.checkpoint)
        self._unreported: dict[int, RaceAttempt] = {}
        self._noticed: set[str] = set()

    async def run(self, copy_of: Callable[[Fork], Copy]) -> None:
        """Each attempt's end is logged, also after a cancellation."""
        # Never the profile's own runner: a cluster has neither the copies nor what they link to.
        runner = self._start.blueprint.bundle("batch").mounts()
        try:
            numbers = range(1, len(self._race.entrants) + 1)
            attempts = [await self._prepare(number, copy_of) for number in numbers]
            async with (
                open_scope(*runner) as scope,
                scope.get(BatchRunner).start(_Budget(self._limits.max_cost)) as run,
                anyio.create_task_group() as tasks,
            ):
                for attempt in attempts:
                    tasks.start_soon(self._try, run, attempt)
        finally:
            for number in sorted(self._unreported):
                self._report(number, None)

    async def _prepare(self, number: int, copy_of: Callable[[Fork], Copy]) -> RaceAttempt:
        start, race, limits = self._start, self._race, self._limits
        checkpoints = self._agent.scope.get(Checkpoints)
        fork = await checkpoints.fork(start.workspace, race.checkpoint, number)
        (folder := self._folder / str(number)).mkdir()
        entrant = race.entrants[number - 1]
        prompt = _as_text(self._agent.session.derive_messages()) if is_external(entrant) else ""
        if tokens := limits.max_tokens_total:
            limits = replace(limits, max_tokens_total=max(1, tokens // len(race.entrants)))
        if (copy := copy_of(fork)).counterpart(fork.root):
            remedy = "Work in a narrower directory."
            raise DshError("INVALID_USAGE", f"The copies would lie inside the workspace. {remedy}")
        task = Task(race.checkpoint, prompt, verify=race.verify and copy.redirected(race.verify))
        attempt = RaceAttempt(
            task, number, entrant, None, limits, start=start, copy=copy, folder=folder
        )
        self._unreported[number] = attempt
        return attempt

    async def _try(self, run: RunAttempt, attempt: RaceAttempt) -> None:
        outcome = await run(attempt)
        self._report(attempt.number, (outcome and outcome.result.error) or "It left no report.")

    def _report(self, number: int, failure: str | None) -> None:
        attempt, agent = self._unreported.pop(number), self._agent
        try:
            report = Report.model_validate_json((attempt.folder / REPORT).read_bytes())
        except (OSError, ValueError):
            report = Report(ended=attempt.unfinished(failure))
        ended = report.ended
        if ended.usage.total_tokens:
            provider, _, model = ended.entrant.partition("/")
            names = {"provider": provider, "model": model or provider}
            agent.session.append(UsageCharged(purpose="race", **names, usage=ended.usage))
        agent.session.append(ended)
        for notice in report.notices:
            if notice not in self._noticed:
                self._noticed.add(notice)
                agent.events.emit(NOTICE, f"{ended.name}: {notice}")
        agent.events.emit(NOTICE, ended.heading)


def _as_text(messages: Sequence[Message]) -> str:
    """What the user and the model said. Another program has its own tools and instructions."""
    said = [m for m in messages if m.text.strip() and _is_conversation(m)]
    *earlier, task = said or [Message.from_user("")]
    if not earlier:
        return task.text
    told = "\n\n".join(f"[{each.role}]\n{each.text}" for each in earlier)[-_TOLD_CHARACTERS:]
    return f"The conversation so far:\n\n{told}\n\nThe user's task now:\n\n{task.text}"


def _is_conversation(message: Message) -> bool:
    return message.source.kind in ("user", "model") or message.source.name == "compaction"
