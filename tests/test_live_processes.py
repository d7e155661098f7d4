"""A server, a debugger and a language server in one task, and none of them left behind."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dsh_testing.model_server import ModelServer, call, say

pytestmark = pytest.mark.only_on("linux")

ENV = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath])}
DIAGNOSTICS = call("lsp", operation="diagnostics", file_path="main.py")
MAIN = "from shapes import area\n\nside = 3\nbreakpoint()\nprint(area(sdie))\n"
FETCH = """
import time, urllib.request
print("a route out" if open("/proc/net/route").readlines()[1:] else "only loopback")
for _ in range(600):
    try:
        print(urllib.request.urlopen("http://127.0.0.1:8000/shapes.py").readline().decode())
        break
    except OSError:
        time.sleep(0.1)
"""


@pytest.fixture
def profile(tmp_path):
    bundles = Path(__file__).parents[1] / "profiles/bundles"
    parents = ["default", *(str(bundles / f"{name}.toml") for name in ("jobs", "terminals", "lsp"))]
    (path := tmp_path / "profile.toml").write_text(f"extends = {parents}\nterminals.silence = 60")
    return path


def typing(text):
    return call("terminal_send", session_id="pty-1", text=text, timeout_ms=60_000)


def test_an_agent_serves_debugs_navigates_and_fixes(dsh, profile):
    (dsh.workspace / "shapes.py").write_text("def area(side: int) -> int:\n    return side**2\n")
    (dsh.workspace / "main.py").write_text(MAIN)
    steps = {
        "serve": call("bash", command="python -m http.server -b 127.0.0.1", run_in_background=True),
        "fetch": call("bash", command=f"python - <<'E'{FETCH}E"),
        "log": call("job_output", job_id="bash-1"),
        "open": call("terminal_open"),
        "break": typing("python main.py"),
        "inspect": typing("p area(side)"),
        "find": call("lsp", operation="definition", file_path="main.py", line=5, symbol="area"),
        "before": DIAGNOSTICS,
        "read": call("read", file_path="main.py"),
        "edit": call("edit", file_path="main.py", old_string="sdie", new_string="side"),
        "after": DIAGNOSTICS,
    }
    with ModelServer([*steps.values(), say("Fixed.")]) as server:
        done = dsh("run", "Fix main.py", "--profile", profile, server=server, env=ENV)
    results = [seen.last_result for seen in server.requests[1:]]
    # This note comes with whichever result follows the server's start.
    unpublished = "\n[sandbox: port 8000 is not published. "
    saw = dict(zip(steps, (each.partition(unpublished)[0] for each in results), strict=True))
    assert "only loopback" in saw["fetch"]
    assert "def area(side: int)" in saw["fetch"]
    assert '"GET /shapes.py HTTP/1.1" 200' in saw["log"]
    assert saw["break"].endswith("(Pdb)\n[wait: stdin_read]")
    assert saw["inspect"] == "(Pdb) p area(side)\n9\n(Pdb)\n[wait: stdin_read]"
    assert saw["find"].startswith("shapes.py:1:5")
    assert saw["before"].startswith("main.py:5:12 error")
    assert saw["after"] == "No diagnostics."
    assert done.stdout == "Fixed.\n"
    assert "Stopped background job bash-1: python -m http.server" in done.stderr


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
@pytest.mark.parametrize("how", [None, signal.SIGINT, signal.SIGKILL])
def test_no_job_or_terminal_outlives_the_harness(dsh, profile, tmp_path, how, backend):
    marker = f"{tmp_path}/stubborn"

    def stubborn(name):
        return f"(trap '' TERM HUP INT; touch {name}; exec -a {marker}-{name} sleep 300)"

    def running():
        listing = subprocess.check_output(["ps", "-Awwo", "args"], text=True)
        return sum(line.startswith(marker) for line in listing.splitlines())

    script = [
        call("bash", command=stubborn("job"), run_in_background=True),
        call("terminal_open"),
        typing(f"{stubborn('behind')} &"),
        call("terminal_send", session_id="pty-1", text=stubborn("front"), timeout_ms=10),
        call("bash", command="until [ -e go ]; do sleep 0.05; done"),
        "done",
    ]
    with ModelServer(script) as server:
        options = ("--profile", profile, "--set", f"sandbox.backend={backend}")
        process = dsh.start("run", "go", *options, server=server)
        dsh.wait_until(lambda: running() == 3)
        if how:
            process.send_signal(how)
        else:
            (dsh.workspace / "go").touch()
        _, stderr = process.communicate(timeout=60)
    if how == signal.SIGKILL:
        dsh.wait_until(lambda: not running())
    else:
        assert not running()
        assert "Stopped background job bash-1" in stderr
        assert "Traceback" not in stderr
