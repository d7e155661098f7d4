"""A scripted agent uses a real language server under the default sandbox."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dsh_testing.model_server import ModelServer, call, say

DIAGNOSTICS = call("lsp", operation="diagnostics", file_path="main.py")
ENV = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath])}


@pytest.fixture
def profile(dsh, tmp_path):
    (dsh.workspace / "shapes.py").write_text("def area(side: int) -> int:\n    return side**2\n")
    (dsh.workspace / "main.py").write_text("from shapes import area\n\nprint(area(sdie))\n")
    bundle = Path(__file__).parents[1] / "profiles/bundles/lsp.toml"
    (path := tmp_path / "profile.toml").write_text(f"extends = ['default', '{bundle}']")
    return path


def test_a_definition_is_found_and_a_diagnostic_vanishes_after_an_edit(dsh, profile):
    script = [
        call("lsp", operation="definition", file_path="main.py", line=3, symbol="area"),
        DIAGNOSTICS,
        call("read", file_path="main.py"),
        call("edit", file_path="main.py", old_string="sdie", new_string="2"),
        DIAGNOSTICS,
        say("Fixed."),
    ]
    with ModelServer(script) as server:
        done = dsh("run", "Fix main.py", "--profile", profile, server=server, env=ENV)
    definition, before, *_, after = (seen.last_result for seen in server.requests[1:])
    assert definition == "shapes.py:1:5 def area(side: int) -> int:"
    assert before.startswith("main.py:3:12 error")
    assert after == "No diagnostics."
    assert done.stdout == "Fixed.\n"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_server_outlives_the_harness(dsh, profile, tmp_path, how):
    marker = f"{tmp_path}/deaf-server"
    with profile.open("a") as file:
        file.write(
            f"\n[lsp.servers.deaf]\ncommand = '{sys.executable}'\n"
            f"""args = ['-c', 'import time; open("up", "w"); time.sleep(300)', '{marker}']\n"""
            "extension_to_language = { '.py' = 'python' }\n"
        )

    def running():
        return marker in subprocess.check_output(["ps", "-Awwo", "args"], text=True)

    with ModelServer([DIAGNOSTICS]) as server:
        process = dsh.start("run", "Check", "--profile", profile, server=server)
        dsh.wait_until((dsh.workspace / "up").exists)
        assert running()
        process.send_signal(how)
        process.wait(60)
        dsh.wait_until(lambda: not running())
