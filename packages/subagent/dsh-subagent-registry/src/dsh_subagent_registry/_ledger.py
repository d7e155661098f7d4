"""What a parent's log says about its children and its spending."""

from collections.abc import Sequence

from dsh_agent import Agent
from dsh_llm import Usage
from dsh_session import USAGE, Projection, SessionEvent, SessionHeader, TurnStarted
from dsh_subagent import Child, SubagentStarted


def _apply_turn_usage(usage: Usage, event: SessionEvent) -> Usage:
    return Usage() if isinstance(event.record, TurnStarted) else USAGE.apply(usage, event)


_TURN_USAGE = Projection(Usage, _apply_turn_usage, eager=True)


def out_of_tokens(agent: Agent) -> bool:
    limit = agent.options.limits.max_tokens_total
    return limit is not None and agent.session.project(_TURN_USAGE).total_tokens >= limit


def children_of(header: SessionHeader, events: Sequence[SessionEvent]) -> dict[str, Child]:
    """A fork's log begins with its source's, whose children are not its own."""
    records = (event.record for event in events[header.seed_length or 0 :])
    return {each.child.id: each.child for each in records if isinstance(each, SubagentStarted)}
