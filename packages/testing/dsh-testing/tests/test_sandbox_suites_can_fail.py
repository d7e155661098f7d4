"""Each provider here is broken in one way, and the kit must notice."""

import os
import sys
from dataclasses import replace

import pytest

from dsh_fs import FileSystem
from dsh_fs_local import fs_local
from dsh_kernel import Mount
from dsh_sandbox import Sandbox
from dsh_sandbox_local import SandboxConfig, sandbox_local
from dsh_subprocess import Subprocess
from dsh_subprocess_local import subprocess_local
from dsh_testing.suites._arena import Arena
from dsh_testing.suites.sandbox import SandboxSuite
from dsh_testing.suites.world import ConfinedWorldSuite

pytestmark = pytest.mark.only_on("linux")


class Broken(Sandbox):
    def __init__(self, real, fault):
        self.real, self.fault = real, fault

    async def confine(self, spawn, policy):
        return await self.fault(self.real, spawn, policy)


def ignoring(**fields):
    return lambda real, spawn, policy: real.confine(spawn, replace(policy, **fields))


async def unwrapped(real, spawn, policy):
    return replace(await real.confine(spawn, policy), spawn=spawn)


async def deaf_to_denials(real, spawn, policy):
    return replace(await real.confine(spawn, policy), denial_signatures=())


@pytest.fixture
async def world(bench):
    async with bench(
        Mount("subprocess", subprocess_local),
        Mount("sandbox", sandbox_local, SandboxConfig(backend="bubblewrap")),
        Mount("fs", fs_local),
    ) as b:
        yield b.scope


@pytest.fixture
async def arena(world):
    return await Arena(world.get(Subprocess), os.path.realpath(sys.executable)).build()


@pytest.mark.parametrize(
    ("fault", "test", "arguments"),
    [
        (unwrapped, "test_a_write_outside_changes_nothing", ["symlink"]),
        (unwrapped, "test_modes_outside_cannot_change", []),
        (unwrapped, "test_the_hosts_unix_sockets_are_out_of_reach", [False]),
        (unwrapped, "test_other_processes_are_out_of_reach", []),
        (unwrapped, "test_a_command_cannot_imitate_a_runner_failure", []),
        (deaf_to_denials, "test_a_write_outside_changes_nothing", ["create"]),
        (ignoring(mode="workspace-write"), "test_read_only_allows_no_write", ["new"]),
        (ignoring(protected=()), "test_protected_paths_cannot_be_changed", ["rename-parent"]),
        (ignoring(deny_read=()), "test_a_denied_secret_cannot_be_read", ["file"]),
        (ignoring(allow_read=()), "test_everything_else_can_be_read", []),
        (ignoring(network=True), "test_the_network_is_off_unless_allowed", []),
        (ignoring(network=True), "test_each_session_has_its_own_loopback", []),
        (ignoring(writable_roots=()), "test_the_workspace_and_writable_roots_can_be_written", []),
    ],
)
async def test_a_broken_sandbox_fails(world, arena, fault, test, arguments):
    arena.sandbox = Broken(world.get(Sandbox), fault)
    with pytest.raises(AssertionError):
        await getattr(SandboxSuite(), test)(arena, *arguments)


async def test_a_gap_that_is_not_reported_fails(world, arena):
    suite, arena.sandbox = SandboxSuite(), world.get(Sandbox)
    suite.gaps = {"metadata": "modes"}
    with pytest.raises(AssertionError):
        await suite.test_modes_outside_cannot_change(arena)


class Lawless:
    """Files that ignore the policy, and may lie in another place than the processes."""

    def __init__(self, real, cwd):
        self.real, self.cwd = real, cwd

    def __getattr__(self, name):
        method = getattr(self.real, name)
        return lambda path, *rest, policy: method(os.path.join(self.cwd, path), *rest)


async def test_files_that_ignore_the_policy_fail(world, arena):
    fs, sandbox = Lawless(world.get(FileSystem), arena.processes.cwd), world.get(Sandbox)
    with pytest.raises(AssertionError):
        await ConfinedWorldSuite().test_both_allow_the_same_reads(
            fs, sandbox, arena, "token", False
        )
    with pytest.raises(AssertionError):
        await ConfinedWorldSuite().test_both_allow_the_same_writes(
            fs, sandbox, arena, "workspace-write", "outside/file", False
        )


async def test_a_split_world_fails(world, arena, tmp_path_factory):
    fs = Lawless(world.get(FileSystem), str(tmp_path_factory.mktemp("elsewhere")))
    with pytest.raises(AssertionError):
        await ConfinedWorldSuite().test_a_process_sees_a_written_file(fs, arena)
