"""The real SDK against the emulator. This module runs itself again in a private network."""

import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest

from dsh_bash_local import bash_local
from dsh_e2b import E2bConfig, e2b
from dsh_fs import FileSystem, FsError
from dsh_fs_e2b import fs_e2b
from dsh_kernel import DshError, Events, Mount, open_scope, plugin, provider
from dsh_launch import NOTICE, Launch
from dsh_remote_testing import E2bEmulator, in_private_network, privately
from dsh_shell import Command, Shell
from dsh_subprocess_e2b import subprocess_e2b

pytestmark = pytest.mark.only_on("linux")


@pytest.fixture
def service(machine, monkeypatch):
    with E2bEmulator(machine) as emulator:
        for name, value in emulator.env.items():
            monkeypatch.setenv(name, value)
        emulator.notices = []
        yield emulator


@asynccontextmanager
async def opened(service, **settings):
    @provider(Launch)
    async def launch():
        yield Launch(Path(os.environ["DSH_HOME"]), Path.cwd())

    @plugin
    async def listener(events: Events):
        with events.on(NOTICE, service.notices.append):
            yield

    async with open_scope(
        Mount("launch", launch),
        Mount("notices", listener),
        Mount("e2b", e2b, E2bConfig(**settings)),
        Mount("fs", fs_e2b),
        Mount("subprocess", subprocess_e2b),
        Mount("shell", bash_local),
    ) as scope:
        yield scope.get(FileSystem), scope.get(Shell)


async def until(condition):
    with anyio.fail_after(60):
        while not condition():  # noqa: ASYNC110
            await anyio.sleep(0.01)


class Emulated:
    async def test_one_sandbox_is_shared_and_then_deleted(self, service, machine):
        async with opened(service, network=False) as (fs, shell):
            assert fs.cwd == f"{machine.env['HOME']}/workspace"
            assert fs.process_path_from_host_path(sys.executable) is None
            await shell.run(Command("cat > all", stdin=bytes(range(256)) * 4000))
            assert await fs.read_bytes("all", 1 << 20) == bytes(range(256)) * 4000
            assert service.api_key not in (await shell.run(Command("env"))).output
        [sandbox] = service.sandboxes.values()
        assert service.api_key not in str(sandbox.request)
        assert sandbox.request["allow_internet_access"] is False
        assert (sandbox.deleted, service.notices) == (True, [])

    async def test_it_is_renewed_while_in_use(self, service):
        async with opened(service, lifetime=6) as (fs, _):
            [sandbox] = service.sandboxes.values()
            await until(lambda: sandbox.renewals >= 2)
            assert (await fs.stat(".")).type == "directory"

    async def test_a_dead_helper_is_replaced(self, service):
        async with opened(service) as (fs, shell):
            with pytest.raises(DshError, match="outcome is unknown"):
                await shell.run(Command("echo x >> n; kill -KILL $PPID; sleep 100"))
            assert (await fs.read_text("n", 9)).text == "x\n"

    async def test_a_sandbox_that_has_gone_is_not_replaced(self, service):
        async with opened(service) as (fs, _):
            [sandbox] = service.sandboxes.values()
            sandbox.delete()
            with pytest.raises(FsError):
                await fs.stat(".")
            with pytest.raises(FsError, match="restart dsh"):
                await fs.stat(".")
        assert (len(service.sandboxes), service.notices) == (1, [])

    @pytest.mark.parametrize(
        ("settings", "code", "words"),
        [
            ({"api_key": "e2b_" + "1" * 40}, "E2B_LOGIN_FAILED", "Set E2B_API_KEY"),
            ({"template": "none"}, "E2B_UNAVAILABLE", "template none not found"),
            ({"python": "none"}, "REMOTE_NO_PYTHON", "Install Python"),
        ],
    )
    async def test_a_failed_start_leaves_no_sandbox(self, service, settings, code, words):
        with pytest.raises(DshError, match=words) as raised:
            async with opened(service, **settings):
                pass
        assert raised.value.code == code
        assert all(sandbox.deleted for sandbox in service.sandboxes.values())

    async def test_a_missing_key(self, service, monkeypatch):
        monkeypatch.delenv("E2B_API_KEY")
        with pytest.raises(DshError, match="E2B_API_KEY is not set"):
            async with opened(service):
                pass


if in_private_network():

    class TestEmulated(Emulated):
        pass

else:

    def test_in_a_private_network():
        argv = privately([sys.executable, "-m", "pytest", "-q", __file__])
        done = subprocess.run(argv, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
