import pytest

from dsh_batch_local import LocalConfig, LocalRunner
from dsh_cli import SHIPPED_PROFILES
from dsh_runtime import Blueprint
from dsh_testing.suites.batch import BatchRunnerSuite, CountingMeter, Model


@pytest.fixture
def profile():
    return Blueprint.load("minimal", shipped=SHIPPED_PROFILES).profile


class TestLocal(BatchRunnerSuite):
    @pytest.fixture
    def runner(self):
        """One worker is this process, and the other is its child."""
        return LocalRunner(LocalConfig(workers=2))


class Unmetered(LocalRunner):
    def start(self, meter):
        return super().start(CountingMeter())


async def test_the_suite_fails_a_runner_that_ignores_the_meter(profile):
    case = BatchRunnerSuite().test_a_refused_call_is_never_made_and_gives_no_outcome
    with (model := Model(profile)).server, pytest.raises(AssertionError):
        await case(Unmetered(LocalConfig()), model)
