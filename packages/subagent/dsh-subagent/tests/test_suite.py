"""The conformance suite fails providers that break its promises."""

import anyio
import pytest

from dsh_subagent import External, Result
from dsh_testing.model_server import ModelServer
from dsh_testing.suites.subagent import SubagentSuite, Subject, obey


class Canned(External):
    """Never asks a model."""

    def __init__(self, result):
        self.result = result

    async def run(self, task, child):
        await anyio.lowlevel.checkpoint()
        return self.result


@pytest.mark.parametrize(
    ("check", "result"),
    [
        ("test_text_arrives_unchanged_in_both_directions", Result("completed", "made up")),
        ("test_a_failing_model_is_an_error_result", Result("error", diagnostic="broken")),
        ("test_a_child_ends_with_its_parent", Result("completed")),
    ],
)
async def test_a_broken_provider_fails(family, check, result):
    suite = SubagentSuite()
    suite.patience = 0.1
    async with family() as f:
        with (
            ModelServer(obey) as model,
            f.subagents.register("broken", Canned(result)),
            pytest.raises((AssertionError, TimeoutError)),
        ):
            await getattr(suite, check)(Subject(f.subagents, "broken", f.bench.handle), model)
