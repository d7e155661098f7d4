"""What every provider of `BatchRunner` must do."""

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import anyio
import pytest
from typing_extensions import override

from dsh_agent import Limits
from dsh_batch import PATCH, TRANSCRIPT, Attempt, BatchRunner, Folder, Meter, Outcome, Task
from dsh_kernel import task_group
from dsh_llm import Usage
from dsh_profile import Profile
from dsh_testing.model_server import Answer, ModelServer, Raw, Seen, call, http_error, say

_A_DOLLAR = Usage(input_tokens=1_000_000, output_tokens=1)


class CountingMeter(Meter):
    def __init__(self, allowed: int = 1000) -> None:
        self.allowed = allowed
        self.admitted = 0
        self.charges: list[float | None] = []

    @override
    async def admit(self) -> bool:
        self.admitted += (granted := self.admitted < self.allowed)
        return granted

    @override
    async def charge(self, cost: float | None) -> None:
        self.charges.append(cost)


class Model:
    """Runs a prompt such as `$ ls` as a command. `Meet`, `Stall` and `Fail` do as they say."""

    def __init__(self, profile: Profile) -> None:
        self.server = ModelServer(self._answer)
        self._profile = profile
        self._meeting = threading.Barrier(4, timeout=60)

    def attempt(self, task: Task) -> Attempt:
        """The settings carry the address and the key, as a worker may have another environment."""
        settings = {
            "model": "openai/scripted",
            "llm-openai.base_url": self.server.env["OPENAI_BASE_URL"],
            "llm-openai.api_key": self.server.key,
            "llm-openai.price": {"input": 1.0, "output": 0.0},
        }
        return Attempt(task, 1, "openai/scripted", self._profile.overridden(settings), Limits())

    def _answer(self, seen: Seen) -> Answer | Raw:
        if "Fail" in seen.prompts:
            return http_error(400, "Not today")
        if "Stall" in seen.prompts:
            return say("Wait").stalled()
        if "Meet" in seen.prompts:
            self._meeting.wait()
        scripts = [text[2:] for text in seen.prompts if text.startswith("$ ")]
        if seen.results or not scripts:
            return say("Done.", usage=_A_DOLLAR)
        return call("bash", command=scripts[0], description="As told").using(_A_DOLLAR)


class BatchRunnerSuite:
    """Give the fixtures `runner`, and `profile`: one with `bash` and the slot `llm-openai`.

    The model is served on loopback. Each case runs several attempts, to reach several workers.
    """

    @pytest.fixture
    def model(self, profile: Profile) -> Iterator[Model]:
        model = Model(profile)
        with model.server:
            yield model

    async def test_each_attempt_gets_a_copy_and_brings_back_its_files(
        self, runner: BatchRunner, model: Model, tmp_path: Path
    ) -> None:
        (project := tmp_path / "project").mkdir()
        (project / "check").write_text('#!/bin/sh\ntest -L link && test "$(cat notes)" = good\n')
        (project / "check").chmod(0o755)
        (project / "link").symlink_to("check")
        tasks = [
            Task(word, f"$ echo {word} >> notes", Folder(project), "touch ready", "./check")
            for word in ("good", "bad", "good")
        ]
        outcomes = await _run(runner, CountingMeter(), [model.attempt(task) for task in tasks])
        assert _verdicts(outcomes) == ["passed", "failed", "passed"]
        for task, outcome in zip(tasks, filter(None, outcomes), strict=True):
            assert (outcome.result.answer, outcome.result.steps) == ("Done.", 2)
            assert outcome.files[PATCH].endswith(f"@@ -0,0 +1 @@\n+{task.id}\n".encode())
            assert b"ready" not in outcome.files[PATCH]
            assert f"echo {task.id}".encode() in outcome.files["log.jsonl"]
            assert b"Done." in outcome.files[TRANSCRIPT]
        assert sorted(os.listdir(project)) == ["check", "link"]

    async def test_attempts_run_at_once(self, runner: BatchRunner, model: Model) -> None:
        outcomes = await _run(runner, CountingMeter(), [model.attempt(Task("a", "Meet"))] * 4)
        assert _verdicts(outcomes) == ["unverified"] * 4

    async def test_every_call_passes_the_meter_and_limits_hold(
        self, runner: BatchRunner, model: Model
    ) -> None:
        meter, free = CountingMeter(), model.attempt(Task("a", "$ true"))
        outcomes = await _run(runner, meter, [free, replace(free, limits=Limits(max_steps=1))])
        assert [each and each.result.reason for each in outcomes] == ["completed", "limit"]
        assert (len(model.server.requests), meter.admitted, meter.charges) == (3, 3, [1, 1, 1])

    async def test_a_refused_call_is_never_made_and_gives_no_outcome(
        self, runner: BatchRunner, model: Model
    ) -> None:
        attempts = [model.attempt(Task("a", "$ true"))] * 2
        assert await _run(runner, CountingMeter(allowed=1), attempts) == [None, None]
        assert len(model.server.requests) == 1

    async def test_a_crash_is_an_outcome(
        self, runner: BatchRunner, model: Model, tmp_path: Path
    ) -> None:
        tasks = [
            Task("model", "Fail"),
            Task("setup", "Hi", setup="false"),
            Task("workspace", "Hi", Folder(tmp_path / "gone")),
            Task("sound", "Hi", verify="true"),
        ]
        outcomes = await _run(runner, CountingMeter(), [model.attempt(task) for task in tasks])
        assert _verdicts(outcomes) == ["error", "error", "error", "passed"]
        for outcome, cause in zip(outcomes, ("Not today", "setup", "gone"), strict=False):
            assert cause in str(outcome and outcome.result.error)

    async def test_leaving_ends_what_still_runs(self, runner: BatchRunner, model: Model) -> None:
        async with runner.start(CountingMeter()) as run, task_group() as tasks:
            for _ in range(2):
                tasks.start_soon(run, model.attempt(Task("a", "Stall")))
            await model.server.until(lambda: model.server.stalled == 2)
        await model.server.until(lambda: not model.server.stalled)


async def _run(
    runner: BatchRunner, meter: Meter, attempts: Sequence[Attempt]
) -> list[Outcome | None]:
    outcomes: list[Outcome | None] = [None] * len(attempts)

    async def run_one(position: int) -> None:
        outcomes[position] = await run(attempts[position])

    async with runner.start(meter) as run, anyio.create_task_group() as tasks:
        for position in range(len(attempts)):
            tasks.start_soon(run_one, position)
    return outcomes


def _verdicts(outcomes: Sequence[Outcome | None]) -> list[str | None]:
    return [outcome.result.verdict if outcome else None for outcome in outcomes]
