"""Asks the model again after a failure that may pass. No other layer retries."""

import os
from collections.abc import AsyncIterator, Sequence

import anyio
from pydantic import Field

from dsh_agent import REQUEST_ERROR, FailedRequest
from dsh_kernel import Config, Events, Next, plugin
from dsh_launch import NOTICE
from dsh_llm import Failure
from dsh_session import (
    AssistantAttempt,
    Projection,
    RequestHeaderChanged,
    RetryScheduled,
    RetryStarted,
    SessionEvent,
)

__all__ = ["RetryConfig", "RetryScheduled", "RetryStarted", "llm_retry"]

_PASSING = ("RATE_LIMIT", "SERVER", "STREAM_CLOSED", "TRANSPORT")
_STUBBORN = {"EMPTY_RESPONSE": 1, "MALFORMED_RESPONSE": 2, "TIMEOUT": 2, "UNREACHABLE": 2}
"""Failures that seldom pass, or are slow or costly to repeat, and how many retries each gets."""


class RetryConfig(Config):
    retries: int = Field(default=5, ge=0, le=1000)
    """For one step, in all."""
    first_delay: float = Field(default=0.5, ge=0)
    """Seconds. The wait doubles with each retry."""
    max_delay: float = Field(default=10, ge=0)
    """Seconds at which the doubling stops."""
    max_retry_after: float = Field(default=60, ge=0)
    """Seconds. A server's longer `Retry-After` ends the turn at once."""


def _count_failures(count: int, event: SessionEvent) -> int:
    if isinstance(event.record, RequestHeaderChanged):
        return 0
    return count + isinstance(event.record, AssistantAttempt)


_FAILURES_OF_THIS_MODEL = Projection(int, _count_failures, eager=True)
"""A fallback model gets retries of its own."""


@plugin
async def llm_retry(config: RetryConfig, events: Events) -> AsyncIterator[None]:
    async def retry(failed: FailedRequest, rest: Next[FailedRequest, bool]) -> bool:
        agent = failed.agent
        failures = failed.failures[-agent.session.project(_FAILURES_OF_THIS_MODEL) :]
        failure, number = failures[-1], len(failures)
        if not _is_worth_retrying(failures, config):
            return await rest(failed)
        if failure.provider_retry_after_ms is None:
            delay = _back_off(number, config)
        elif (delay := failure.provider_retry_after_ms / 1000) > config.max_retry_after:
            notice = f"Not retrying: {failed.config.provider} asks for a wait of {delay:,.0f} s."
            agent.events.emit(NOTICE, notice)
            return await rest(failed)
        delay_ms = round(delay * 1000)
        agent.session.append(RetryScheduled(retry=number, delay_ms=delay_ms, failure=failure))
        agent.events.emit(NOTICE, f"Retry {number} in {delay:.1f} s, after: {failure.message}")
        await anyio.sleep(delay)
        agent.session.append(RetryStarted(retry=number))
        return True

    with events.around(REQUEST_ERROR, retry):
        yield


def _is_worth_retrying(failures: Sequence[Failure], config: RetryConfig) -> bool:
    code = failures[-1].code
    allowed = config.retries if code in _PASSING else _STUBBORN.get(code, 0)
    alike = sum(failure.code == code for failure in failures)
    return alike <= allowed and len(failures) <= config.retries


def _back_off(number: int, config: RetryConfig) -> float:
    """Doubles each time. The jitter keeps agents that failed together from returning together."""
    jitter = 0.9 + 0.2 * os.urandom(1)[0] / 255
    return min(config.first_delay * 2.0 ** (number - 1), config.max_delay) * jitter
