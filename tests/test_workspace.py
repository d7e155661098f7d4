"""The checks that guard the layout can really fail."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def copy(tmp_path):
    skipped = shutil.ignore_patterns("__pycache__", "tests", "static")
    for name in ("packages", "tools", "docs"):
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True, ignore=skipped)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    return tmp_path


def run(copy, *argv):
    sources = os.pathsep.join(map(str, copy.glob("packages/*/*/src")))
    environment = {**os.environ, "PYTHONPATH": sources, "COLUMNS": "200"}
    return subprocess.run(argv, cwd=copy, env=environment, capture_output=True, text=True)


def add_line(copy, name, line):
    [path] = copy.glob(f"packages/*/{name}/src/*/__init__.py")
    path.write_text(path.read_text() + line + "\n")


def test_importing_a_provider_breaks_a_contract(copy):
    importers = ["dsh-tool-bash", "dsh-approval", "dsh-bash-sandbox"]
    for name in importers:
        add_line(copy, name, "import dsh_bash_local")
    done = run(copy, Path(sys.executable).with_name("lint-imports"), "--no-cache")
    assert done.returncode == 1
    for name in importers:
        assert f"{name.replace('-', '_')} is not allowed to import dsh_bash_local" in done.stdout


def test_sync_finds_drift_and_a_service_with_loose_ends(copy):
    add_line(copy, "dsh-tool-bash", "import dsh_profile")
    add_line(copy, "dsh-launch", "class Oracle(Service): ...")
    done = run(copy, sys.executable, "tools/sync", "--check")
    assert done.returncode == 1
    for problem in (
        "dsh-tool-bash/pyproject.toml is out of date",
        "Oracle (dsh-launch) has no provider",
        "no consumer",
    ):
        assert problem in done.stderr
