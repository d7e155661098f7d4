"""Compaction against a strict scripted server, through the Python API and the real command."""

from itertools import count
from pathlib import Path

import pytest
from anyio.from_thread import BlockingPortal

import dsh_harness
from dsh_compaction import Compaction, CompactionEnded
from dsh_kernel import DshError, task_group
from dsh_llm import Usage
from dsh_session import HistoryRewound, TurnStarted, UsageCharged
from dsh_testing.model_server import ROUTES, ModelServer, call, calls, http_error, say

BUNDLES = (Path(__file__).parents[1] / "profiles/bundles").as_posix()
ENGLISH, CHINESE = "the quick fox ", "敏捷的狐狸跳过了懒狗"


class Model:
    """Works for `steps` steps, and summarises when asked to. It counts like a real tokenizer."""

    def __init__(self, steps, size=300, width=1, summary="Notes so far.", limit=None):
        self.left, self.size, self.width, self.summary, self.limit = (
            steps,
            size,
            width,
            summary,
            limit,
        )
        self.summaries, self.turns = [], []

    def __call__(self, seen):
        wide = sum(ord(character) > 127 for character in seen.text)
        usage = Usage(input_tokens=len(seen.raw) // 4 + wide * 3 // 4, output_tokens=9)
        assert usage.input_tokens <= (self.limit or usage.input_tokens)
        if "replaced by your summary" in seen.prompts[-1]:
            self.summaries.append(seen)
            return say(self.summary, usage=usage) if isinstance(self.summary, str) else self.summary
        self.turns.append(seen)
        if not self.left:
            return say("Done", usage=usage)
        self.left -= 1
        size = self.size(self.left) if callable(self.size) else self.size
        return calls(*[call("emit", size=size)] * self.width).using(usage)


@pytest.fixture
def start(tmp_path, monkeypatch):
    profile = tmp_path / "profile.toml"
    profile.write_text(f'extends = ["{BUNDLES}/core.toml", "{BUNDLES}/compaction.toml"]')

    def open_harness(server, wire="anthropic", **settings):
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        overrides = {f"compaction.{key}": value for key, value in settings.items()}
        return dsh_harness.open(profile, cwd=tmp_path, model=ROUTES[wire], set=overrides)

    return open_harness


def emitting(words=ENGLISH):
    async def emit(size: int) -> str:
        """Print some text."""
        return (words * size)[:size]

    return [emit]


def records(chat, kind):
    return [e.record for e in chat.agent.session.events if isinstance(e.record, kind)]


@pytest.mark.parametrize("keep", [0.0, 0.07, 0.16, 0.33, 0.5])
async def test_cuts_fall_between_whole_steps_at_every_keep_size(start, keep):
    model = Model(20, size=lambda left: 600 if left else 40_000, width=3)
    with ModelServer(model, window=5000) as server:
        async with start(server, "openai", window=5000, keep=keep) as harness:
            async with harness.agent(tools=emitting()) as chat:
                first = await chat.run("Keep these exact words")
                charged = records(chat, UsageCharged)
            async with harness.agent(resume=first.session_id, tools=emitting()) as chat:
                assert (await chat.run("And again")).text == "Done"
    assert (first.text, server.refusals) == ("Done", [])
    assert len(charged) >= 2
    assert all("Keep these exact words" in seen.text for seen in model.turns[:21])
    assert all(len(seen.results) >= 3 for seen in model.turns[1:21])


@pytest.mark.parametrize("words", [ENGLISH, CHINESE], ids=["english", "chinese"])
async def test_an_8k_window_is_never_overrun(start, words):
    model = Model(30, size=lambda left: [200, 1500, 900, 12_000][left % 4], limit=8192)
    with ModelServer(model) as server:
        async with start(server, "openai", window=8192) as harness:
            result = await harness.run(words, tools=emitting(words))
    assert result.text == "Done"
    assert 0 < len(model.summaries) < 15


async def test_a_summary_request_repeats_the_cached_prefix_and_is_charged(start):
    model = Model(25, size=1000)
    with ModelServer(model) as server:
        async with start(server, "openai", window=8192, instructions="Keep the ports.") as harness:
            result = await harness.run("Work", tools=emitting())
    asked = model.summaries[0]
    before = server.requests[server.requests.index(asked) - 1]
    assert (asked.system, asked.tools) == (before.system, before.tools)
    assert asked.messages[:-1] == before.messages[: len(asked.messages) - 1]
    assert asked.prompts[-1].endswith("Keep the ports.")
    assert result.usage.output_tokens == 9 * len(server.requests)


async def test_pruning_alone_asks_for_no_summary(start):
    model = Model(4, size=lambda left: 25_000 if left > 1 else 7000)
    with ModelServer(model) as server:
        async with start(server, "openai", window=20_000) as harness:
            await harness.run("Work", tools=emitting())
    assert not model.summaries
    assert ["left out" in text for text in model.turns[-1].results] == [True, True, False, False]


async def long_session(start):
    with ModelServer(Model(0)) as server:
        async with start(server) as harness, harness.agent() as chat:
            for number in range(10):
                result = await chat.run(f"Part {number}: {ENGLISH * 1150}")
    assert len(server.requests[-1].raw) > 160_000
    return result.session_id


@pytest.mark.parametrize("states_its_window", [True, False])
async def test_a_long_history_moves_to_a_small_model(start, states_its_window):
    session, model, refused = await long_session(start), Model(0), []

    def vague(seen):
        refused.extend([seen] * (len(seen.raw) > 32_000))
        return http_error(400, "prompt is too long") if len(seen.raw) > 32_000 else model(seen)

    with ModelServer(vague, window=8000 if states_its_window else None) as server:
        async with start(server, "openai") as harness, harness.agent(resume=session) as chat:
            assert (await chat.run("Go on")).text == "Done"
    assert len(server.refusals + refused) <= (1 if states_its_window else 5)
    assert all(any(f"Part {n}:" in seen.text for seen in model.summaries) for n in range(9))
    assert "Notes so far." in model.summaries[-1].text
    assert model.turns[-1].prompts[-1] == "Go on"


@pytest.mark.parametrize(
    "summary",
    ["", say("Cut").truncated(), call("emit", size=1), http_error(401)],
    ids=["empty", "cut-off", "a-call", "refused"],
)
async def test_a_failed_summary_leaves_the_history_as_it_was(start, summary):
    session, model = await long_session(start), Model(0, summary=summary)
    with ModelServer(model, window=8000) as server:
        async with start(server, "openai") as harness, harness.agent(resume=session) as chat:
            before = chat.agent.session.derive_messages()
            result = await chat.run("Go on")
            assert chat.agent.session.derive_messages()[:-1] == before
            assert records(chat, CompactionEnded)[0].error
    assert result.error.code == "CONTEXT_WINDOW_EXCEEDED"
    assert len(model.summaries) <= 3


async def test_a_prompt_that_can_never_fit_does_not_end_the_session(start):
    with ModelServer(Model(0), window=4000) as server:
        async with start(server, "openai", window=4000) as harness, harness.agent() as chat:
            assert (await chat.run(ENGLISH * 5000)).error.code == "CONTEXT_WINDOW_EXCEEDED"
            assert (await chat.run("Something shorter")).text == "Done"


async def test_the_off_switch(start):
    model = Model(30, size=1000)
    with ModelServer(model, window=4000) as server:
        async with start(server, "openai", window=4000, automatic=False) as harness:
            result = await harness.run("Work", tools=emitting())
    assert (result.error.code, model.summaries) == ("CONTEXT_WINDOW_EXCEEDED", [])


async def test_on_demand_and_then_rewound(start):
    model = Model(3, size=2000)
    with ModelServer(model) as server:
        async with start(server) as harness, harness.agent(tools=emitting()) as chat:
            compaction, session = harness.get(Compaction), chat.agent.session
            with pytest.raises(DshError, match="nothing to compact"):
                await compaction.compact_now(chat.agent)
            await chat.run("Work")
            whole, last = session.derive_messages(), session.events[-1].seq
            before, after = await compaction.compact_now(chat.agent, "Keep the ports.")
            assert "Keep the ports." in model.summaries[0].prompts[-1]
            await chat.run("More")
            assert len(model.turns[-1].messages) == 2
            session.append(HistoryRewound(to=last))
            assert session.derive_messages() == whole
            assert after < 500 < 1500 < (await compaction.context_use(chat.agent)).tokens <= before


async def test_a_summary_that_is_no_shorter_is_not_used(start):
    with ModelServer(Model(0, summary=ENGLISH * 20)) as server:
        async with start(server) as harness, harness.agent() as chat:
            await chat.run("Hello")
            with pytest.raises(DshError, match="no shorter"):
                await harness.get(Compaction).compact_now(chat.agent)
            assert len(chat.agent.session.derive_messages()) == 2


async def test_busy_and_cancelled(start):
    with ModelServer(Model(0, summary=say("Slow").stalled())) as server:
        async with start(server) as harness, harness.agent() as chat:
            await chat.run(ENGLISH * 100)
            compact = harness.get(Compaction).compact_now
            async with task_group() as tasks:
                tasks.start_soon(compact, chat.agent)
                await server.until(lambda: server.stalled)
                with pytest.raises(DshError, match="when it is idle"):
                    await compact(chat.agent)
            assert records(chat, CompactionEnded)[0].error.code == "ABORTED"
            assert len(chat.agent.session.derive_messages()) == 2


async def test_a_rewind_during_a_summary_wins(start):
    async def rewind():
        events = chat.agent.session.events
        to = next(event.seq for event in events if isinstance(event.record, TurnStarted))
        chat.agent.session.append(HistoryRewound(to=to))

    def summary(_):
        portal.call(rewind)
        return "Notes"

    with ModelServer(["Done", summary]) as server:
        async with BlockingPortal() as portal, start(server) as harness, harness.agent() as chat:
            await chat.run(ENGLISH * 100)
            with pytest.raises(DshError, match="changed meanwhile"):
                await harness.get(Compaction).compact_now(chat.agent)
            assert not chat.agent.session.derive_messages()


@pytest.mark.parametrize("steps", [40, pytest.param(500, marks=pytest.mark.slow)])
def test_a_long_session_finishes_on_a_16k_window(dsh, tmp_path, steps):
    profile = tmp_path / "profile.toml"
    profile.write_text(
        f'extends = ["local", "{BUNDLES}/compaction.toml"]\nllm-deepseek.window = 16000'
    )
    numbers = count()

    def model(seen):
        if "replaced by your summary" in seen.prompts[-1]:
            return "Counting."
        assert "Count to the end" in seen.text
        number = next(numbers)
        return call("bash", command=f"seq 500; echo {number} >> ran") if number < steps else "Done"

    with ModelServer(model, window=16_000) as server:
        done = dsh("run", "Count to the end", "--profile", profile, server=server)
    assert (done.stdout, server.refusals) == ("Done\n", [])
    assert (dsh.workspace / "ran").read_text().split() == list(map(str, range(steps)))
    assert steps // 20 <= done.stderr.count("Compacted the history") <= steps // 6
