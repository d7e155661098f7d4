import pytest

from dsh_kernel import Mount
from dsh_slash_registry import slash_registry
from dsh_testing.suites.slash import SlashCommandsSuite


class TestSlashRegistry(SlashCommandsSuite):
    @pytest.fixture
    async def agent(self, bench):
        async with bench(Mount("slash-commands", slash_registry)) as b:
            yield b.agent
