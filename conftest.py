"""Rules for every test in the workspace."""

import os
import sys

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

MODEL_VARIABLES = ("DEEPSEEK_", "ANTHROPIC_", "OPENAI_")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def _private_environment(monkeypatch, tmp_path_factory):
    """Keep the developer's keys, proxies and dsh home out of reach."""
    for name in list(os.environ):
        if name.startswith(MODEL_VARIABLES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.setenv("DSH_HOME", str(tmp_path_factory.mktemp("dsh-home")))


def pytest_collection_modifyitems(config, items):
    def runs_here(item):
        return all(sys.platform in mark.args for mark in item.iter_markers("only_on"))

    config.hook.pytest_deselected(items=[item for item in items if not runs_here(item)])
    items[:] = filter(runs_here, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr}"
    return report
