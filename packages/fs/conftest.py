import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from dsh_fs_local import fs_local
from dsh_fs_sandbox import fs_sandbox
from dsh_kernel import Mount, open_scope, provider
from dsh_launch import Launch
from dsh_sandbox_local import sandbox_local
from dsh_sandbox_policy import PolicyConfig, sandbox_policy
from dsh_subprocess_local import subprocess_local


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "ws").mkdir()
    return tmp_path.resolve() / "ws"


@pytest.fixture
def unconfined():
    return [Mount("fs", fs_local), Mount("subprocess", subprocess_local)]


@pytest.fixture
def confined():
    """Gives the mounts of a sandboxed world, with these settings of its policy."""

    def mounts(mode="workspace-write", **settings):
        return [
            Mount("fs", fs_sandbox),
            Mount("subprocess", subprocess_local),
            Mount("sandbox", sandbox_local),
            Mount("sandbox-policy", sandbox_policy, PolicyConfig(mode=mode, **settings)),
        ]

    return mounts


@pytest.fixture
def open_world(workspace):
    @provider(Launch)
    async def launch():
        yield Launch(Path(os.environ["DSH_HOME"]), workspace)

    @asynccontextmanager
    async def opened(mounts):
        async with open_scope(Mount("launch", launch), *mounts) as scope:
            yield scope

    return opened
