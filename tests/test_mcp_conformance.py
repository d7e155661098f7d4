"""MCP's official conformance suite judges the real command, one client scenario at a time."""

import fcntl
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.only_on("linux"), pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[1]
USER = ROOT / "packages/mcp/dsh-mcp/tests/conformance_user.py"
VERSION = "0.1.16"
PASSED = [
    "initialize",
    "tools_call",
    "elicitation-sep1034-client-defaults",
    "sse-retry",
    *(f"auth/metadata-{each}" for each in ("default", "var1", "var2", "var3")),
    "auth/basic-cimd",
    "auth/scope-from-www-authenticate",
    "auth/scope-from-scopes-supported",
    "auth/scope-omitted-when-undefined",
    "auth/scope-step-up",
    "auth/scope-retry-limit",
    *(f"auth/token-endpoint-auth-{each}" for each in ("basic", "post", "none")),
    "auth/pre-registration",
    "auth/2025-03-26-oauth-metadata-backcompat",
    "auth/2025-03-26-oauth-endpoint-fallback",
    "auth/resource-mismatch",
    "auth/offline-access-scope",
    "auth/offline-access-not-supported",
    "auth/client-credentials-jwt",
    "auth/client-credentials-basic",
]
NOT_SUPPORTED = ["auth/cross-app-access-complete-flow"]


@pytest.fixture(scope="session")
def suite():
    """The suite's command. It needs Node 22, which is newer than Debian's."""
    (folder := ROOT / ".tools" / f"mcp-conformance-{VERSION}").mkdir(parents=True, exist_ok=True)
    node, program = folder / "node/bin/node", folder / "node_modules/.bin/conformance"
    with (folder / "lock").open("w") as lock, pytest.MonkeyPatch.context() as patch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        patch.syspath_prepend(ROOT / "tools")
        from devtools.programs import conda_step

        if not node.exists():
            subprocess.run(conda_step(["nodejs=22"], folder / "node"), check=True)
        if not (folder / "package-lock.json").exists():
            patch.setenv("PATH", str(node.parent), prepend=os.pathsep)
            options = ["--silent", "--ignore-scripts", "--no-audit", "--prefix", folder]
            package = f"@modelcontextprotocol/conformance@{VERSION}"
            subprocess.run(["npm", "install", *options, package], check=True)
    return [node, program]


def test_every_scenario_is_accounted_for(suite):
    listing = subprocess.check_output([*suite, "list", "--client"], text=True)
    assert sorted(re.findall(r"- (\S+)", listing)) == sorted(PASSED + NOT_SUPPORTED)


@pytest.mark.parametrize("scenario", PASSED)
def test_a_scenario(suite, dsh, tmp_path, scenario):
    """Its servers listen on every interface, so it runs in a network that has only loopback."""
    (home := tmp_path / "home").mkdir()
    env = {"HOME": home, "DSH_HOME": dsh.home, "PATH": "/usr/sbin:/usr/bin:/bin"}
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    spaces = ["unshare", *user, "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    shell = ["sh", "-c", 'ip link set lo up && "$@"', "sh"]
    options = ["--scenario", scenario, "--timeout", "300000", "--output-dir", tmp_path / "out"]
    command = [*suite, "client", "--command", f'"{sys.executable}" "{USER}"', *options]
    done = subprocess.run(
        [*spaces, *shell, *command], cwd=dsh.workspace, env=env, capture_output=True, text=True
    )
    [report] = (tmp_path / "out").rglob("checks.json")
    transcript = report.with_name("stdout.txt").read_text()
    checks = json.loads(report.read_text())
    assert any(check["status"] == "SUCCESS" for check in checks), transcript
    faults = [check for check in checks if check["status"] in ("FAILURE", "WARNING")]
    if faults and all(map(is_only_late, faults)):
        assert "CLIENT EXITED WITH ERROR" not in done.stderr, transcript
    else:
        assert done.returncode == 0, transcript + done.stderr
    assert "Traceback" not in transcript
    if scenario == "auth/resource-mismatch":  # A client that does nothing would pass it too.
        assert "for a different resource" in transcript


def is_only_late(check):
    """The suite allows 200 ms for reconnecting, which on a busy machine measures the machine."""
    details = check.get("details", {})
    return check["id"] == "client-sse-retry-timing" and details.get("tooEarly") is False
