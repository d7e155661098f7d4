"""Process trees of an SSH host or a container."""

from collections.abc import AsyncIterator

from dsh_kernel import provider
from dsh_remote_world import RemoteSubprocess
from dsh_ssh import Ssh
from dsh_subprocess import Subprocess

__all__ = ["subprocess_ssh"]


@provider(Subprocess, world="ssh")
async def subprocess_ssh(remote: Ssh) -> AsyncIterator[Subprocess]:
    yield RemoteSubprocess(remote)
