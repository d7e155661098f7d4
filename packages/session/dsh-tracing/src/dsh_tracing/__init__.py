"""Exports turns, model calls, tool calls and subagents as OpenTelemetry spans."""

from collections.abc import AsyncIterator
from functools import partial

from dsh_agent import AGENT_CREATED, AGENT_DISPOSED, TURN
from dsh_kernel import Events, Scope, plugin
from dsh_launch import NOTICE, Launch
from dsh_llm import LLM_STREAM
from dsh_session import SESSION_EVENT
from dsh_subagent import SUBAGENT_END, SUBAGENT_START
from dsh_tools import EXECUTE
from dsh_tracing._config import TracingConfig

__all__ = ["TracingConfig", "tracing"]


@plugin
async def tracing(
    config: TracingConfig, launch: Launch, scope: Scope, events: Events
) -> AsyncIterator[None]:
    # Listing or checking plugins must not load the SDK.
    from dsh_tracing._content import Content
    from dsh_tracing._recorder import Recorder
    from dsh_tracing._sender import sending
    from dsh_tracing._spans import Spans

    content = Content(launch, scope, is_wanted=config.content)
    async with sending(config, partial(events.emit, NOTICE)) as sender:
        recorder = Recorder(Spans(config, sender), content)
        with (
            events.on(SESSION_EVENT, recorder.logged),
            events.on(SUBAGENT_START, recorder.child_started),
            events.on(SUBAGENT_END, recorder.child_ended),
            events.on(AGENT_DISPOSED, recorder.agent_disposed),
            events.around(AGENT_CREATED, recorder.agent_created),
            events.around(TURN, content.around_turn),
            events.around(LLM_STREAM, recorder.around_model),
            events.around(EXECUTE, recorder.around_tool),
        ):
            await content.find_secrets()
            yield
