import sys

import anyio
import pytest

from dsh_sandbox import SandboxUnavailableError
from dsh_shell import Command, Shell
from dsh_testing.suites.shell import ShellSuite

WHICH_MODE = "echo ${CONFINED-none}"


@pytest.fixture
async def b(bench, confined_shell):
    async with bench(*confined_shell) as b:
        yield b


@pytest.fixture
def shell(b):
    return b.scope.get(Shell)


class TestOverAFakeRunner(ShellSuite):
    python = sys.executable


async def test_a_command_without_a_policy_gets_the_standing_one(b, shell, sandboxing):
    sandboxing.set_mode(b.agent.session, "read-only")
    assert (await shell.run(Command(WHICH_MODE))).output == "workspace-write\n"
    assert (await shell.run(Command(WHICH_MODE, session=b.agent.session))).output == "read-only\n"


async def test_full_access_skips_the_sandbox(shell, sandboxing):
    policy = await sandboxing.resolve(mode="danger-full-access")
    done = await shell.run(Command(WHICH_MODE, policy=policy))
    assert (done.output, done.sandbox) == ("none\n", None)


@pytest.mark.parametrize(
    ("runner", "cause"),
    [
        (("sh", "-c", "echo no uid map >&2; exit 1"), "no uid map"),
        (("true",), "exited with 0"),
        (("no-such-runner",), "no-such-runner was not found"),
    ],
)
async def test_a_broken_runner_is_not_the_commands_failure(
    shell, sandboxing, tmp_path, runner, cause
):
    sandboxing.runner = runner
    with pytest.raises(SandboxUnavailableError, match=f"never ran.*{cause}"):
        await shell.run(Command("touch ran"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("script", "denied"),
    [
        ("echo Read-only file system >&2; exit 1", True),
        ("echo Read-only file system; exit 1", True),
        ("echo Read-only file system >&2", True),
        ("echo Read-only file system 2>&1 | tail", True),
        ("echo Read-only file system", False),
        ("echo Permission denied >&2; exit 1", False),
    ],
)
async def test_a_denial_is_an_error_in_the_runners_words(shell, script, denied):
    assert (await shell.run(Command(script))).sandbox.denied is denied


async def test_the_deadline_covers_confining(shell, sandboxing):
    sandboxing.confine = lambda spawn, policy: anyio.sleep_forever()
    done = await shell.run(Command("true", timeout=0.05))
    assert (done.timed_out, done.code, done.signal, done.output) == (True, None, None, "")


async def test_a_runner_that_is_stopped_while_it_sets_up_has_not_failed(shell, sandboxing):
    sandboxing.runner = ("sh", "-c", "exec sleep 60")
    assert (await shell.run(Command("true", timeout=0.2))).timed_out
    async with shell.start(Command("true")) as running:
        pass
    assert (await running.wait()).code != 0
