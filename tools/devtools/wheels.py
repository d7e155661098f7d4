"""Wheels of every distribution, under the version of the checkout."""

import json
import runpy
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

from devtools import ROOT
from devtools.bootstrap import find_uv, run
from devtools.metadata import HATCHLING, UV_BUILD
from devtools.packages import Package, read_packages

_LAUNCH = "packages/kernel/dsh-launch/src/dsh_launch"


def build_wheels(folder: Path) -> str:
    """Replace the folder's wheels and its constraints.txt. Returns the version."""
    launch = runpy.run_path(str(ROOT / _LAUNCH / "_build.py"))
    version, commit = launch["of_checkout"](ROOT)
    packages = read_packages(ROOT)
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(ROOT / "pyproject.toml", scratch)
        for package in packages:
            _stage(package, Path(scratch, package.folder.relative_to(ROOT)), version)
        Path(scratch, _LAUNCH, launch["STAMP"]).write_text(json.dumps([version, commit]))
        built = Path(scratch, "dist")
        options = ["--quiet", "--all-packages", "--wheel", "--out-dir", str(built)]
        if sys.version_info < (3, 15):  # Or uv starts pyenv's slow shim once for each package.
            options += ["--python", sys.executable]
        run(find_uv(), "build", "--directory", scratch, *options)
        folder.mkdir(parents=True, exist_ok=True)
        workspace = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
        lines = workspace["tool"]["uv"]["constraint-dependencies"]
        for package in packages:
            for former in folder.glob(f"{package.module}-*.whl"):
                former.unlink()
            wheel = folder / f"{package.module}-{version}-py3-none-any.whl"
            shutil.move(built / wheel.name, wheel)
            lines.append(f"{package.name} @ {wheel.as_uri()}")
    (folder / "constraints.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return str(version)


def _stage(package: Package, copy: Path, version: str) -> None:
    """The copy has no links. It asks for dsh's other packages at exactly this version."""
    shutil.copytree(
        package.folder / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__", ".*")
    )
    shutil.copy(package.folder / "README.md", copy)
    text = (package.folder / "pyproject.toml").read_text(encoding="utf-8")
    release, lines = version.partition("+")[0], text.replace(HATCHLING, UV_BUILD).splitlines(True)
    if f'version = "{release}"\n' not in lines:
        raise SystemExit(f"The pyproject.toml of {package.name} is out of date: run tools/sync")
    ours = ('version = "', '    "dsh-')
    stamped = (
        line.replace(f'{release}"', f'{version}"') if line.startswith(ours) else line
        for line in lines
    )
    (copy / "pyproject.toml").write_text("".join(stamped), encoding="utf-8")
