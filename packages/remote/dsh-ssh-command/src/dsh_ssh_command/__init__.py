"""Connects through a program: ssh, docker exec, podman exec or kubectl exec."""

import os
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

import anyio
from pydantic import Field, model_validator

from dsh_kernel import Events, Secret, provider, reveal
from dsh_launch import NOTICE, Launch, current_directory
from dsh_portable.errors import HostError
from dsh_process_tree import Collect, Spawn, Supervisor
from dsh_remote import RemoteError
from dsh_remote_channel import SHELL, Link, Pipe, Route
from dsh_ssh import Ssh, SshConfig
from dsh_ssh_command._pipe import ProgramPipe

__all__ = ["CommandConfig", "ssh_command"]

_GRACE_SECONDS = 3.0
_STDERR_BYTES = 8192
# No prompts, no terminal, nothing forwarded, and no master that would outlive this connection.
_SSH_OPTIONS = (
    "-T",
    "-a",
    "-x",
    "-oBatchMode=yes",
    "-oClearAllForwardings=yes",
    "-oControlMaster=no",
    "-oRemoteCommand=none",
    "-oStrictHostKeyChecking=yes",
)


class CommandConfig(SshConfig):
    command: list[str] = Field(default_factory=list)
    """Runs its last argument on the far side, with stdin and stdout attached."""
    env: dict[str, Secret] = Field(default_factory=dict)
    """For that program, which inherits no secrets."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.command) == bool(self.host):
            raise ValueError("set either command or host")
        if self.command and not self.is_ssh and self.options():
            raise ValueError("port, identity_file, known_hosts and config_file are only for ssh")
        return self

    @property
    def is_ssh(self) -> bool:
        return not self.command or os.path.basename(self.command[0]) in ("ssh", "ssh.exe")

    def argv(self) -> list[str]:
        program, *rest = self.command or ["ssh", str(self.host)]
        options = [*_SSH_OPTIONS, *self.options()] if self.is_ssh else []
        return [program, *options, *rest, SHELL]


class _CommandSsh(Link, Ssh):
    pass


@provider(Ssh, world="ssh")
async def ssh_command(config: CommandConfig, launch: Launch, events: Events) -> AsyncIterator[Ssh]:
    name = config.host or f"`{shlex.join(config.command)}`"

    @asynccontextmanager
    async def open_pipe() -> AsyncIterator[Pipe]:
        env = {variable: reveal(value) for variable, value in config.env.items()}
        cwd = str(current_directory() or os.sep)
        spawn = Spawn(
            config.argv(), cwd, _GRACE_SECONDS, "pipe", "pipe", Collect(_STDERR_BYTES), env
        )
        supervisor = Supervisor(launch.secret_names, lambda text: events.emit(NOTICE, text))
        try:
            try:
                with anyio.CancelScope(shield=True):
                    process = await supervisor.spawn(spawn)
            except HostError as error:
                raise RemoteError("SSH_UNREACHABLE", str(error)) from None
            yield ProgramPipe(process, name)
        finally:
            with anyio.CancelScope(shield=True):
                await supervisor.close()

    async with _CommandSsh(Route(name, open_pipe), config, launch, events).connected() as ssh:
        ssh.machine = f"{shlex.join(config.command)} {config.machine}".strip()
        yield ssh
