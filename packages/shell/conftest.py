"""A sandbox that goes through the motions, for testing how shells and tools react to one."""

from dataclasses import replace

import pytest

from dsh_bash_sandbox import BashConfig, bash_sandbox
from dsh_kernel import Mount, provider
from dsh_sandbox import Confined, Policy, Sandbox, SandboxPolicy
from dsh_subprocess import Subprocess
from dsh_subprocess_local import subprocess_local


class FakeSandboxing(Sandbox, SandboxPolicy):
    """Its runner only reports that it is ready, and sets CONFINED to the mode."""

    def __init__(self):
        self.runner = ("sh", "-c", 'printf ready >&3; exec "$@" 3>&-', "sh")
        self.network = False
        self.processes = None
        self._modes = {}

    async def confine(self, spawn, policy):
        env = {**spawn.env, "CONFINED": policy.mode}
        wrapped = replace(spawn, argv=self.runner + spawn.argv, env=env, report=True)
        return Confined(wrapped, "fake", (), ("read-only file system",))

    def mode(self, session=None):
        return self._modes.get(session and session.id, "workspace-write")

    def set_mode(self, session, mode):
        self._modes[session.id] = mode

    async def resolve(self, session=None, mode=None):
        temp = await self.processes.temp_directory(session.id if session else "none")
        return Policy(mode or self.mode(session), self.processes.cwd, temp, network=self.network)


@pytest.fixture
def sandboxing():
    return FakeSandboxing()


@pytest.fixture
def confined_shell(sandboxing):
    """The mounts of bash-sandbox over `sandboxing`."""

    @provider(Sandbox)
    async def sandbox():
        yield sandboxing

    @provider(SandboxPolicy)
    async def policy(processes: Subprocess):
        sandboxing.processes = processes
        yield sandboxing

    return (
        Mount("subprocess", subprocess_local),
        Mount("sandbox", sandbox),
        Mount("sandbox-policy", policy),
        Mount("shell", bash_sandbox, BashConfig(grace=0.1)),
    )
