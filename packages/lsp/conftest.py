import json
import os
import sys
from pathlib import Path

import pytest

from dsh_fs_local import fs_local
from dsh_fs_sandbox import fs_sandbox
from dsh_kernel import Mount
from dsh_lsp_stdio import LspConfig, ServerConfig, lsp_stdio
from dsh_sandbox_local import sandbox_local
from dsh_sandbox_policy import PolicyConfig, sandbox_policy
from dsh_subprocess_local import subprocess_local
from dsh_tool_fs import tool_fs
from dsh_tool_lsp import tool_lsp


@pytest.fixture
def workspace(tmp_path):
    (path := tmp_path.resolve() / "workspace").mkdir()
    (path / "a.x").write_text("one two\n")
    return path


@pytest.fixture
def harness(bench, workspace, monkeypatch):
    """`harness(policy={...}, **settings)` is a bench with the tool. With no policy, unconfined."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def start(policy=None, **settings):
        world = [Mount("fs", fs_local)]
        if policy is not None:
            config = PolicyConfig(**{"mode": "workspace-write"} | policy)
            world = [
                Mount("fs", fs_sandbox),
                Mount("sandbox", sandbox_local),
                Mount("sandbox-policy", sandbox_policy, config),
            ]
        return bench(
            *world,
            Mount("subprocess", subprocess_local),
            Mount("lsp", lsp_stdio, LspConfig(**settings)),
            Mount("tool-lsp", tool_lsp),
            Mount("tool-fs", tool_fs),
            cwd=workspace,
        )

    return start


@pytest.fixture
def stubbed(harness):
    """`stubbed(orders, ...)` is a harness in which the stub server answers for `.x` files."""

    def start(orders=None, configuration=None, **settings):
        program = Path(__file__).with_name("stub_server.py").read_text()
        stub = ServerConfig(
            command=sys.executable,
            args=["-S", "-c", program, json.dumps(orders or {})],
            extension_to_language={".X": "x"},
            configuration=configuration or {},
        )
        return harness(servers={"stub": stub}, **settings)

    return start
