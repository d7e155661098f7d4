"""The real programs that the tests drive.

A package lists its own under `[tool.dsh.test-programs]`, as `program = "SOURCE:PACKAGE"`. The
source is `debian` or `conda-forge`. A program that starts with `/` is a file that must exist.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from devtools import ROOT
from devtools.bootstrap import TOOLS, find_uv
from devtools.packages import read_packages

_CONDA = TOOLS / "conda"
_RATTLER = "py-rattler==0.28.0"
_RATTLER_SCRIPT = """
import asyncio, sys
from rattler import VirtualPackage, install, solve

async def main(prefix, *names):
    records = await solve(["conda-forge"], names, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)

asyncio.run(main(*sys.argv[1:]))
"""


def install_programs() -> None:
    """Install what is missing and put it on PATH, or stop and name it."""
    if sys.platform != "linux":
        return
    os.environ["PATH"] += f":/usr/sbin:{_CONDA / 'bin'}"
    missing: dict[str, set[str]] = {"debian": set(), "conda-forge": set()}
    conda_names = set()
    for package in read_packages(ROOT):
        for program, origin in package.dsh.get("test-programs", {}).items():
            source, _, name = origin.partition(":")
            found = shutil.which(program) if not os.path.isabs(program) else os.path.exists(program)
            if not found:
                missing[source].add(name)
            if source == "conda-forge" and (not found or str(found).startswith(str(_CONDA))):
                conda_names.add(name)

    if names := sorted(missing["debian"]):
        sudo = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
        apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        steps = [[*apt, "update"], [*apt, "install", "--yes", "--no-install-recommends", *names]]
        _install(names, steps, f"On Debian or Ubuntu: sudo apt-get install {' '.join(names)}")
    if names := sorted(missing["conda-forge"]):
        step = conda_step(sorted(conda_names), _CONDA)
        _install(names, [step], "Install them, then run this again.")


def conda_step(names: list[str], prefix: Path) -> list[str]:
    """`names` is all that the prefix should hold, as rattler removes the rest."""
    if tool := shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda"):
        verb = "install" if (prefix / "conda-meta").exists() else "create"
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        return [tool, verb, *options, "--prefix", str(prefix), *names]
    isolated = [find_uv(), "run", "--quiet", "--no-project", "--isolated", "--with", _RATTLER]
    return [*isolated, "python", "-c", _RATTLER_SCRIPT, str(prefix), *names]


def _install(names: list[str], steps: list[list[str]], remedy: str) -> None:
    print("Installing", *names, file=sys.stderr)
    try:
        for step in steps:
            subprocess.run(step, check=True, stdout=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        needed = ", ".join(names)
        raise SystemExit(f"The tests need {needed}, which failed to install. {remedy}") from None
