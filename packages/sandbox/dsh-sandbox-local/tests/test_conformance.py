"""Each backend runs the kit."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from dsh_fs import FileSystem
from dsh_fs_sandbox import fs_sandbox
from dsh_kernel import Mount, open_scope, provider
from dsh_launch import Launch
from dsh_sandbox import Sandbox
from dsh_sandbox_local import SandboxConfig, sandbox_local
from dsh_sandbox_policy import sandbox_policy
from dsh_subprocess import Subprocess
from dsh_subprocess_local import subprocess_local
from dsh_testing.suites.sandbox import PortableSandboxSuite, SandboxSuite
from dsh_testing.suites.world import ConfinedWorldSuite, WorldSuite

NOBODY = 65534


def landlock_abi():
    import ctypes

    return ctypes.CDLL(None).syscall(*map(ctypes.c_long, (444, 0, 0, 1)))


class Local:
    python = os.path.realpath(sys.executable)

    @pytest.fixture
    async def scope(self, tmp_path):
        @provider(Launch)
        async def launch():
            yield Launch(Path(os.environ["DSH_HOME"]), tmp_path.resolve())

        async with open_scope(
            Mount("launch", launch),
            Mount("subprocess", subprocess_local),
            Mount("sandbox", sandbox_local, SandboxConfig(backend=self.backend)),
            Mount("sandbox-policy", sandbox_policy),
            Mount("fs", fs_sandbox),
        ) as scope:
            yield scope

    @pytest.fixture
    def processes(self, scope):
        return scope.get(Subprocess)

    @pytest.fixture
    def sandbox(self, scope):
        return scope.get(Sandbox)

    @pytest.fixture
    def fs(self, scope):
        return scope.get(FileSystem)


@pytest.mark.only_on("linux")
class TestBubblewrap(Local, SandboxSuite, ConfinedWorldSuite):
    backend = "bubblewrap"

    async def test_it_has_no_gaps(self, arena):
        assert (await arena.run("pass")).confined.gaps == ()


@pytest.mark.only_on("linux")
class TestLandlock(Local, SandboxSuite, ConfinedWorldSuite):
    backend = "landlock"

    @property
    def gaps(self):
        gaps = {"protected": "hooks and config", "metadata": "modes", "loopback": "loopback"}
        until = [("sockets", "Unix sockets", 9), ("processes", "signalled", 6)]
        return gaps | {name: words for name, words, abi in until if landlock_abi() < abi}


@pytest.mark.only_on("darwin")
class TestSeatbelt(Local, SandboxSuite, ConfinedWorldSuite):
    backend = "seatbelt"
    gaps = {"loopback": "loopback"}  # noqa: RUF012


@pytest.mark.only_on("win32")
class TestRestrictedToken(Local, PortableSandboxSuite, WorldSuite):
    backend = "windows"
    gaps = {  # noqa: RUF012
        "protected": "renamed",
        "secrets": "reads",
        "network": "network",
        "loopback": "loopback",
    }


def as_nobody(needed):
    """A command prefix. Mounts show `needed` to nobody, should they lie in root's own home."""
    closed = {each for path in needed for each in path.parents if not each.stat().st_mode & 1}
    prefix = ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL"]
    for folder in sorted(closed):
        prefix += ["--tmpfs", folder]
    for path in sorted(path for path in needed if closed & set(path.parents)):
        for folder in reversed(path.parents):
            prefix += ["--dir", folder]
        prefix += ["--ro-bind", path, path]
    return [*prefix, "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


if sys.platform == "linux" and os.geteuid() == 0:

    @pytest.mark.parametrize(
        "suite",
        [
            "TestBubblewrap",
            pytest.param("TestLandlock", marks=pytest.mark.slow),
            pytest.param("private folders", marks=pytest.mark.slow),
        ],
    )
    def test_the_kit_passes_for_an_ordinary_user(suite, pytestconfig):
        chosen = [f"{__file__}::{suite}"]
        if suite == "private folders":
            chosen = [pytestconfig.rootpath / "tests/test_private_folders.py", "-k", "not each_c"]
        needed = {Path(each).resolve() for each in (sys.base_prefix, pytestconfig.rootpath)}
        with tempfile.TemporaryDirectory() as home:
            shutil.chown(home, NOBODY, NOBODY)
            options = ["-q", "-p", "no:cacheprovider", f"--basetemp={home}/t"]
            done = subprocess.run(
                [
                    *as_nobody(needed),
                    sys.executable,
                    "-m",
                    "pytest",
                    *options,
                    *chosen,
                ],
                env={"PATH": "/usr/bin:/bin", "HOME": home},
                cwd=home,
                capture_output=True,
                text=True,
            )
        assert done.returncode == 0, done.stdout + done.stderr
