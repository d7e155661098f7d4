import subprocess

import pytest

from dsh_approval import Answer, Approval
from dsh_fs_observation_policy import fs_observation_policy
from dsh_kernel import Mount, provider
from dsh_tool_fs import FileToolsConfig, tool_fs

TOOLS = (
    Mount("tool-fs", tool_fs, FileToolsConfig(apply_patch=True)),
    Mount("fs-observation-policy", fs_observation_policy),
)


class Person(Approval):
    def __init__(self):
        self.outcome, self.previews, self.meanwhile = "allowed-once", [], lambda: None

    async def request(self, request):
        self.previews.append(request.preview)
        self.meanwhile()
        return Answer(self.outcome)

    policy = set_policy = None


@pytest.fixture
def person():
    return Person()


@pytest.fixture
async def b(bench, unconfined, workspace):
    async with bench(*unconfined, *TOOLS, cwd=workspace) as opened:
        yield opened


@pytest.fixture
async def boxed(bench, confined, workspace, person, tmp_path):
    @provider(Approval)
    async def approval():
        yield person

    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    (tmp_path / "secret").write_text("hunter2\n")
    mounts = confined(deny_read=[str(tmp_path / "secret")])
    async with bench(*mounts, *TOOLS, Mount("approval", approval), cwd=workspace) as opened:
        yield opened
