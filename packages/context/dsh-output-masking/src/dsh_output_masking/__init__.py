"""Takes old tool output out of the history.

Changing an old message makes the vendor read all that follows it at the full price, once. So this
waits until a batch is large enough to pay that back within a few steps.
"""

from array import array
from bisect import bisect_left
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from sys import intern
from weakref import WeakKeyDictionary

from pydantic import Field

from dsh_agent import PRE_STEP, Agent, PreStep, StepInput
from dsh_kernel import Config, Events, Next, plugin
from dsh_llm import Message, Text, message_tokens
from dsh_session import (
    HISTORY,
    POSITION,
    MessageShortened,
    Projection,
    Session,
    SessionEvent,
    ToolCalled,
    ToolReturned,
)
from dsh_spill import Spill

__all__ = ["MaskingConfig", "output_masking"]

_FEWEST_TOKENS = 200
_KEPT_STEPS = 3


class MaskingConfig(Config):
    keep_tokens: int = Field(default=30_000, ge=0)
    """The newest part of the history, which is never masked."""
    batch_tokens: int = Field(default=40_000, ge=1000)
    """How much older output there must be before any is masked."""
    keep_tools: list[str] = Field(default=["skill", "ask_user"])
    """Their results stay, as do the answers of subagents."""


@dataclass
class _Calls:
    running: dict[str, ToolCalled] = field(default_factory=dict)
    results: "array[int]" = field(default_factory=lambda: array("i"))
    """The events that hold a tool's output, and not a subagent's answer."""
    tools: list[str] = field(default_factory=list)

    def tool_behind(self, seq: int) -> str | None:
        index = bisect_left(self.results, seq)
        return self.tools[index] if seq in self.results[index : index + 1] else None


def _follow(calls: _Calls, event: SessionEvent) -> _Calls:
    if isinstance(record := event.record, ToolCalled):
        calls.running[record.call_id] = record
    elif isinstance(record, ToolReturned) and record.message.tool_call_id in calls.running:
        call = calls.running.pop(record.message.tool_call_id)
        if not (call.traits and call.traits.kind == "delegate"):
            calls.results.append(event.seq)
            calls.tools.append(intern(call.name))
    return calls


_CALLS = Projection(_Calls, _follow, eager=True)


@dataclass
class _Tally:
    """Each message is measured once, until the history is rewritten."""

    stamp: int
    sizes: list[int] = field(default_factory=list)
    newest_tokens: int = 0
    newest_steps: int = 0
    border: int = 0
    """The index at which the newest part begins."""
    old: list[int] = field(default_factory=list)
    """The indexes of the results before it that may be masked."""
    old_tokens: int = 0
    rest_tokens: int = 0
    """Of the other messages between the first of those and the border."""


class Masking:
    def __init__(self, config: MaskingConfig) -> None:
        self._config = config
        self._tallies = WeakKeyDictionary[Session, _Tally]()

    async def before_step(self, step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
        session = step.agent.session
        tally = self._tally(session)
        # What stays is read again at the full price, so it must not outweigh what goes.
        if tally.old_tokens >= max(self._config.batch_tokens, tally.rest_tokens):
            await _mask(step.agent, tally.old)
        return await rest(step)

    def _tally(self, session: Session) -> _Tally:
        history = session.project(HISTORY)
        tally = self._tallies.get(session)
        if tally is None or tally.stamp != history.rewritten_at:
            tally = self._tallies[session] = _Tally(history.rewritten_at)
        for message in history.messages[len(tally.sizes) :]:
            tally.sizes.append(message_tokens([message]))
            tally.newest_tokens += tally.sizes[-1]
            tally.newest_steps += message.role == "assistant"
        while tally.newest_steps > _KEPT_STEPS:
            index = tally.border
            if tally.newest_tokens - (size := tally.sizes[index]) < self._config.keep_tokens:
                break
            tally.border, tally.newest_tokens = index + 1, tally.newest_tokens - size
            tally.newest_steps -= history.messages[index].role == "assistant"
            if size >= _FEWEST_TOKENS and self._may_mask(session, history.seqs[index]):
                tally.old.append(index)
                tally.old_tokens += size
            elif tally.old:
                tally.rest_tokens += size
        return tally

    def _may_mask(self, session: Session, seq: int) -> bool:
        tool = session.project(_CALLS).tool_behind(seq)
        return tool is not None and tool not in self._config.keep_tools


async def _mask(agent: Agent, indexes: Sequence[int]) -> None:
    session, spill = agent.session, agent.scope.find(Spill)
    history, (turn, step, *_) = session.project(HISTORY), session.project(POSITION)
    stamp = history.rewritten_at
    results = [(history.seqs[index], history.messages[index]) for index in indexes]
    whole = "".join(f"{message.text}\n" for _, message in results)
    path = spill and await spill.save(session, whole, f"masked-{turn}-{step}.log")
    if session.project(HISTORY).rewritten_at != stamp:
        return
    first = 1
    for seq, message in results:
        last = first + message.text.count("\n")
        where = f", or read lines {first}-{last} of {path} while it lasts" if path else ""
        # Built anew for a new id: adapters cache what they send by it.
        masked = Message(
            role="tool",
            content=(Text(text=f"[Old output is masked. Repeat the call{where}]"),),
            source=message.source,
            tool_call_id=message.tool_call_id,
            is_error=message.is_error,
        )
        session.append(MessageShortened(message=masked), replaces=(seq, seq))
        first = last + 1


@plugin
async def output_masking(config: MaskingConfig, events: Events) -> AsyncIterator[None]:
    with events.around(PRE_STEP, Masking(config).before_step):
        yield
