"""Finishes a turn on another model when the first cannot answer. The next turn tries it again."""

from collections.abc import AsyncIterator
from dataclasses import replace

from pydantic import Field

from dsh_agent import AGENT_CREATED, REQUEST_ERROR, Agent, FailedRequest
from dsh_kernel import Config, Events, Next, plugin
from dsh_launch import NOTICE
from dsh_llm import CallConfig, Llm
from dsh_session import SESSION_EVENT, Appended, FellBack, TurnEnded

__all__ = ["FallbackConfig", "FellBack", "llm_fallback"]

_OUTAGES = (
    *("QUOTA", "RATE_LIMIT", "SERVER", "UNREACHABLE", "TRANSPORT", "TIMEOUT"),
    *("STREAM_CLOSED", "EMPTY_RESPONSE", "MALFORMED_RESPONSE"),
)
"""A wrong key or setting is not among them: a fallback would hide it for good."""


class FallbackConfig(Config):
    model: str = Field(pattern="^[^/]+/.+")
    """The `PROVIDER/MODEL` on which a failing turn finishes."""
    on: list[str] = Field(default=list(_OUTAGES))
    """The failure codes that count."""


@plugin
async def llm_fallback(config: FallbackConfig, llm: Llm, events: Events) -> AsyncIterator[None]:
    spare = CallConfig.parse(config.model)
    displaced: dict[str, tuple[Agent, CallConfig]] = {}

    async def check(agent: Agent, rest: Next[Agent, None]) -> None:
        llm.adapter(spare.provider)  # An outage is too late to learn of a misspelling.
        await rest(agent)

    async def fall_back(failed: FailedRequest, rest: Next[FailedRequest, bool]) -> bool:
        if await rest(failed):
            return True
        agent, route, failure = failed.agent, failed.config.route, failed.failures[-1]
        if failure.code not in config.on or route == spare.route or agent.id in displaced:
            return False
        displaced[agent.id] = agent, agent.options.model
        agent.options = replace(agent.options, model=spare)
        agent.session.append(FellBack(failed=route, model=spare.route, code=failure.code))
        agent.events.emit(NOTICE, f"Using {spare.route} for this turn, after: {failure.message}")
        return True

    def restore(agent_id: str) -> None:
        agent, model = displaced.pop(agent_id)
        if agent.options.model is spare:  # Otherwise the user has chosen one since.
            agent.options = replace(agent.options, model=model)

    def on_event(appended: Appended) -> None:
        if (
            displaced
            and isinstance(appended.event.record, TurnEnded)
            and appended.session.id in displaced
        ):
            restore(appended.session.id)

    with (
        events.around(AGENT_CREATED, check),
        events.around(REQUEST_ERROR, fall_back),
        events.on(SESSION_EVENT, on_event),
    ):
        try:
            yield
        finally:
            for agent_id in list(displaced):
                restore(agent_id)
