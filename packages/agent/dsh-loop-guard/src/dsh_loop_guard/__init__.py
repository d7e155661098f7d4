"""Tells a model that it is repeating itself, and ends the turn if it goes on."""

import json
import re
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from pydantic import Field

from dsh_agent import AGENT_DISPOSED, PRE_STEP, Agent, PreStep, Rejected, StepInput
from dsh_kernel import Config, Events, Next, plugin
from dsh_llm import Message
from dsh_replay import Replay
from dsh_tools import TOOL_RESULT, Invocation, Outcome

__all__ = ["LoopGuardConfig", "loop_guard"]

_WORDING = ("description", "justification")
_TIMES = r"\d\d:\d\d:\d\d\S*|\b\d+(?:\.\d+)? ?m?s\b|-[0-9a-f]{12,24}\.(?:log|txt)"
_MAX_COMPARED_CHARS = 100_000


class LoopGuardConfig(Config):
    remind_after: int = Field(default=3, ge=2)
    """Steps with the same call and result, or the same error, before the model is told."""
    stop_after: int = Field(default=8, ge=3)
    """Such steps before the turn ends."""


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

    def close_step(self) -> tuple[int, str]:
        """The longest repetition, and what was repeated."""
        outcomes, self.outcomes = self.outcomes, []
        calls, errors = dict[int, str](), dict[int, str]()
        for each in outcomes:
            call, result = each.call, each.result
            text = re.sub(_TIMES, "", result.text[:_MAX_COMPARED_CHARS])
            action = {key: value for key, value in call.arguments.items() if key not in _WORDING}
            if result.error_code or not _waits(call):
                key = hash((call.name, json.dumps(action, sort_keys=True), text, result.images))
                calls[key] = f"the same {call.name} call with the same result"
            # A search that finds nothing fails too, but says nothing.
            has_failed = (result.meta or {}).get("exitCode") and not text.startswith("(no output)")
            if result.error_code or (has_failed and not _waits(call)):
                errors[hash(text)] = f"the same error from {call.name}"
        if calls.keys() - self.seen:
            self.calls.clear()
        self.seen.update(calls)
        self.calls.update(calls.keys())
        # An error that comes with a success, such as a test's after an edit, is work going on.
        only_errors = all(
            o.result.error_code or (o.result.meta or {}).get("exitCode") for o in outcomes
        )
        self.errors = Counter({key: self.errors[key] + 1 for key in errors if only_errors})
        found = [(self.calls[key], what) for key, what in calls.items()]
        found += [(self.errors[key], what) for key, what in errors.items()]
        return max(found, key=lambda each: each[0], default=(0, ""))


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
        count, what = turn.close_step()
        stop_after = max(self._config.stop_after, self._config.remind_after + 1)
        # With news for it, the model gets another step: a rejection would drop the news.
        if count >= stop_after and not step.messages and not _plays_a_log(agent):
            return Rejected(
                f"The model is in a loop: {what}, {count} times. Tell it how to go on, or try "
                "another model. loop-guard.stop_after sets the limit."
            )
        entered = await rest(step)
        if isinstance(entered, Rejected) or count not in (
            self._config.remind_after,
            stop_after - 1,
        ):
            return entered
        advice = (
            "Doing it again will not help. Take another approach, or stop and say what blocks you."
        )
        last = " If you repeat it once more, your turn ends." * (count == stop_after - 1)
        text = f"You are repeating yourself: {what}, {count} times. {advice}{last}"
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
