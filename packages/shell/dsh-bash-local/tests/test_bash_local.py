import math
import sys

import pytest

from dsh_bash_local import BashConfig, bash_local
from dsh_kernel import DshError, Mount, Wrapper
from dsh_sandbox import Policy, SandboxUnavailableError
from dsh_shell import Command, Shell
from dsh_subprocess import ExecutableNotFoundError, Subprocess
from dsh_subprocess_local import subprocess_local
from dsh_testing.suites.shell import ShellSuite

PROCESSES = Mount("subprocess", subprocess_local)


@pytest.fixture
async def b(bench):
    async with bench(PROCESSES, Mount("shell", bash_local, BashConfig(grace=0.1))) as b:
        yield b


@pytest.fixture
def shell(b):
    return b.scope.get(Shell)


class TestBashLocal(ShellSuite):
    python = sys.executable


async def test_a_session_gives_its_id_and_temp_directory(b, shell):
    session = b.agent.session
    command = Command("echo $DSH_SESSION_ID $TMPDIR", session=session, env={"DSH_SESSION_ID": "x"})
    temp = await b.scope.get(Subprocess).temp_directory(session.id)
    assert (await shell.run(command)).output == f"{session.id} {temp}\n"


async def test_a_script_that_starts_with_a_dash_is_not_an_option(shell):
    assert (await shell.run(Command("--version"))).code == 127


async def test_trapping_term_can_time_out_and_succeed(bench):
    command = "trap 'echo bye; exit 0' TERM; sleep 60 & wait"
    async with bench(PROCESSES, Mount("shell", bash_local, BashConfig(grace=10))) as b:
        done = await b.scope.get(Shell).run(Command(command, timeout=1))
    assert (done.timed_out, done.code, done.output) == (True, 0, "bye\n")


async def test_timeouts_have_a_default_and_a_cap(shell):
    given = [shell.resolve(Command("", timeout)).timeout for timeout in (None, 5, 601, math.inf)]
    assert given == [120, 5, 600, 600]
    for timeout in (0, -1, math.nan):
        with pytest.raises(DshError, match="more than 0"):
            await shell.run(Command("true", timeout))


@pytest.mark.parametrize("timeout", [0, -1, math.nan])
async def test_a_started_command_needs_no_usable_timeout(shell, timeout):
    async with shell.start(Command("exit 3", timeout)) as running:
        assert (await running.wait()).code == 3


async def test_what_a_wrapper_resolves_is_what_runs(shell):
    class AddsAVariable(Wrapper[Shell]):
        def resolve(self, command):
            return super().resolve(command)._replace(env={"WORD": "given"})

    class CutsShort(Wrapper[Shell]):
        def resolve(self, command):
            return super().resolve(command)._replace(timeout=0.01)

    assert (await AddsAVariable(shell).run(Command("echo $WORD"))).output == "given\n"
    assert (await Wrapper[Shell](CutsShort(shell)).run(Command("sleep 1000"))).timed_out


async def test_a_policy_is_refused_rather_than_ignored(shell, tmp_path):
    narrow, full = (
        Policy(mode, str(tmp_path), str(tmp_path)) for mode in ("read-only", "danger-full-access")
    )
    with pytest.raises(SandboxUnavailableError, match="bash-sandbox"):
        await shell.run(Command("touch ran", policy=narrow))
    assert not (tmp_path / "ran").exists()
    assert (await shell.run(Command("true", policy=full))).code == 0


async def test_a_missing_bash_is_named(bench):
    async with bench(PROCESSES, Mount("shell", bash_local, BashConfig(program="bush"))) as b:
        with pytest.raises(ExecutableNotFoundError, match="bush"):
            await b.scope.get(Shell).run(Command("true"))
