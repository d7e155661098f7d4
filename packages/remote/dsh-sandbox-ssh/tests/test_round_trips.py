"""The helper confines a command as it starts it, and checks no less for that."""

from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from dsh_bash_sandbox import bash_sandbox
from dsh_kernel import Mount
from dsh_network_proxy import network_proxy
from dsh_remote_channel._channel import PipeChannel
from dsh_sandbox import Sandbox, SandboxPolicy, SandboxUnavailableError
from dsh_sandbox_policy import PolicyConfig, sandbox_policy
from dsh_sandbox_ssh import SandboxConfig, sandbox_ssh
from dsh_subprocess import Collect, Spawn

pytestmark = pytest.mark.only_on("linux")


@pytest.fixture
def use():
    return "command"


@pytest.fixture
def confined(connect):
    @asynccontextmanager
    async def start(**policy):
        async with connect(
            Mount("sandbox", sandbox_ssh, SandboxConfig(backend="bubblewrap")),
            Mount("policy", sandbox_policy, PolicyConfig(mode="workspace-write", **policy)),
            Mount("network", network_proxy),
            Mount("shell", bash_sandbox),
        ) as world:
            await world.run("true")
            yield world

    return start


async def test_a_command_takes_one(confined, monkeypatch):
    traffic, request, deliver = [], PipeChannel.request, PipeChannel._deliver

    def sending(*arguments):
        traffic.append(">")
        return request(*arguments)

    def receiving(channel, message):
        traffic.extend("<" if message.head.get("id") else "")
        deliver(channel, message)

    async with confined() as world:
        monkeypatch.setattr(PipeChannel, "request", sending)
        monkeypatch.setattr(PipeChannel, "_deliver", receiving)
        for number in range(4):
            traffic.clear()
            assert (await world.run(f"echo {number} $$")).output == f"{number} 2\n"
            assert "".join(traffic) == ">><<"  # To start it and to wait for it, sent together.


async def test_what_changed_since_the_last_command_binds_the_next(confined, files, workspace):
    (files / "out").mkdir()
    async with confined(deny_read=["secret"], deny_write=["out"]) as world:
        (files / "secret").write_text("hunter2")
        assert "hunter2" not in (await world.run("cat secret")).output
        (files / "out").rmdir()
        (files / "out").symlink_to("elsewhere")
        with pytest.raises(SandboxUnavailableError, match="has become a link"):
            await world.run("touch ran")
        assert not (files / "ran").exists()


async def test_a_command_never_runs_under_other_gaps_than_were_checked(confined, files):
    async with confined() as world:
        [kinds] = world.processes.confining._known.values()
        for expected in kinds.values():
            expected["gaps"] = {"private": "a gap that has since closed"}
        assert (await world.run("echo >> count")).sandbox.gaps == ()
        assert (files / "count").read_text() == "\n"


async def test_a_spawn_can_be_given_a_prefix_but_never_runs_unconfined(confined, workspace):
    async def output(spawn):
        async with world.processes.spawn(spawn) as process:
            await process.wait()
            return (await process.collected("stdout")).text

    async with confined() as world:
        policy = await world.scope.get(SandboxPolicy).resolve()
        asked = Spawn(("sh", "-c", "echo $$ $WORD"), workspace, 1, stdout=Collect(99))
        for _ in range(2):
            spawn = (await world.scope.get(Sandbox).confine(asked, policy)).spawn
        prefixed = replace(spawn, argv=("env", "WORD=given", *spawn.argv))
        assert await output(prefixed) == "2 given\n"
        assert await output(replace(prefixed, env={})) == ""
