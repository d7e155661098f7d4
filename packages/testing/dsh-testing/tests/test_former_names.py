"""A subclass that names a test as it was first released still overrides or skips that test."""

import re
import subprocess
import sys

import pytest

from dsh_testing.suites import fs, lsp, sandbox, session_persistence, shell, terminal, world

SUITES = [
    fs.FileSystemSuite,
    lsp.LspSuite,
    sandbox.PortableSandboxSuite,
    session_persistence.SessionPersistenceSuite,
    shell.ShellSuite,
    terminal.TerminalsSuite,
    world.WorldSuite,
]
FORMER, CURRENT = "test_b3_long_output_is_cut_and_spilled", "test_long_output_is_cut_and_spilled"
THIRD_PARTY = f"""
from abc import ABC

import pytest

from dsh_testing.suites.shell import ShellSuite

@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.fixture
def shell():
    class Unusable:
        async def run(self, command):
            raise NotImplementedError
    return Unusable()

REACHES_THE_SHELL = pytest.mark.xfail(raises=NotImplementedError, strict=True)

@REACHES_THE_SHELL
class TestUntouched(ShellSuite, ABC):
    pass

class TestOverridden(ShellSuite):
    async def {FORMER}(self, shell):
        with pytest.raises(NotImplementedError):
            await super().{FORMER}(shell)

class TestInherited(TestOverridden):
    pass

class TestSkipped(ShellSuite):
    @pytest.mark.skip
    async def {FORMER}(self):
        raise AssertionError

class TestDropped(ShellSuite):
    {FORMER} = None

class Drops:
    {FORMER} = None

class TestDroppedByAMixin(Drops, ShellSuite):
    pass

class TestDroppedLater(ShellSuite):
    pass

TestDroppedLater.{FORMER} = None

@REACHES_THE_SHELL
class TestBorrowed(ShellSuite):
    {FORMER} = ShellSuite.{FORMER}
"""


@pytest.mark.parametrize("chosen", ["long_output", FORMER])
def test_pytest_runs_what_a_subclass_says_under_a_former_name(tmp_path, chosen):
    (tmp_path / "test_theirs.py").write_text(THIRD_PARTY)
    command = [sys.executable, "-m", "pytest", "-v", "-k", chosen]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    assert re.findall(r"(?m)^test_theirs.py::(\w+)::(\w+)\S* (\w+)", done.stdout) == [
        ("TestUntouched", CURRENT, "XFAIL"),
        ("TestOverridden", FORMER, "PASSED"),
        ("TestInherited", FORMER, "PASSED"),
        ("TestSkipped", FORMER, "SKIPPED"),
        ("TestBorrowed", FORMER, "XFAIL"),
    ]


@pytest.mark.parametrize("suite", SUITES)
def test_each_former_name_leads_to_the_test_that_it_named(suite):
    (base,) = suite.__bases__
    formers = [name for name in vars(base) if name.startswith("test_")]
    assert formers
    for former in formers:
        assert getattr(suite, former).__name__.endswith(former.split("_", 2)[2])
