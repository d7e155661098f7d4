"""One far machine and one sshd for each module."""

import os
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest

from dsh_bash_local import bash_local
from dsh_fs import FileSystem
from dsh_fs_ssh import fs_ssh
from dsh_kernel import Events, Mount, open_scope, plugin, provider
from dsh_launch import NOTICE, Launch
from dsh_remote_testing import Machine, Sshd
from dsh_shell import Command, Shell
from dsh_ssh_command import ssh_command
from dsh_ssh_paramiko import ssh_paramiko
from dsh_subprocess import Subprocess
from dsh_subprocess_ssh import subprocess_ssh

PROVIDERS = {"paramiko": ssh_paramiko, "command": ssh_command}


@pytest.fixture(scope="module")
def machine():
    with Machine() as machine:
        yield machine


@pytest.fixture(scope="module")
def sshd(machine):
    with Sshd(machine) as sshd:
        yield sshd


@pytest.fixture(params=PROVIDERS)
def use(request):
    return request.param


@pytest.fixture
def workspace(machine):
    return machine.workspace()


@pytest.fixture
def files(machine, workspace):
    """The workspace, reached directly."""
    return machine.peek(workspace)


class World:
    def __init__(self, scope, notices):
        self.scope, self.notices = scope, notices
        self.fs, self.processes = scope.get(FileSystem), scope.get(Subprocess)
        self.shell = scope.get(Shell)

    async def run(self, script, **options):
        return await self.shell.run(Command(script, **options))

    @staticmethod
    async def until(condition):
        with anyio.fail_after(60):
            while not condition():  # noqa: ASYNC110
                await anyio.sleep(0.01)


@pytest.fixture
def connect(use, sshd, workspace, tmp_path, monkeypatch):
    """`async with connect(*mounts, **settings) as world`. A mount replaces its namesake."""
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)

    @asynccontextmanager
    async def open_world(*mounts, **settings):
        notices = []

        @provider(Launch)
        async def launch():
            yield Launch(Path(os.environ["DSH_HOME"]), tmp_path, None, frozenset({"NAMED"}))

        @plugin
        async def listener(events: Events):
            with events.on(NOTICE, notices.append):
                yield

        box = {} if "command" in settings else {"host": "box", "config_file": sshd.config_file}
        config = PROVIDERS[use].config(**{**box, "cwd": workspace, **settings})
        usual = [
            Mount("launch", launch),
            Mount("notices", listener),
            Mount("ssh", PROVIDERS[use], config),
            Mount("fs", fs_ssh),
            Mount("subprocess", subprocess_ssh),
            Mount("shell", bash_local),
        ]
        async with open_scope(*{m.slot: m for m in (*usual, *mounts)}.values()) as scope:
            yield World(scope, notices)

    return open_world


@pytest.fixture
def refusal(connect):
    """The message of a connection that must fail with `code`."""

    async def attempt(code, **settings):
        with pytest.raises(Exception, match=r"^\[ssh\]") as raised:
            async with connect(**settings):
                pass
        assert (raised.value.code, str(raised.value).count("\n")) == (code, 0), raised.value
        return str(raised.value)

    return attempt
