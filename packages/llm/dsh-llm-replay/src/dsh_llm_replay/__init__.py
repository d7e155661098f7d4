"""Plays a session log or a script as the model `replay/PATH`."""

import re
from collections.abc import AsyncIterator

from pydantic import Field

from dsh_agent import PRE_STEP
from dsh_kernel import Config, Events, provider
from dsh_llm import LLM_STREAM, Llm
from dsh_llm_replay._adapter import ReplayAdapter
from dsh_llm_replay._verifier import Verifier
from dsh_replay import Replay
from dsh_session import SESSION_EVENT
from dsh_tools import PRE_EXECUTE

__all__ = ["ReplayAdapter", "ReplayConfig", "llm_replay"]


class ReplayConfig(Config):
    compare: bool = True
    """Whether a tool result that differs from the record stops the run."""
    ignore: list[re.Pattern[str]] = Field(default=[])
    """More text that may differ from the record."""


@provider(Replay)
async def llm_replay(config: ReplayConfig, llm: Llm, events: Events) -> AsyncIterator[Replay]:
    adapter = ReplayAdapter(config.ignore)
    verifier = Verifier(adapter, compares=config.compare)
    with (
        llm.register_adapter(["replay"], adapter),
        events.around(PRE_STEP, verifier.before_step),
        events.around(PRE_EXECUTE, verifier.before_call),
        events.around(LLM_STREAM, verifier.stream),
        events.on(SESSION_EVENT, verifier.on_event),
    ):
        yield verifier
