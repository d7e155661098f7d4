"""The seam's suite. It needs the cluster of two_nodes.py, which runs it."""

import socket

import pytest

from dsh_batch import BatchRunner
from dsh_batch_ray import RayConfig, batch_ray
from dsh_cli import SHIPPED_PROFILES
from dsh_kernel import Mount, open_scope
from dsh_runtime import Blueprint
from dsh_testing.suites.batch import BatchRunnerSuite

# Ray's own, as it connects.
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::ResourceWarning")


class TestRay(BatchRunnerSuite):
    @pytest.fixture
    async def runner(self):
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
        async with open_scope(Mount("batch", batch_ray, RayConfig())) as scope:
            yield scope.get(BatchRunner)

    @pytest.fixture
    def profile(self):
        return Blueprint.load("minimal", shipped=SHIPPED_PROFILES).profile
