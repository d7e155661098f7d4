"""The checks that guard the layout can really fail."""

import os
import re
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


def test_only_providers_and_backends_may_import_a_backend(copy):
    refused = ["dsh-tool-bash", "dsh-jsonrpc", "dsh-approval", "dsh-harness"]
    allowed = ["dsh-bash-sandbox", "dsh-shell-runner"]
    for name in (*refused, *allowed):
        add_line(copy, name, "import dsh_fs_host")
    done = run(copy, Path(sys.executable).with_name("lint-imports"), "--no-cache")
    assert done.returncode == 1
    blamed = re.findall(r"(\w+) is not allowed to import dsh_fs_host", done.stdout)
    assert [name for name in refused + allowed if name.replace("-", "_") in blamed] == refused


def test_sync_fails_on_a_plugin_or_a_script_that_is_out_of_role(copy):
    nested = "from dsh_kernel import plugin as p\ndef f():\n    @p\n    async def g(): yield"
    add_line(copy, "dsh-jsonrpc", nested)
    add_line(copy, "dsh-shell", "import dsh_kernel\nshell = dsh_kernel.provider(Shell)(print)")
    add_line(copy, "dsh-tool-search", "Program('import dsh_host')")
    for name in ("dsh-escalation", "dsh-fs-host"):
        [path] = copy.glob(f"packages/*/{name}/pyproject.toml")
        path.write_text(path.read_text() + '[project.entry-points."dsh.plugins"]\nmine = "a:b"\n')
    done = run(copy, sys.executable, "tools/sync")
    assert done.returncode == 1
    assert [line.partition(". ")[0] for line in done.stderr.splitlines()] == [
        "dsh-escalation is a library, but declares a plugin (mine)",
        "dsh-fs-host is a backend, but declares a plugin (mine)",
        "dsh-jsonrpc is a library, but declares a plugin (@plugin)",
        "dsh-shell is a definition, but declares a plugin (@provider)",
        "dsh-tool-search is a consumer, but its Program imports the backend dsh_host",
    ]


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
