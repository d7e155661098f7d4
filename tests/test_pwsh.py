"""Real PowerShell, and the local providers without the modules that Windows lacks."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import dsh_harness
from dsh_shell import Command, Shell
from dsh_testing.model_server import ModelServer, call
from dsh_testing.suites.shell import ShellSuite

WORLDS = {
    "unconfined": ("local", {"shell.use": "pwsh-local"}),
    "bubblewrap": ("pwsh", {"sandbox.backend": "bubblewrap"}),
    "landlock": ("pwsh", {"sandbox.backend": "landlock"}),
}


@pytest.fixture
async def shell(world, tmp_path):
    profile, settings = WORLDS[world]
    async with dsh_harness.open(profile, cwd=tmp_path, set=settings) as harness:
        yield harness.get(Shell)


@pytest.mark.only_on("linux")
@pytest.mark.slow
@pytest.mark.parametrize("world", WORLDS)
class TestPwsh(ShellSuite):
    python = "/usr/bin/python3"


@pytest.mark.only_on("linux")
@pytest.mark.parametrize("world", ["unconfined"])
@pytest.mark.parametrize(
    ("script", "code", "said"),
    [
        ("using namespace System.Text\nparam($a = 'é界')\n$a # note", 0, "é界"),
        ('"it\'s \u2018so\u2019"; $env:POWERSHELL_TELEMETRY_OPTOUT', 0, "it's \u2018so\u2019\n1"),
        ("[pscustomobject]@{ held = 'back' }; sh -c 'exit 4'", 4, "back"),
        ("sh -c 'exit 4'; 'recovered'", 0, "recovered"),
        ("Get-Item missing", 1, "missing"),
        ("throw 'thrown'", 1, "thrown"),
        ("'bye'; exit 5", 5, "bye"),
        ("if (", 1, "Missing"),
        ("Read-Host", 1, "NonInteractive"),
    ],
)
async def test_scripts_keep_their_meaning(shell, script, code, said):
    done = await shell.run(Command(script))
    assert (done.code, said in done.output, "\x1b" in done.output) == (code, True, False), done


@pytest.mark.only_on("linux")
def test_the_profile_offers_confined_pwsh_and_no_bash(dsh):
    script = [call("pwsh", command=f"Set-Content {path} a") for path in ("inside", "../outside")]
    with ModelServer([*script, "done"]) as server:
        dsh("run", "go", "--profile", "pwsh", server=server)
    assert "bash" not in server.requests[0].tools
    assert (dsh.workspace / "inside").read_text() == "a\n"
    assert not (dsh.workspace.parent / "outside").exists()
    assert [result["meta"]["exitCode"] for result in dsh.events("tool/result")] == [0, 1]


def test_every_local_provider_imports_without_posix_only_modules():
    projects = Path(__file__).parents[1].glob("packages/*/*/pyproject.toml")
    providers = [
        path.parent.name.replace("-", "_")
        for path in projects
        if tomllib.loads(path.read_text())["tool"]["dsh"]["role"] == "provider"
        and path.parts[-3] != "remote"
    ]
    assert {"dsh_subprocess_local", "dsh_pwsh_sandbox", "dsh_terminal_bash"} <= set(providers)
    # This one chooses its file lock by platform as it is imported.
    providers.remove(branching := "dsh_session_persistence_jsonl")
    program = f"""
import sys, types
sys.modules.update(dict.fromkeys(["fcntl", "termios", "tty", "pty", "pwd", "grp", "resource"]))
import {", ".join(providers)}
sys.platform, sys.modules["msvcrt"] = "win32", types.ModuleType("msvcrt")
import {branching}"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
