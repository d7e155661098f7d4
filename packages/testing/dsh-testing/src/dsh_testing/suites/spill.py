"""What every `Spill` provider must do."""

import re

import pytest

from dsh_agent import Agent
from dsh_fs import FileSystem
from dsh_sandbox import SandboxPolicy
from dsh_spill import Spill

_LONG = "\n".join(f"test {n} {'FAILED' if n == 20_000 else 'passed'}" for n in range(40_000))


class SpillSuite:
    """Subclass this, and add a fixture `agent`: one whose scope has `Spill` and `FileSystem`."""

    pytestmark = pytest.mark.anyio

    @pytest.mark.parametrize("verbatim", [False, True])
    async def test_short_text_is_left_alone(self, agent: Agent, verbatim: bool) -> None:
        text = " é\r\n\n\tsame\n\tsame\n"
        assert await agent.scope.get(Spill).fit(agent.session, text, verbatim=verbatim) == text

    async def test_a_page_keeps_its_repeats_and_controls(self, agent: Agent) -> None:
        text = "a line of a \x1b[1mfile\n" * 1500
        assert await agent.scope.get(Spill).fit(agent.session, text, verbatim=True) == text

    @pytest.mark.parametrize("verbatim", [False, True])
    async def test_long_text_is_cut_and_saved(self, agent: Agent, verbatim: bool) -> None:
        spill, policies = agent.scope.get(Spill), agent.scope.find(SandboxPolicy)
        shown = await spill.fit(agent.session, _LONG, verbatim=verbatim)
        assert len(shown) < len(_LONG) // 4
        assert {"test 0 passed", "test 20000 FAILED", "test 39999 passed"} <= {*shown.split("\n")}
        assert await spill.fit(agent.session, shown) == shown
        (path,) = re.findall(r"full output: (.*)\]", shown)
        policy = await policies.resolve(agent.session) if policies else None
        saved = await agent.scope.get(FileSystem).read_text(path, 1 << 20, policy=policy)
        assert saved.text == _LONG

    async def test_saving_never_replaces_a_file(self, agent: Agent) -> None:
        spill = agent.scope.get(Spill)
        first = await spill.save(agent.session, "one", "name.log")
        assert first
        assert await spill.save(agent.session, "two", "name.log") != first
