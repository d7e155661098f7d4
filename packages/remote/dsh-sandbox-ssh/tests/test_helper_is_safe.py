"""A confined command can neither disturb this helper nor become the next one."""

import pytest

from dsh_bash_sandbox import bash_sandbox
from dsh_fs import FsError
from dsh_kernel import Mount
from dsh_remote_testing import Machine, Relay, Sshd
from dsh_sandbox import SandboxPolicy
from dsh_sandbox_policy import PolicyConfig, sandbox_policy
from dsh_sandbox_ssh import SandboxConfig, sandbox_ssh
from dsh_subprocess import Collect, Spawn

pytestmark = pytest.mark.only_on("linux")

MEDDLE = """
import os, sys
for pid in sys.argv[1:]:
    for name in ["mem", "environ", *("fd/%d" % number for number in range(20))]:
        for flags in (os.O_RDONLY, os.O_WRONLY):
            try:
                os.open("/proc/%s/%s" % (pid, name), flags | os.O_NONBLOCK)
                print("opened", name)
            except OSError:
                pass
print(sorted(os.listdir("/proc/self/fd")))
"""


@pytest.fixture
def use():
    return "paramiko"


def confined(backend="auto", **policy):
    return [
        Mount("sandbox", sandbox_ssh, SandboxConfig(backend=backend)),
        Mount("policy", sandbox_policy, PolicyConfig(mode="workspace-write", **policy)),
        Mount("shell", bash_sandbox),
    ]


async def unconfined(world, script):
    spawn = Spawn(("sh", "-c", script), world.fs.cwd, 0.2, stdout=Collect(9999))
    async with world.processes.spawn(spawn) as process:
        await process.wait()
        return (await process.collected("stdout")).text


async def reconnected(world, relay):
    relay.cut()
    with pytest.raises(FsError):
        await world.fs.stat(".")


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
async def test_the_helper_and_its_connection_are_out_of_reach(connect, files, backend):
    (files / "meddle.py").write_text(MEDDLE)
    async with connect(*confined(backend)) as world:
        helper = (await unconfined(world, "echo $PPID")).strip()
        assert "opened fd/" in await unconfined(world, f"python3 meddle.py {helper}")
        done = await world.run(f"/usr/bin/python3 meddle.py {helper}; kill -0 {helper}")
        assert done.stdout.text == "['0', '1', '2', '3']\n"
        assert done.code or any("signalled" in gap for gap in done.sandbox.gaps)
        for path in (f"/proc/{helper}/mem", "/proc/self/environ", "/proc/self/fd/3"):
            with pytest.raises(FsError, match="hides other processes"):
                await world.fs.read_range(path, 0, 1)


async def test_output_cannot_forge_a_reply(connect):
    forged = r"""printf 'W\0\0\0\014\0\0\0\010{"id":9}' | tee /dev/stderr"""
    async with connect(*confined()) as world:
        done = await world.run(forged)
        assert done.stdout.text == done.stderr.text == 'W\0\0\0\x0c\0\0\0\x08{"id":9}'
        assert world.notices == []


async def test_the_workspace_cannot_supply_the_interpreter_or_a_module(connect):
    with Machine() as machine:
        cwd = machine.workspace()
        files = machine.peek(cwd)
        machine.peek(f"{machine.root}/link").symlink_to(f"{cwd}/bin")
        machine.env["PATH"] = f"{cwd}/bin:.::{machine.root}/link:{machine.env['PATH']}"
        machine.env["PYTHONPATH"] = cwd
        (files / "bin").mkdir()
        for name in ("python3", "bin/python3"):
            (files / name).write_text(f"#!/bin/sh\n: > {cwd}/ran\n")
            (files / name).chmod(0o755)
        for name in ("json", "sitecustomize", "dsh_host"):
            (files / f"{name}.py").write_text(f"open('{cwd}/ran', 'w')")
        with Sshd(machine) as sshd:
            async with connect(config_file=sshd.config_file, cwd=cwd) as world:
                assert (await world.fs.stat("ran")).type == "missing"


async def test_login_files_are_guarded_when_the_home_is_the_workspace(connect, machine):
    (bashrc := machine.peek(f"{machine.env['HOME']}/.bashrc")).write_text("# mine\n")
    async with connect(*confined(), cwd="~") as world:
        done = await world.run("echo ok > note && cat note; echo x >> .bashrc; rm .bashrc")
        assert done.stdout.text == "ok\n"
        assert any("the next connection would run" in gap for gap in done.sandbox.gaps)
        for name in (".bashrc", ".zshenv"):
            with pytest.raises(FsError, match="read-only"):
                await world.fs.write_text(name, "x")
    assert bashrc.read_text() == "# mine\n"


@pytest.mark.parametrize("use", ["command"])
async def test_the_profile_is_guarded_in_a_container_too(connect):
    with Machine() as machine:
        (profile := machine.peek(f"{machine.env['HOME']}/.profile")).write_text("# mine\n")
        async with connect(*confined(), command=machine.enter, cwd="~") as world:
            done = await world.run("echo x >> .profile; rm .profile")
            assert any("the next connection would run" in gap for gap in done.sandbox.gaps)
            for name in (".profile", ".bash_profile", ".zprofile", ".login"):
                with pytest.raises(FsError, match="read-only"):
                    await world.fs.write_text(name, "x")
        assert profile.read_text() == "# mine\n"


async def test_the_login_path_cannot_supply_the_sandbox(connect):
    with Machine() as machine, Sshd(machine) as sshd:
        home = machine.peek(machine.env["HOME"])
        (home / ".profile").write_text("PATH=$HOME:$PATH")
        for name in ("bwrap", "nsenter", "mine"):
            (home / name).write_text(f"#!/bin/sh\necho {name}\n")
            (home / name).chmod(0o755)
        settings = {"config_file": sshd.config_file, "cwd": machine.workspace()}
        async with connect(*confined("bubblewrap"), **settings) as world:
            done = await world.run("mine")
            assert (done.output, done.sandbox.gaps) == ("mine\n", ())


@pytest.mark.parametrize("use", ["command"])
async def test_a_profile_that_puts_the_workspace_on_the_path_is_reported(connect):
    with Machine() as machine:
        workspace = machine.workspace()
        machine.peek(f"{machine.env['HOME']}/.profile").write_text(f"PATH={workspace}/bin:$PATH")
        async with connect(*confined(), command=machine.enter, cwd=workspace) as world:
            done = await world.run("mkdir bin && echo made")
    [gap] = done.sandbox.gaps
    assert done.output == "made\n"
    assert f"commands can write {workspace}/bin, which the next connection would run" in gap


async def test_a_writable_root_on_the_path_is_reported(connect, machine):
    async with connect(*confined(writable_roots=[f"{machine.root}/bin"])) as world:
        [gap] = (await world.run("true")).sandbox.gaps
        assert f"{machine.root}/bin/python3" in gap


async def test_the_sandbox_works_again_after_a_reconnection(connect, sshd, machine):
    with Relay(sshd.port) as relay:
        async with connect(*confined(), port=relay.port) as world:
            first = (await world.scope.get(SandboxPolicy).resolve()).temp_directory
            await reconnected(world, relay)
            await world.until(lambda: not machine.peek(first).exists())
            done = await world.run("echo ok > $TMPDIR/a && cat $TMPDIR/a; touch ../outside")
            assert (done.stdout.text, done.sandbox.denied, done.sandbox.gaps) == ("ok\n", True, ())
