"""Process trees of an SSH host or a container."""

from collections.abc import AsyncIterator

from dsh_kernel import provider
from dsh_remote_world import RemoteSubprocess
from dsh_ssh import Ssh
from dsh_subprocess import Subprocess, SubprocessConfig

__all__ = ["subprocess_ssh"]

_DEFAULTS = SubprocessConfig()


@provider(Subprocess, world="ssh")
async def subprocess_ssh(
    remote: Ssh, config: SubprocessConfig = _DEFAULTS
) -> AsyncIterator[Subprocess]:
    yield RemoteSubprocess(remote, config.pass_env)
