"""What both providers do when the connection goes, through a relay that breaks it."""

import fcntl
import gc
import os

import anyio
import pytest

from dsh_fs import FsError
from dsh_remote import LOST, RemoteError
from dsh_remote_testing import Relay
from dsh_ssh import Ssh
from dsh_subprocess import Collect, Spawn, SpawnError

pytestmark = pytest.mark.only_on("linux")

HOLD = "(trap '' TERM HUP; exec flock lock sh -c 'echo x >> n; touch up; exec sleep 100')"


@pytest.fixture
def relay(sshd):
    with Relay(sshd.port) as relay:
        yield relay


def unlocked(files):
    with open(files / "lock") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


@pytest.mark.parametrize("fault", ["cut", "freeze"])
async def test_a_drop_fails_the_call_and_the_next_reconnects(connect, relay, files, fault):
    async def break_it():
        await world.until((files / "up").exists)
        assert not unlocked(files)
        getattr(relay, fault)()

    async with connect(port=relay.port, lease=3 if fault == "freeze" else 600) as world:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(break_it)
            with pytest.raises(RemoteError, match="outcome is unknown") as raised:
                await world.run(HOLD)
        assert raised.value.code == LOST
        assert (await world.run("exit 255")).code == 255
        assert [notice.split()[0] for notice in world.notices] == ["Reconnected"]
        await world.until(lambda: unlocked(files))
    assert (files / "n").read_text() == "x\n"


async def test_heartbeats_keep_an_idle_connection(connect):
    async with connect(lease=3) as world:
        assert (await world.run("sleep 4.5; echo alive")).output == "alive\n"


async def test_a_timeout_ends_the_remote_command(connect, files):
    async with connect() as world:
        for timeout in (0.5, 3, 20):  # A loaded machine can use one up before the command starts.
            assert (await world.run("echo x > n; flock lock sleep 100", timeout=timeout)).timed_out
            if (files / "lock").exists():
                break
        assert unlocked(files)


async def test_a_cut_write_leaves_the_old_file_or_the_new(connect, relay, files):
    new = os.urandom(1_000_000).hex()
    async with connect(port=relay.port) as world:
        for bytes_sent in (100, 1_000_000, len(new)):
            await world.fs.write_text("f", "old")
            relay.cut_after(bytes_sent)
            with pytest.raises(FsError, match="outcome is unknown") as raised:
                await world.fs.write_text("f", new)
            assert raised.value.code == "FS_IO_ERROR"
            assert (await world.fs.read_text("f", len(new))).text == "old"
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(attempt, world.fs.write_text("f", new))
            await world.until(
                lambda: os.listdir(files) != ["f"] or (files / "f").stat().st_size > 3
            )
            relay.cut()
        await world.until(lambda: os.listdir(files) == ["f"])
    assert (files / "f").read_text() == new


async def attempt(call):
    try:
        await call
    except FsError:
        return


async def test_a_process_does_not_pass_to_the_next_helper(connect, relay):
    async with connect(port=relay.port) as world:
        spawn = Spawn(("cat",), world.fs.cwd, 0.2, stdin="pipe", stdout="pipe")
        async with world.processes.spawn(spawn) as old:
            relay.cut()
            with pytest.raises(RemoteError):
                await old.wait()
            async with world.processes.spawn(spawn) as new:
                with pytest.raises(anyio.BrokenResourceError):
                    await old.stdin.send(b"old")
                await old.terminate()
                await new.stdin.send(b"new")
                assert await new.stdout.receive() == b"new"


async def test_a_host_that_stays_down_is_tried_again_each_time(connect, relay, sshd):
    async with connect(port=relay.port) as world:
        keys = sshd.authorized_keys.read_text()
        sshd.authorized_keys.write_text("")
        try:
            relay.cut()
            await attempt(world.fs.stat("."))
            with pytest.raises(FsError, match="ssh-add"):
                await world.fs.stat(".")
        finally:
            sshd.authorized_keys.write_text(keys)
        assert (await world.fs.stat(".")).type == "directory"


@pytest.mark.slow
@pytest.mark.parametrize("use", ["command"])
async def test_too_much_is_refused_and_the_connection_lives(connect, files):
    with open(files / "huge", "wb") as huge:
        huge.truncate(65 << 20)
    async with connect() as world:
        for call in (
            world.fs.read_bytes("huge", 1 << 30),
            world.fs.write_text("f", "x" * (65 << 20)),
        ):
            with pytest.raises(FsError, match="64 MiB") as raised:
                await call
            assert raised.value.code == "FS_TOO_LARGE"
        with pytest.raises(SpawnError, match="64 MiB"):
            await world.run("cat", stdin=bytes(65 << 20))
        assert await world.fs.read_range("huge", 64 << 20, 2) == b"\0\0"
        assert world.notices == []


@pytest.mark.parametrize("use", ["command"])
async def test_output_is_kept_for_as_long_as_it_can_be_asked_for(connect):
    async with connect() as world:
        spawn = Spawn(("echo", "kept"), "/", 0.2, stdout=Collect(100))
        async with world.processes.spawn(spawn) as process:
            await process.wait()
        channel = await world.scope.get(Ssh).channel()
        await world.run("true")
        assert (await process.collected("stdout", 1)).text == "ept\n"
        del process
        gc.collect()
        await world.run("true")
        forgotten = channel.request(
            "processes.collected", {"number": 0, "stream": "stdout", "offset": 0}
        )
        await world.run("true")
        with anyio.move_on_after(0.01) as waiting:
            await forgotten.result()
        assert waiting.cancelled_caught
