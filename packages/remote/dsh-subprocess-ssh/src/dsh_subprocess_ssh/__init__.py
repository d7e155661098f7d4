"""Process trees of an SSH host or a container."""

from collections.abc import AsyncIterator
from contextlib import nullcontext

from dsh_kernel import Events, provider
from dsh_launch import answer_checkup
from dsh_remote_world import RemoteSubprocess
from dsh_ssh import Ssh
from dsh_subprocess import Subprocess, SubprocessConfig

__all__ = ["subprocess_ssh"]

_DEFAULTS = SubprocessConfig()


@provider(Subprocess, world="ssh")
async def subprocess_ssh(
    remote: Ssh, config: SubprocessConfig = _DEFAULTS, events: Events | None = None
) -> AsyncIterator[Subprocess]:
    processes = RemoteSubprocess(remote, config.pass_env)
    with answer_checkup(events, processes.examine) if events else nullcontext():
        yield processes
