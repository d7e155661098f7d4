"""What every subagent provider must do."""

from collections.abc import Iterator
from typing import NamedTuple

import anyio
import pytest

from dsh_agent import AgentHandle
from dsh_session import USAGE
from dsh_subagent import SUBAGENT_END, ChildEnded, Result, Subagents, Task
from dsh_testing.model_server import ModelServer, Seen, Step, http_error, say

_ANSWER = 'Größe: 「三」\n\n- "quoted" \\ {{braces}}'
_PROMPT = "--help $(touch x) 'é'\nsecond line"


class Subject(NamedTuple):
    subagents: Subagents
    provider: str
    parent: AgentHandle


def obey(seen: Seen) -> Step:
    """The children's model. It does what a word in the task says."""
    if "suite-fail" in seen.text:
        return http_error(400, "The model refuses.")
    if "suite-hang" in seen.text:
        return say("late").stalled(1)
    return "second" if "suite-second" in seen.text else _ANSWER


class SubagentSuite:
    """Subclass this, and add a fixture `subject` whose children talk to the fixture `model`."""

    pytestmark = pytest.mark.anyio
    server: type[ModelServer] = ModelServer
    patience = 90.0
    """Seconds for anything that should happen."""

    @pytest.fixture
    def model(self) -> Iterator[ModelServer]:
        with self.server(obey) as server:
            yield server

    async def run(self, subject: Subject, prompt: str) -> Result:
        task = Task(subject.parent.agent, prompt)
        return (await subject.subagents.run(subject.provider, task))[1]

    async def test_text_arrives_unchanged_in_both_directions(
        self, subject: Subject, model: ModelServer
    ) -> None:
        result = await self.run(subject, _PROMPT)
        assert (result.stop_reason, result.output) == ("completed", _ANSWER), result
        assert any(_PROMPT in seen.text for seen in model.requests)
        charged = subject.parent.agent.session.project(USAGE).total_tokens
        assert result.usage is None or result.usage.total_tokens == charged > 0

    async def test_runs_overlap_and_a_cancelled_one_is_gone(
        self, subject: Subject, model: ModelServer
    ) -> None:
        ended: list[ChildEnded] = []
        with subject.parent.agent.events.on(SUBAGENT_END, ended.append):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self.run, subject, "suite-hang")
                await model.until(lambda: model.stalled, self.patience)
                with anyio.fail_after(self.patience):
                    assert (await self.run(subject, "suite-second")).output == "second"
                tasks.cancel_scope.cancel()
        assert [each.result.stop_reason for each in ended] == ["completed", "aborted"]
        await model.until(lambda: not model.stalled, self.patience)

    async def test_a_failing_model_is_an_error_result(
        self, subject: Subject, model: ModelServer
    ) -> None:
        result = await self.run(subject, "suite-fail")
        assert model.requests, result
        assert result.stop_reason == "error", result
        assert result.diagnostic
        assert not (model.key and model.key in result.diagnostic)

    async def test_a_child_ends_with_its_parent(self, subject: Subject, model: ModelServer) -> None:
        subject.subagents.start(subject.provider, Task(subject.parent.agent, "suite-hang"))
        await model.until(lambda: model.stalled, self.patience)
        await subject.parent.dispose()
        await model.until(lambda: not model.stalled, self.patience)
