"""The real programs that the tests drive.

A package lists its own under `[tool.dsh.test-programs]`, as `program = "SOURCE:PACKAGE"`. The
source is `debian` or `conda-forge`. A program that starts with `/` is a file that must exist.
"""

import os
import shutil
import subprocess
import sys

from devtools import ROOT
from devtools.bootstrap import TOOLS
from devtools.packages import read_packages

_CONDA = TOOLS / "conda"


def install_programs() -> None:
    """Install what is missing and put it on PATH, or stop and name it."""
    if sys.platform != "linux":
        return
    os.environ["PATH"] += f":/usr/sbin:{_CONDA / 'bin'}"
    missing: dict[str, set[str]] = {"debian": set(), "conda-forge": set()}
    for package in read_packages(ROOT):
        for program, origin in package.dsh.get("test-programs", {}).items():
            if not (os.path.exists(program) if os.path.isabs(program) else shutil.which(program)):
                source, _, name = origin.partition(":")
                missing[source].add(name)

    if names := sorted(missing["debian"]):
        sudo = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
        apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        steps = [[*apt, "update"], [*apt, "install", "--yes", "--no-install-recommends", *names]]
        _install(names, steps, f"On Debian or Ubuntu: sudo apt-get install {' '.join(names)}")
    if names := sorted(missing["conda-forge"]):
        tool = shutil.which("micromamba") or shutil.which("mamba") or "conda"
        verb = "install" if (_CONDA / "conda-meta").exists() else "create"
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        steps = [[tool, verb, *options, "--prefix", str(_CONDA), *names]]
        _install(names, steps, "Install them, or install micromamba and run this again.")


def _install(names: list[str], steps: list[list[str]], remedy: str) -> None:
    print("Installing", *names, file=sys.stderr)
    try:
        for step in steps:
            subprocess.run(step, check=True, stdout=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        needed = ", ".join(names)
        raise SystemExit(f"The tests need {needed}, which failed to install. {remedy}") from None
