"""The far side is not trusted to make sense."""

import math
from contextlib import asynccontextmanager

import anyio
import pytest

from dsh_host.remote.frames import Outbox
from dsh_kernel import task_group
from dsh_remote import LOST, RemoteError
from dsh_remote_channel import Pipe
from dsh_remote_channel._channel import PipeChannel


class ScriptedPipe(Pipe):
    def __init__(self, heard, carries_bytes):
        self.heard, self.carries_bytes = heard, carries_bytes

    async def send(self, data):
        pass

    async def receive(self):
        return await self.heard.receive()

    async def failure(self):
        raise AssertionError


@asynccontextmanager
async def scripted(carries_bytes=True):
    say, heard = anyio.create_memory_object_stream(math.inf)
    notices = []
    channel = PipeChannel(ScriptedPipe(heard, carries_bytes), "box", 60, notices.append)
    async with say, heard, task_group() as tasks:
        tasks.start_soon(channel.run)
        yield channel, say.send_nowait, notices


def wire(*heads):
    outbox = Outbox()
    for head in heads:
        outbox.put(head)
    return outbox.take()


@pytest.mark.parametrize(
    ("carries_bytes", "noise"),
    [(True, b"You have new mail.\n"), (False, b"not base64!\n"), (False, b"A" * 2_000_000)],
    ids=["frames", "text", "endless line"],
)
async def test_noise_fails_this_call_and_later_ones(carries_bytes, noise):
    async with scripted(carries_bytes) as (channel, say, _):
        reply = channel.request("any", {})
        say(noise)
        for _ in range(2):
            with pytest.raises(RemoteError, match=r"it sent .* outcome is unknown") as raised:
                await reply.result()
            assert raised.value.code == LOST
            reply = channel.request("any", {})


async def test_replies_to_nothing_are_dropped_and_notices_cannot_drive_a_terminal():
    async with scripted() as (channel, say, notices):
        reply = channel.request("any", {})
        say(wire({"id": []}, {"id": 7, "value": 0}, {"notice": "a\x1b[2J\nb"}))
        say(wire({"id": 1, "value": "first"}, {"id": 1, "value": "second"}))
        assert await reply.result() == await reply.result() == "first"
        assert notices == ["On box: a [2J b"]
