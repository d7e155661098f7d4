"""What a parent's log says about its children and its spending."""

from functools import reduce

from dsh_agent import Agent
from dsh_llm import Usage
from dsh_session import USAGE, Projection, Session, SessionEvent, StoredLog, TurnStarted
from dsh_subagent import Child, SubagentStarted


def _apply_turn_usage(usage: Usage, event: SessionEvent) -> Usage:
    return Usage() if isinstance(event.record, TurnStarted) else USAGE.apply(usage, event)


_TURN_USAGE = Projection(Usage, _apply_turn_usage, eager=True)


def out_of_tokens(agent: Agent) -> bool:
    limit = agent.options.limits.max_tokens_total
    return limit is not None and agent.session.project(_TURN_USAGE).total_tokens >= limit


def _apply_start(started: dict[int, Child], event: SessionEvent) -> dict[int, Child]:
    if isinstance(event.record, SubagentStarted):
        started[event.seq] = event.record.child
    return started


_STARTED = Projection[dict[int, Child]](dict, _apply_start, eager=True)


def children_of(log: Session | StoredLog) -> dict[str, Child]:
    """A fork's log begins with its source's, whose children are not its own."""
    if isinstance(log, StoredLog):
        started = reduce(_apply_start, log.events, dict[int, Child]())
    else:
        started = log.project(_STARTED)
    first = log.header.seed_length or 0
    return {child.id: child for seq, child in started.items() if seq >= first}
