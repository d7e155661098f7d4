"""What a user gets from the built wheels, outside the checkout."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from dsh_testing.model_server import ModelServer, call

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    subprocess.run([sys.executable, ROOT / "tools/wheels", folder], check=True)
    pins = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["uv"][
        "constraint-dependencies"
    ]
    # Each of ours by its file, so that no index is ever asked for a dsh name.
    ours = [f"{wheel.name.partition('-')[0]} @ {wheel.as_uri()}" for wheel in folder.glob("*.whl")]
    (folder / "constraints.txt").write_text("\n".join([*pins, *ours]))
    return folder


@pytest.fixture
def install(wheels, dsh, tmp_path):
    """Installs into a clean environment, whose `dsh` the fixture then runs."""
    python = tmp_path / "env/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    dsh.program = str(python.with_name("dsh"))

    def pip_install(*names):
        options = ["--quiet", "--python", python, "--constraints", wheels / "constraints.txt"]
        subprocess.run(["uv", "pip", "install", *options, *names], cwd=tmp_path, check=True)

    return pip_install


def test_a_sandbox_is_one_install_and_a_few_slots(install, dsh):
    local = subprocess.run(
        [Path(sys.executable).with_name("dsh"), "profile", "show", "local"],
        capture_output=True,
        text=True,
        check=True,
    )
    slots = tomllib.loads(local.stdout)
    install("dsh-cli", *(f"dsh-{slot['use']}" for slot in slots.values() if isinstance(slot, dict)))
    profile, outside = dsh.home / "mine.toml", dsh.workspace.parent / "outside"
    profile.write_text('extends = "local"\n[shell]\nuse = "bash-sandbox"\n')
    assert "dsh-bash-sandbox" in dsh("profile", "check", profile, expect=2).stderr

    install("dsh-bash-sandbox")
    advice = dsh("profile", "check", profile, expect=2).stderr.partition("Slots to add:")[2]
    assert set(tomllib.loads(advice)) == {"sandbox", "sandbox-policy"}
    profile.write_text(profile.read_text() + advice)
    assert "file tools are unconfined" in dsh("profile", "check", profile).stderr

    def try_to_write(*arguments):
        step = call("bash", command=f"touch inside {outside}", description="Write")
        with ModelServer([step, "ok"]) as server:
            dsh("run", "go", "--profile", profile, *arguments, server=server)
        return (dsh.workspace / "inside").exists(), outside.exists()

    assert try_to_write("--set", "sandbox-policy.mode=workspace-write") == (True, False)

    install("dsh-harness")
    assert "The tests pass" in dsh("demo").stderr
    profile.write_text('extends = "default"\nshell.use = "bash-local"\n')
    assert try_to_write() == (True, True)
