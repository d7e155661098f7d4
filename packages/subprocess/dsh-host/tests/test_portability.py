"""Remote worlds run this package on a bare Python 3.8, and Windows has to import it."""

import ast
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from dsh_remote_testing import python38

NAMES = ["dsh_disk", "dsh_host", "dsh_portable", "dsh_process_tree", "dsh_secrets"]
PACKAGES = {name: Path(find_spec(name).origin).parent for name in NAMES}
SOURCES = sorted(path for package in PACKAGES.values() for path in package.rglob("*.py"))
POSIX_ONLY = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "termios", "tty"}

IMPORT_ALL = f"""
import importlib.util, pkgutil, re
walks = [pkgutil.walk_packages(__import__(name).__path__, name + ".") for name in {NAMES}]
for module in (module for walk in walks for module in walk):
    spec = importlib.util.find_spec(module.name)
    compile(source := spec.loader.get_source(module.name), module.name, "exec")
    platforms = re.findall('assert sys.platform == "(.*)"', source) or [sys.platform]
    if sys.platform in platforms and not module.name.endswith("__main__"):
        importlib.import_module(module.name)
    print(module.name)
"""

RUN_ONE = """
import asyncio
from dsh_process_tree import Collect, Spawn, Supervisor

async def main():
    asyncio.get_running_loop().slow_callback_duration = 60  # A busy machine is no fault.
    supervisor = Supervisor((), print)
    output = Collect(4, supervisor.temp_directory("s"), 100)
    argv = ["sh", "-c", "cat; printf ready >&3; sleep 60 &"]
    process = await supervisor.spawn(Spawn(argv, "/", 0.1, b"abcdef", output, report=True))
    print(*await process.wait(), *process.collected("stdout")[:3])
    await supervisor.close()

asyncio.run(main())
"""


def run_bare(program):
    path = [str(package.parent) for package in PACKAGES.values()]
    program = f"import sys; sys.path[:0] = {path}\n{program}"
    argv = [python38(), "-I", "-S", "-B", "-X", "dev", "-c", program]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def imported_by(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_import_is_in_the_standard_library_of_python_38():
    names = {
        name for path in SOURCES for name in imported_by(ast.walk(ast.parse(path.read_text())))
    }
    assert names - sys.stdlib_module_names == set(NAMES)
    names -= {"msvcrt", "winreg", "_winapi"}
    assert run_bare(f"import {', '.join(names)}") == ""


def test_every_module_imports_under_python_38():
    assert len(run_bare(IMPORT_ALL).split()) == len(SOURCES) - len(NAMES)


def test_processes_run_under_python_38():
    assert run_bare(RUN_ONE) == "0 None b'ready' ab 2 ef\n"


def test_processes_import_nothing_at_the_top_that_windows_lacks():
    for path in PACKAGES["dsh_process_tree"].glob("*.py"):
        assert not POSIX_ONLY.intersection(imported_by(ast.parse(path.read_text()).body)), path
