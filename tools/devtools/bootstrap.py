"""Getting from a bare Python to the workspace's environment."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

from devtools import ROOT
from devtools.links import link_editable_packages
from devtools.uv import BIN
from devtools.uv import TOOLS as TOOLS
from devtools.uv import find_uv as find_uv

VENV_BIN = ROOT / ".venv" / BIN


def run(*argv: str | Path) -> None:
    """Run a step from the workspace's root, and stop if it fails."""
    # Left to the user's setting, uv would fill another project's environment and not ours.
    env = {name: value for name, value in os.environ.items() if name != "UV_PROJECT_ENVIRONMENT"}
    try:
        code = subprocess.call([str(part) for part in argv], cwd=ROOT, env=env)
    except KeyboardInterrupt:
        code = 130
    if code:
        raise SystemExit(code)


def install(*selection: str) -> None:
    """Bring .venv up to date, and put it and uv on PATH."""
    uv = find_uv()
    if not VENV_BIN.exists():
        print("Installing into .venv. Only the first run takes this long.", file=sys.stderr)
    _drop_stale_lock()
    run(uv, "sync", "--quiet", "--compile-bytecode", *selection)
    for site_packages in VENV_BIN.parent.glob("lib/python*/site-packages"):
        link_editable_packages(site_packages)
    os.environ["PATH"] = os.pathsep.join([str(VENV_BIN), os.environ["PATH"], str(Path(uv).parent)])


def _drop_stale_lock() -> None:
    """uv fails on a lock that names a package's former folder. The pins make the same one again."""
    if (lock := ROOT / "uv.lock").exists():
        packages = tomllib.loads(lock.read_text(encoding="utf-8")).get("package", ())
        folders = (package["source"].get("editable", ".") for package in packages)
        if not all((ROOT / folder / "pyproject.toml").exists() for folder in folders):
            lock.unlink()


def install_everything() -> None:
    install("--all-packages", "--all-extras")


def enter_venv() -> None:
    """Go on only under the workspace's Python. Under another, run the script again there."""
    if Path(sys.prefix).resolve() != VENV_BIN.parent.resolve():
        install_everything()
        run(VENV_BIN / "python", Path(sys.argv[0]).resolve(), *sys.argv[1:])
        raise SystemExit(0)
