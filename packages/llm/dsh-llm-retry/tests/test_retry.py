import anyio
import pytest

from dsh_agent import REQUEST_ERROR
from dsh_kernel import Mount
from dsh_launch import NOTICE
from dsh_llm import Failure, LlmError, Message
from dsh_llm_retry import RetryConfig, RetryScheduled, llm_retry


def failure(code, after=None):
    return LlmError(Failure(code=code, message="It broke.", provider_retry_after_ms=after))


def retrying(**settings):
    return Mount("llm-retry", llm_retry, RetryConfig(**{"first_delay": 0, **settings}))


async def ask(b, *replies):
    """How the turn ended, and the delay of each retry."""
    b.model.replies.extend(replies)
    b.agent.followup(Message.from_user("Go"))
    await b.agent.when_idle()
    records = [event.record for event in b.agent.session.events]
    delays = [record.delay_ms for record in records if isinstance(record, RetryScheduled)]
    return records[-1].reason.kind, delays


@pytest.mark.parametrize(
    ("codes", "retries"),
    [
        (["SERVER", "RATE_LIMIT", "TRANSPORT", "STREAM_CLOSED"], 5),
        (["UNREACHABLE"], 2),
        (["TIMEOUT"], 2),
        (["MALFORMED_RESPONSE"], 2),
        (["EMPTY_RESPONSE"], 1),
        (["AUTH"], 0),
        (["QUOTA"], 0),
    ],
)
async def test_retries_are_counted(bench, codes, retries):
    async with bench(retrying()) as b:
        assert await ask(b, *map(failure, codes * 9)) == ("error", [0] * retries)
        assert len(b.model.requests) == retries + 1


async def test_delays_double_up_to_the_cap_unless_the_server_names_one(bench):
    async with bench(retrying(first_delay=0.02, max_delay=0.05)) as b:
        ending, delays = await ask(b, *[failure("SERVER")] * 3, failure("SERVER", after=70), "Hi")
    assert ending == "completed"
    assert delays == [*(pytest.approx(ms, rel=0.11) for ms in (20, 40, 50)), 70]


async def test_what_it_gives_up_on_goes_to_the_next_listener(bench):
    async def once_more(failed, _):
        return len(failed.failures) == 1

    async with bench(retrying()) as b:
        with b.agent.events.around(REQUEST_ERROR, once_more):
            assert await ask(b, failure("RATE_LIMIT", after=60_001), "Hi") == ("completed", [])


async def test_the_wait_is_announced_and_can_be_cancelled(bench):
    notices = []
    async with bench(retrying()) as b:
        with (
            b.scope.events.on(NOTICE, notices.append),
            b.scope.events.on(NOTICE, lambda _: b.agent.cancel()),
            anyio.fail_after(50),
        ):
            assert await ask(b, failure("RATE_LIMIT", after=60_000)) == ("aborted", [60_000])
    assert notices == ["Retry 1 in 60.0 s, after: It broke."]
