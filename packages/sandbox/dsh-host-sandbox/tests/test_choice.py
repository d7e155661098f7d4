from typing import get_args

import anyio
import pytest

from dsh_host.sandbox._backends import BACKENDS, Candidate
from dsh_host_sandbox import SandboxConfig
from dsh_kernel import Events, Mount, plugin
from dsh_launch import NOTICE
from dsh_sandbox_local import sandbox_local
from dsh_sandbox_policy import sandbox_policy
from dsh_subprocess_local import subprocess_local


def test_a_profile_can_name_each_backend_of_the_table():
    named = get_args(SandboxConfig.model_fields["backend"].annotation)
    assert set(named) - {"auto"} == set(BACKENDS) - {"custom"}


@pytest.mark.only_on("linux")
async def test_giving_way_is_announced_even_if_it_leaves_no_gap(bench, tmp_path, monkeypatch):
    table = {"stronger": Candidate("linux", lambda trial: 1 / 0), **BACKENDS}
    monkeypatch.setattr("dsh_host.sandbox._backends.BACKENDS", table)
    (workspace := tmp_path / "workspace").mkdir()
    notices, heard = [], anyio.Event()

    @plugin
    async def listener(events: Events):
        with events.on(NOTICE, lambda text: (notices.append(text), heard.set())):
            yield

    mounts = [
        Mount("listener", listener),
        Mount("subprocess", subprocess_local),
        Mount("sandbox", sandbox_local),
        Mount("sandbox-policy", sandbox_policy),
    ]
    async with bench(*mounts, cwd=workspace):
        await heard.wait()
    assert notices == [
        "The bubblewrap sandbox (stronger: ZeroDivisionError: division by zero) is in use."
    ]
