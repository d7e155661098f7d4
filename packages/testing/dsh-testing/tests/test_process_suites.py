"""Providers with one fault each fail the process and shell suites."""

import os
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

import pytest

from dsh_process_tree import Supervisor
from dsh_shell_runner import BashConfig, ShellRunner, bash
from dsh_subprocess import Collect, Exit
from dsh_subprocess_local import LocalSubprocess
from dsh_testing.suites.shell import ShellSuite
from dsh_testing.suites.subprocess import SubprocessSuite


class LeaksSecrets(LocalSubprocess):
    def spawn(self, spawn):
        return super().spawn(replace(spawn, env={**os.environ, **spawn.env}))


class KeepsEverything(LocalSubprocess):
    def spawn(self, spawn):
        return super().spawn(replace(spawn, stdout=Collect(10**9)))


class JoinsArguments(LocalSubprocess):
    def spawn(self, spawn):
        return super().spawn(replace(spawn, argv=(*spawn.argv[:6], " ".join(spawn.argv[6:]))))


class SharesTemp(LocalSubprocess):
    async def temp_directory(self, session_id):
        return await super().temp_directory("everyone")


class LeavesChildren(LocalSubprocess):
    @asynccontextmanager
    async def spawn(self, spawn):
        yield await self.later.enter_async_context(super().spawn(spawn))


class NumbersSignals(LocalSubprocess):
    @asynccontextmanager
    async def spawn(self, spawn):
        async with super().spawn(spawn) as process:
            ended = await process.wait()

            async def wait():
                return Exit(137) if ended.signal else ended

            process.wait = wait
            yield process


class IgnoresDirectory(ShellRunner):
    def launch(self, request):
        return super().launch(request._replace(cwd=self.cwd))


class DropsInput(ShellRunner):
    def launch(self, request):
        return super().launch(request._replace(stdin=None))


class Uncapped(ShellRunner):
    def resolve(self, command):
        return super().resolve(command)._replace(timeout=command.timeout or 1)


class OnlyClaimsToConfine(ShellRunner):
    sandbox_mode = "workspace-write"


@pytest.fixture
async def build(tmp_path, monkeypatch):
    for name, value in SubprocessSuite.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(SubprocessSuite, "python", sys.executable)
    monkeypatch.setattr(ShellSuite, "python", sys.executable)
    supervisor = Supervisor((), print)

    def build(kind):
        processes = kind(supervisor, str(tmp_path.resolve()))
        processes.later = later
        return processes

    async with AsyncExitStack() as later:
        later.push_async_callback(supervisor.close)
        yield build


@pytest.mark.parametrize(
    ("broken", "test", "options"),
    [
        (LeaksSecrets, "test_secrets_are_scrubbed_unless_given", ()),
        (KeepsEverything, "test_long_output_keeps_head_and_tail", ()),
        (JoinsArguments, "test_arguments_stay_text", (False,)),
        (SharesTemp, "test_each_session_has_one_private_directory", ()),
        (LeavesChildren, "test_the_tree_ends_with_the_block_not_the_leader", ()),
        (LeavesChildren, "test_cancellation_ends_the_tree", ()),
        (NumbersSignals, "test_a_signal_is_not_an_exit_code", ()),
    ],
)
async def test_a_broken_process_provider_fails(build, broken, test, options):
    with pytest.raises(AssertionError):
        await getattr(SubprocessSuite(), test)(build(broken), *options)


@pytest.mark.parametrize(
    ("shell", "processes", "test"),
    [
        (IgnoresDirectory, LocalSubprocess, "test_a_directory_is_relative_to_the_workspace"),
        (Uncapped, LocalSubprocess, "test_resolve_fills_every_default_and_applies_the_caps"),
        (DropsInput, LocalSubprocess, "test_takes_input_and_variables"),
        (OnlyClaimsToConfine, LocalSubprocess, "test_says_whether_it_confined"),
        (ShellRunner, KeepsEverything, "test_long_output_is_cut_and_spilled"),
        (ShellRunner, LeavesChildren, "test_nothing_outlives_a_finished_command"),
        (ShellRunner, LeavesChildren, "test_cancellation_ends_the_tree"),
    ],
)
async def test_a_broken_shell_fails(build, shell, processes, test):
    config = BashConfig(grace=0.1)
    with pytest.raises(AssertionError):
        await getattr(ShellSuite(), test)(shell(config, bash(config), build(processes)))
