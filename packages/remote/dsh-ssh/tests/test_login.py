"""What the far side's start-up files add, and what they cannot break."""

import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest

from dsh_remote_testing import Machine, Sshd, python38
from dsh_ssh import Ssh

pytestmark = pytest.mark.only_on("linux")
ADD = 'PATH="$HOME/.local/bin:$PATH"\n'
PROFILES = {
    "sh": {".profile": ADD},
    "bash": {".bash_profile": ADD},
    "zsh": {".zprofile": ADD},
    "fish": {".config/fish/config.fish": "status is-login; and set -p PATH ~/.local/bin\n"},
    "tcsh": {".login": "set path = (~/.local/bin $path)\n"},
}


@pytest.fixture
def machine():
    with Machine(python38()) as machine:
        write(machine, {".local/bin/mine": "#!/bin/sh\necho mine\n"})
        yield machine


@pytest.fixture
def sshd(machine):
    with Sshd(machine) as sshd:
        yield sshd


def home(machine):
    return machine.peek(machine.env["HOME"])


def write(machine, files):
    for name, text in files.items():
        (path := home(machine) / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)


async def test_commands_get_the_login_path(connect, machine):
    write(machine, {".profile": ADD + "export OTHER=1"})
    async with connect() as world:
        assert (await world.run("mine; echo ${OTHER-unset}")).output == "mine\nunset\n"
        found = await world.processes.resolve_executable("mine")
        assert found == f"{machine.env['HOME']}/.local/bin/mine"
        given = await world.run("echo $PATH", env={"PATH": "/usr/bin:/bin"})
        assert (given.output, world.notices) == ("/usr/bin:/bin\n", [])


@pytest.mark.parametrize("use", ["command"])
class TestInAContainer:
    @pytest.fixture
    def enter(self, connect, machine):
        @asynccontextmanager
        async def enter(files, shell="bash", **settings):
            write(machine, files)
            machine.env["SHELL"] = shutil.which(shell) or shell
            async with connect(command=machine.enter, **{"login_timeout": 60, **settings}) as world:
                yield world

        return enter

    @pytest.mark.parametrize("shell", PROFILES)
    async def test_each_shell(self, enter, shell):
        async with enter(PROFILES[shell], shell) as world:
            assert ((await world.run("mine")).output, world.notices) == ("mine\n", [])

    @pytest.mark.parametrize(
        "more",
        [
            "head -c 5000000 /dev/urandom; head -c 5000000 /dev/urandom >&2",
            "set -xv",
            "read answer",
            "sleep 600 &",
            "yes &",
            "export PATH; exec zsh",
            "trap 'echo bye' EXIT",
        ],
    )
    async def test_an_unruly_profile(self, enter, more):
        async with enter({".profile": ADD + more}) as world:
            assert ((await world.run("mine")).output, world.notices) == ("mine\n", [])

    @pytest.mark.parametrize("shell", ["/usr/sbin/nologin", "/gone/bash", "relative"])
    async def test_a_user_without_a_shell_gets_the_profile_of_sh(self, enter, shell):
        async with enter({".profile": ADD}, shell) as world:
            assert (await world.run("mine")).output == "mine\n"

    async def test_the_images_own_path_keeps_its_place(self, enter, machine):
        machine.env["PATH"] = f"/first:{machine.env['PATH']}:/last"
        async with enter({".profile": "PATH=/mine:/usr/bin:/bin:/games"}) as world:
            path = (await world.run("echo $PATH")).output
        assert path == f"/mine:/first:{machine.root}/bin:/usr/bin:/bin:/games:/last\n"

    async def test_files_do_not_wait_for_a_slow_profile(self, enter, workspace):
        slow = f"until [ -e {workspace}/go ]; do sleep 0.01; done\n"
        async with enter({".profile": slow + ADD}) as world:
            await world.fs.write_text("go", "")
            assert (await world.run("mine")).output == "mine\n"

    async def test_a_profile_that_hangs_is_ended_and_named(self, enter, machine):
        hang = "trap '' TERM; echo $$ > ~/pid; sleep 600"
        async with enter({".profile": ADD + hang}, login_timeout=2) as world:
            assert (await world.run("echo $PATH")).output == machine.env["PATH"] + "\n"
            (notice,) = world.notices
            assert "-l` took more than 2 s" in notice
            assert "login_timeout" in notice
            pid = (home(machine) / "pid").read_text().strip()
            await world.until(lambda: not Path("/proc", pid).exists())

    async def test_a_profile_that_exits(self, enter):
        async with enter({".profile": "exit 1"}) as world:
            assert (await world.run("echo in")).output == "in\n"
            assert "ended before it ran a command" in world.notices[0]

    async def test_it_can_be_turned_off(self, enter, machine):
        async with enter({".profile": ADD + ": > ~/ran"}, login_timeout=0) as world:
            assert ((await world.run("mine")).code, world.notices) == (127, [])
        assert not (home(machine) / "ran").exists()

    async def test_the_login_runs_nothing_from_the_workspace(
        self, enter, machine, workspace, files
    ):
        for name in ("id", "hook", "python3"):
            (files / name).write_text(f"#!/bin/sh\n: > {workspace}/ran\n")
            (files / name).chmod(0o755)
        machine.peek(f"{machine.root}/link").symlink_to(workspace)
        (files / "out").symlink_to("/usr/bin")
        machine.env["PATH"] = f"{workspace}:{machine.root}/link:{workspace}/out:/usr/bin:/bin"
        machine.env["BASH_ENV"] = f"{workspace}/hook"
        profile = {".profile": f"id; echo $PATH > ~/seen; PATH={workspace}:$PATH"}
        for shell in ("bash", "sh"):
            async with enter(profile, shell) as world:
                assert await world.processes.resolve_executable("id") == f"{workspace}/id"
            assert workspace not in (home(machine) / "seen").read_text()
        assert not (files / "ran").exists()

    async def test_a_shell_in_the_workspace_is_refused(self, connect, machine, workspace, files):
        (files / "bash").symlink_to("/bin/bash")
        machine.env["SHELL"] = f"{workspace}/bash"
        write(machine, {".profile": ADD})
        async with connect(command=machine.enter) as world:
            assert (await world.run("mine")).code == 127
            assert f"{workspace}/bash is in the workspace" in world.notices[0]


# The job is left by the shell that sshd starts. It ends with the test's home.
JOB = "(while [ -e ~/.bashrc ]; do {}; done) &\n"


@pytest.fixture
def noisy(machine):
    """An sshd whose shell reads `.bashrc`, whichever shell the tests' user has."""
    with Sshd(machine, 'ForceCommand . ~/.bashrc; exec "$SSH_ORIGINAL_COMMAND"') as sshd:
        yield sshd.config_file


async def test_noise_in_the_middle_of_heavy_traffic(connect, machine, noisy, files):
    noise = r"printf 'hi\nW\0\0\0\2\377'; : > ~/printed"
    write(machine, {".bashrc": "trap '' PIPE\n" + JOB.format(noise)})
    (files / "big").write_bytes(content := os.urandom(8 << 20))
    async with connect(config_file=noisy) as world:
        for _ in range(3):
            (home(machine) / "printed").unlink(missing_ok=True)
            assert await world.fs.read_bytes("big", len(content)) == content
            await world.until((home(machine) / "printed").exists)
        assert ((await world.run("echo in")).output, world.notices) == ("in\n", [])


async def test_a_flood_on_stderr_does_not_stop_the_connection(connect, machine, noisy):
    flood = "if [ -e ~/go ]; then head -c 20000000 /dev/zero >&2; mv ~/go ~/done; fi; sleep 0.05"
    write(machine, {".bashrc": JOB.format(flood)})
    async with connect(config_file=noisy) as world:
        (home(machine) / "go").touch()
        await world.until((home(machine) / "done").exists)
        assert (await world.run("echo in")).output == "in\n"


async def test_a_job_that_holds_the_pipe_does_not_hold_up_the_end(connect, machine, noisy):
    write(machine, {".bashrc": JOB.format("sleep 0.05")})
    async with connect(config_file=noisy, lease=600) as world:
        channel = await world.scope.get(Ssh).channel()
        channel.tell("quit", {})
        with anyio.fail_after(60):
            await channel.ended.wait()
        assert (await world.run("echo in")).output == "in\n"
