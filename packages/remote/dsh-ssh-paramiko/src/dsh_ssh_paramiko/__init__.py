"""Connects with paramiko, using the settings of the user's SSH config."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Self

from pydantic import model_validator

from dsh_kernel import Events, Secret, provider
from dsh_launch import Launch
from dsh_remote_channel import Link, Route
from dsh_ssh import Ssh, SshConfig

__all__ = ["ParamikoConfig", "ssh_paramiko"]


class ParamikoConfig(SshConfig):
    passphrase: Secret | None = None
    """Of an encrypted key that is not in an agent."""

    @model_validator(mode="after")
    def _has_host(self) -> Self:
        if self.host is None:
            raise ValueError("host is not set. Pass --set ssh.host=HOST")
        return self


class _ParamikoSsh(Link, Ssh):
    pass


@provider(Ssh, world="ssh")
async def ssh_paramiko(
    config: ParamikoConfig, launch: Launch, events: Events
) -> AsyncIterator[Ssh]:
    # Listing plugins and checking profiles should not pay for paramiko.
    from dsh_ssh_paramiko._connection import open_pipe

    opener = partial(open_pipe, config, config.passphrase, launch.secret_names)
    route = Route(str(config.host), opener)
    async with _ParamikoSsh(route, config, launch, events).connected() as ssh:
        ssh.machine = config.machine
        yield ssh
