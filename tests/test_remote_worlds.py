"""The whole conformance kit, on each shipped world. tools/matrix turns these runs into a page."""

import subprocess
import sys
from contextlib import ExitStack

import pytest

import dsh_harness
from dsh_fs import FileSystem
from dsh_remote_testing import far_side, in_private_network, privately
from dsh_sandbox import Sandbox
from dsh_shell import Shell
from dsh_subprocess import Subprocess
from dsh_testing.suites.fs import ConfiningFileSystemSuite, FileSystemSuite
from dsh_testing.suites.sandbox import SandboxSuite
from dsh_testing.suites.shell import ShellSuite
from dsh_testing.suites.subprocess import SubprocessSuite
from dsh_testing.suites.world import ConfinedWorldSuite, WorldSuite

pytestmark = pytest.mark.only_on("linux")

LOCAL = {"local": "local", "sandboxed": "default"}
CONFINED = ["sandboxed", "paramiko", "openssh", "unshare"]
UNCONFINED = ["local", *(["e2b"] if in_private_network() else [])]
EVERY = CONFINED + UNCONFINED


def on(kinds, quick=()):
    slow = pytest.mark.slow
    each = [pytest.param(kind, marks=() if kind in quick else slow) for kind in kinds]
    return pytest.mark.parametrize("kind", each)


@pytest.fixture(scope="module")
def far_sides():
    """Each is started when it is first asked for."""
    with ExitStack() as running:

        class Sides(dict):
            def __missing__(self, kind):
                self[kind] = running.enter_context(far_side(kind, SubprocessSuite.environment))
                return self[kind]

        yield Sides()


@pytest.fixture
def place(kind, far_sides, tmp_path, monkeypatch, request):
    """A profile, the settings that give it an empty workspace, and a back door to that."""
    request.node.user_properties.append(("world", kind))
    if kind in LOCAL:
        profile, settings, env = LOCAL[kind], {}, SubprocessSuite.environment
        files = tmp_path.resolve() / "here"
    else:
        side = far_sides[kind]
        cwd = side.machine.workspace()
        profile, settings, env = side.profile, side.settings(cwd), side.env
        files = side.machine.peek(cwd)
    (tmp_path / "here").mkdir()
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    return profile, settings, files


class InWorld:
    python = "/usr/bin/python3"

    @pytest.fixture
    async def world(self, place, tmp_path):
        profile, settings, _ = place
        async with dsh_harness.open(profile, cwd=tmp_path / "here", set=settings) as harness:
            yield harness.scope

    @pytest.fixture
    def fs(self, world):
        return world.get(FileSystem)

    @pytest.fixture
    def processes(self, world):
        return world.get(Subprocess)

    @pytest.fixture
    def sandbox(self, world):
        return world.get(Sandbox)

    @pytest.fixture
    def shell(self, world):
        return world.get(Shell)


@on(UNCONFINED)
class TestFiles(InWorld, FileSystemSuite):
    pass


@on(CONFINED, quick=["paramiko"])
class TestFilesConfined(InWorld, ConfiningFileSystemSuite):
    pass


@on(EVERY, quick=["paramiko"])
class TestProcesses(InWorld, SubprocessSuite):
    pass


@on(EVERY)
class TestShell(InWorld, ShellSuite):
    pass


@on(CONFINED)
class TestSandbox(InWorld, SandboxSuite):
    pass


@on(UNCONFINED)
class TestWorld(InWorld, WorldSuite):
    pass


@on(CONFINED)
class TestWorldConfined(InWorld, ConfinedWorldSuite):
    pass


if not in_private_network():

    @pytest.mark.slow
    @pytest.mark.timeout(1500)
    def test_the_emulated_world_conforms():
        argv = [sys.executable, "-m", "pytest", "-q", "-m", "", "-k", "e2b", __file__]
        done = subprocess.run(privately(argv), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
