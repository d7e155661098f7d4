"""Files and the sandbox need only a way to call the host's operations."""

from collections.abc import Awaitable, Mapping, Sequence
from typing import Any

import anyio

from dsh_fs import FileSystem
from dsh_fs_host import HostCall, HostFileSystem
from dsh_host.files import READS
from dsh_portable.errors import HostError
from dsh_remote import Channel, Remote, RemoteError, Reply
from dsh_remote_world._confining import Confining
from dsh_sandbox import SandboxPolicy

_REPLY_SECONDS = 120.0
_UNBOUNDED = ("gateway.arrival", "gateway.admit", "gateway.receive", "gateway.send")
"""These wait for a command, which may take any time."""


async def answer(reply: Reply, *, extra_seconds: float = 0, shield: bool = False) -> Any:
    """The heartbeat finds a dead connection. This bounds a call that hangs on a living one."""
    seconds = _REPLY_SECONDS + extra_seconds
    with anyio.move_on_after(seconds, shield=shield):
        return await reply.result()
    message = f"The far side did not answer in {seconds:g} s, so the outcome is unknown."
    raise RemoteError("REMOTE_TIMEOUT", message)


def remote_files(remote: Remote, standing: SandboxPolicy | None) -> FileSystem:
    async def call(name: str, arguments: Mapping[str, object]) -> object:
        try:
            channel = await remote.channel()
            await anyio.lowlevel.checkpoint_if_cancelled()
            # A change that was sent is waited for, so one that lands is never reported as failed.
            reply = channel.request(f"files.{name}", arguments)
            return await answer(reply, shield=name not in READS)
        except RemoteError as error:
            other = "FS_TOO_LARGE" if error.code == "REMOTE_TOO_LARGE" else "FS_IO_ERROR"
            code = error.code if error.code.startswith("FS_") else other
            raise HostError(code, str(error)) from None

    return HostFileSystem(call, remote.cwd, standing)


def sandbox_call(
    remote: Remote,
    backend: str,
    runner_command: Sequence[str],
    confining: Confining | None = None,
) -> HostCall:
    """`confining` is that of the `RemoteSubprocess` which will start what is confined."""
    settings = {"backend": backend, "runner_command": list(runner_command)}

    gateways: dict[object, Channel] = {}

    async def call_gateway(name: str, arguments: dict[str, Any]) -> object:
        """A gateway belongs to the channel that opened it, so its calls never reconnect."""
        if name == "gateway.open":
            gateways[arguments["name"]] = await remote.channel()
        take = gateways.pop if name == "gateway.close" else gateways.get
        if (channel := take(arguments["name"], None)) is None:
            raise HostError("SANDBOX_UNAVAILABLE", "The session's proxy has stopped.")
        reply = channel.request(name, arguments, arguments.pop("body", b""))
        return await (reply.result() if name in _UNBOUNDED else answer(reply))

    async def call(name: str, arguments: Mapping[str, object]) -> object:
        try:
            if name.startswith("gateway."):
                return await call_gateway(name, dict(arguments))
            channel, request = await remote.channel(), {**arguments, "settings": settings}

            def ask() -> Awaitable[Any]:
                return answer(channel.request(f"sandbox.{name}", request))

            if confining and name == "confine":
                return await confining.answer(channel, request, ask)
            return await ask()
        except RemoteError as error:
            raise HostError(error.code, str(error)) from None

    return call
