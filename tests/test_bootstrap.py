"""The README's first commands, on machines that lack things."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.only_on("linux")


@pytest.fixture
def start(tmp_path):
    """Runs a script in a checkout of one package. PATH holds only a uv that notes its calls."""
    shutil.copytree(ROOT / "tools", tmp_path / "tools")
    (package := tmp_path / "packages/family/dsh-one").mkdir(parents=True)
    (package / "src/dsh_one").mkdir(parents=True)
    (uv := tmp_path / "bin/uv").parent.mkdir()
    uv.write_text(f'#!/bin/sh\necho "$UV_PROJECT_ENVIRONMENT $*" >> {tmp_path}/calls\nexit 7\n')
    uv.chmod(0o755)

    def start(script, programs="", **env):
        manifest = '[project]\nname = "dsh-one"\n[tool.dsh]\nrole = "library"\n'
        (package / "pyproject.toml").write_text(f"{manifest}[tool.dsh.test-programs]\n{programs}")
        env = {**os.environ, "PATH": str(uv.parent), **env}
        argv = [sys.executable, tmp_path / "tools" / script]
        done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=120)
        assert done.returncode
        assert "Traceback" not in done.stderr
        return done.stderr

    return start


@pytest.mark.parametrize("script", ["dsh", "test"])
def test_a_python_that_is_too_old_is_named(start, script, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 10)")
    assert "needs Python 3.11 or later" in start(script, PYTHONPATH=str(tmp_path))


def test_every_test_program_names_its_source():
    for path in ROOT.glob("packages/*/*/pyproject.toml"):
        programs = tomllib.loads(path.read_text())["tool"]["dsh"].get("test-programs", {})
        for origin in programs.values():
            assert re.fullmatch(r"(debian|conda-forge):\S+", str(origin)), path


def test_another_projects_environment_is_left_alone(start, tmp_path):
    start("dsh", UV_PROJECT_ENVIRONMENT=str(tmp_path / "other"))
    assert (tmp_path / "calls").read_text().split()[0] == "sync"


@pytest.mark.parametrize(("family", "kept"), [("family", True), ("former", False)])
def test_a_lock_from_before_a_package_moved_is_made_again(start, tmp_path, family, kept):
    source = f'{{ editable = "packages/{family}/dsh-one" }}'
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "uv.lock").write_text(f'[[package]]\nname = "dsh-one"\nsource = {source}\n')
    start("dsh")
    assert (tmp_path / "uv.lock").exists() is kept


def test_a_program_that_cannot_be_installed_is_named(start):
    assert "sudo apt-get install one" in start("test", 'absent = "debian:one"')


def test_conda_forge_is_reached_without_conda(start, tmp_path):
    assert "The tests need one" in start("test", 'absent = "conda-forge:one"')
    assert "--with py-rattler" in (tmp_path / "calls").read_text()


def test_editable_packages_are_linked_until_they_are_uninstalled(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    from devtools.links import link_editable_packages

    (source := tmp_path / "src/dsh_one").mkdir(parents=True)
    (source / "__init__.py").write_text("print('found')")
    (record := tmp_path / "lib/site-packages/dsh_one-1.dist-info").mkdir(parents=True)
    (pointer := record.with_name("_editable_impl_dsh_one.pth")).write_text(str(source.parent))

    def imported():
        link_editable_packages(record.parent)
        program = f"import site; site.addsitedir({str(record.parent)!r}); import dsh_one"
        return subprocess.run([sys.executable, "-S", "-c", program], capture_output=True).stdout

    assert imported() == imported() == b"found\n"
    assert not pointer.exists()
    record.rmdir()
    assert imported() == b""
    assert (source / "__init__.py").exists()
