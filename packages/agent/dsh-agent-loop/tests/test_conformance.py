import pytest

from dsh_testing.suites.agent_loop import AgentLoopSuite


class TestDefaultLoop(AgentLoopSuite):
    @pytest.fixture
    async def scope(self, bench):
        async with bench() as b:
            yield b.scope
