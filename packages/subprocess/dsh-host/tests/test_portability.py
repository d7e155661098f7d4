"""Remote worlds run this package on a bare Python 3.8, and Windows has to import it."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dsh_host

PACKAGE = Path(dsh_host.__file__).parent
SOURCES = sorted(PACKAGE.rglob("*.py"))
POSIX_ONLY = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "termios", "tty"}

IMPORT_ALL = """
import importlib.util, pkgutil, re, dsh_host
for module in pkgutil.walk_packages(dsh_host.__path__, "dsh_host."):
    spec = importlib.util.find_spec(module.name)
    compile(source := spec.loader.get_source(module.name), module.name, "exec")
    platforms = re.findall('assert sys.platform == "(.*)"', source) or [sys.platform]
    if sys.platform in platforms and not module.name.endswith("__main__"):
        importlib.import_module(module.name)
    print(module.name)
"""

RUN_ONE = """
import asyncio
from dsh_host.processes import Collect, Spawn, Supervisor

async def main():
    supervisor = Supervisor((), print)
    output = Collect(4, supervisor.temp_directory("s"), 100)
    argv = ["sh", "-c", "cat; printf ready >&3; sleep 60 &"]
    process = await supervisor.spawn(Spawn(argv, "/", 0.1, b"abcdef", output, report=True))
    print(*await process.wait(), *process.collected("stdout")[:3])
    await supervisor.close()

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def python38():
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    uv = Path(os.environ.get("UV_PYTHON_INSTALL_DIR", Path.home() / ".local/share/uv/python"))
    installed = [*pyenv.glob("versions/3.8*/bin/python"), *uv.glob("cpython-3.8*/bin/python3.8")]
    for python in filter(None, [*installed, shutil.which("python3.8")]):
        # A version manager's shim can exist and still refuse to run.
        if subprocess.run([python, "-V"], capture_output=True).stdout.startswith(b"Python 3.8"):
            return python
    pytest.fail("This test needs Python 3.8. Install it with `uv python install 3.8`.")


def run_bare(python, program):
    program = f"import sys; sys.path.insert(0, {str(PACKAGE.parent)!r})\n{program}"
    argv = [python, "-I", "-S", "-B", "-X", "dev", "-c", program]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def imported_by(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_import_is_in_the_standard_library_of_python_38(python38):
    names = {
        name for path in SOURCES for name in imported_by(ast.walk(ast.parse(path.read_text())))
    }
    assert names - sys.stdlib_module_names == {"dsh_host"}
    names -= {"msvcrt", "winreg", "_winapi"}
    assert run_bare(python38, f"import {', '.join(names)}") == ""


def test_every_module_imports_under_python_38(python38):
    assert len(run_bare(python38, IMPORT_ALL).split()) == len(SOURCES) - 1


def test_processes_run_under_python_38(python38):
    assert run_bare(python38, RUN_ONE) == "0 None b'ready' ab 2 ef\n"


def test_processes_import_nothing_at_the_top_that_windows_lacks():
    for path in (PACKAGE / "processes").glob("*.py"):
        assert not POSIX_ONLY.intersection(imported_by(ast.parse(path.read_text()).body)), path
