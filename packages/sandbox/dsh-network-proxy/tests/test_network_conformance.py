from contextlib import asynccontextmanager

import pytest

from dsh_network import Network
from dsh_sandbox import SandboxPolicy
from dsh_shell import Shell
from dsh_testing.suites.network import NetworkSuite, Subject

pytestmark = pytest.mark.only_on("linux")


class TestProxy(NetworkSuite):
    @pytest.fixture(params=["bubblewrap", "landlock"])
    def subject(self, confined, request):
        @asynccontextmanager
        async def subject(**rules):
            async with confined(backend=request.param, **rules) as b:
                yield Subject(*map(b.scope.get, (Network, SandboxPolicy, Shell)), b.agent.session)

        return subject
