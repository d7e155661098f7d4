"""Tells a model that it is repeating itself, and ends the turn if it goes on."""

import json
import re
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import Field

from dsh_agent import AGENT_DISPOSED, PRE_STEP, Agent, PreStep, Rejected, StepInput
from dsh_kernel import Config, Events, Next, plugin
from dsh_llm import Message
from dsh_replay import Replay
from dsh_tools import TOOL_RESULT, Invocation, Outcome

__all__ = ["LoopGuardConfig", "loop_guard"]

_WORDING = ("description", "justification")
_TIMES = r"\d\d:\d\d:\d\d\S*|\b\d+(?:\.\d+)? ?m?s\b|-[0-9a-f]{12,24}\.(?:log|txt)"
_WORDLESS = r"(?:\(no output\)|[\d\s]{0,20})\n\[exit"
_MAX_COMPARED_CHARS = 100_000


class LoopGuardConfig(Config):
    remind_after: int = Field(default=3, ge=2)
    """Steps with the same call and result, or the same error, before the model is told."""
    stop_after: int = Field(default=8, ge=3)
    """Such steps before the turn ends."""


class _Repeat(NamedTuple):
    times: int
    what: str
    is_futile: bool = True
    """Different commands may make progress, though they fail alike."""


@dataclass
class _Turn:
    seen: set[int] = field(default_factory=set)
    """Every call with its result."""
    calls: Counter[int] = field(default_factory=Counter)
    """In how many steps each came, since the last that brought something new."""
    errors: Counter[int] = field(default_factory=Counter)
    """In how many steps in a row each came."""
    outcomes: list[Outcome] = field(default_factory=list)
    """Of the running step."""

    def close_step(self) -> list[_Repeat]:
        outcomes, self.outcomes = self.outcomes, []
        calls, errors = dict[int, str](), dict[int, Outcome]()
        for each in outcomes:
            call, result = each.call, each.result
            if _waits(call) and not result.error_code:
                continue
            text = re.sub(_TIMES, "", result.text[:_MAX_COMPARED_CHARS])
            action = {key: value for key, value in call.arguments.items() if key not in _WORDING}
            calls[hash((call.name, json.dumps(action, sort_keys=True), text, result.images))] = (
                call.name
            )
            # A search that finds nothing fails too, but has no words for it.
            if result.error_code or (_failed(each) and not re.match(_WORDLESS, text)):
                errors[hash(text)] = each
        if calls.keys() - self.seen:
            self.calls.clear()
        self.seen.update(calls)
        self.calls.update(calls.keys())
        # An error that comes with a success, such as a test's after an edit, is work going on.
        is_stuck = all(map(_failed, outcomes))
        self.errors = Counter({k: self.errors[k] + 1 for k in errors} if is_stuck else {})
        return [
            *(
                _Repeat(self.calls[k], f"the same {name} call with the same result")
                for k, name in calls.items()
            ),
            *(
                _Repeat(
                    self.errors[k], f"the same error from {o.call.name}", bool(o.result.error_code)
                )
                for k, o in errors.items()
            ),
        ]


def _failed(outcome: Outcome) -> bool:
    return bool(outcome.result.error_code or (outcome.result.meta or {}).get("exitCode"))


def _waits(call: Invocation) -> bool:
    """Waiting for something else to happen gives the same result until it does."""
    if call.traits.kind != "execute":
        return call.arguments.get("wait") is True
    return (
        bool(re.search(r"(?i)\bsleep\b", call.subject))
        if call.subject
        else call.name == "terminal_send"
    )


class LoopGuard:
    def __init__(self, config: LoopGuardConfig) -> None:
        self._config = config
        self._turns: dict[str, _Turn] = {}

    def note(self, outcome: Outcome) -> None:
        if turn := self._turns.get(outcome.call.agent.id):
            turn.outcomes.append(outcome)

    async def before_step(self, step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
        agent = step.agent
        turn = self._turns.get(agent.id)
        if turn is None or step.step == 1 or any(m.source.kind == "user" for m in step.messages):
            self._turns[agent.id] = _Turn()
            return await rest(step)
        repeats = sorted(turn.close_step(), key=lambda each: (not each.is_futile, -each.times))
        stop_after = max(self._config.stop_after, self._config.remind_after + 1)
        if not repeats or max(each.times for each in repeats) < self._config.remind_after:
            return await rest(step)
        worst = repeats[0]
        # With news for it, the model gets another step: a rejection would drop the news.
        if (
            worst.is_futile
            and worst.times >= stop_after
            and not (step.messages or _plays_a_log(agent))
        ):
            return Rejected(
                f"The model is in a loop: {worst.what}, {worst.times} times. Tell it how to go "
                "on, or try another model. loop-guard.stop_after sets the limit."
            )
        entered, is_last = await rest(step), worst.is_futile and worst.times == stop_after - 1
        due = (
            worst
            if is_last
            else next((r for r in repeats if r.times == self._config.remind_after), None)
        )
        if isinstance(entered, Rejected) or due is None:
            return entered
        text = (
            f"You are repeating yourself: {due.what}, {due.times} times. Take another approach, or "
            f"stop and say what blocks you.{' If you repeat it again, your turn ends.' * is_last}"
        )
        return (*entered, Message.from_plugin("loop-guard", text))

    def forget(self, agent: Agent) -> None:
        self._turns.pop(agent.id, None)


def _plays_a_log(agent: Agent) -> bool:
    """A replay ends where its record does."""
    replay = agent.scope.find(Replay)
    return replay is not None and replay.verdict(agent) is not None


@plugin
async def loop_guard(config: LoopGuardConfig, events: Events) -> AsyncIterator[None]:
    guard = LoopGuard(config)
    with (
        events.on(TOOL_RESULT, guard.note),
        events.around(PRE_STEP, guard.before_step),
        events.on(AGENT_DISPOSED, guard.forget),
    ):
        yield
