"""What is kept of each release, so that it can be compared with in a clone that has no history."""

import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from devtools import ROOT

FOLDER = ROOT / "tests/releases"
API, STORED = "api.tar.xz", "stored.tar.xz"
REFERENCE = "docs/reference.md"
PLACE = "/srv"
"""Where the stored files were written. Logs, checkpoints and approvals all name their workspace."""


def check_out(commit: str, folder: Path) -> None:
    """Through an index of its own, so that the repository is not touched."""
    env = {**os.environ, "GIT_INDEX_FILE": str(folder / "index")}
    if subprocess.call(["git", "read-tree", "--end-of-options", commit], cwd=ROOT, env=env):
        sys.exit(
            f"{commit} is not a commit of this repository. "
            "If this is a shallow clone, run `git fetch --unshallow`."
        )
    copy = ["git", "checkout-index", "--all", f"--prefix={folder.as_posix()}/"]
    subprocess.run(copy, cwd=ROOT, env=env, check=True)


def pack(folder: Path, archive: Path) -> None:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(archive, "w:xz") as file:
        for path in sorted(folder.iterdir()):
            file.add(path, path.name, filter=anonymous)


def unpack(archive: Path, folder: Path) -> None:
    """The files get today's date, as dsh prunes old checkpoints."""

    def fresh(member: tarfile.TarInfo, path: str) -> tarfile.TarInfo:
        safe = tarfile.data_filter(member, path)
        return safe.replace(mode=member.mode, mtime=int(time.time()), deep=False)

    with tarfile.open(archive) as file:
        file.extractall(folder, filter=fresh)


def in_place(folder: Path) -> list[str]:
    """The start of a command that sees `folder` as `PLACE`, and works in the project there."""
    return [
        *("bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--bind", str(folder), PLACE),
        *("--chdir", f"{PLACE}/project", "--setenv", "HOME", f"{PLACE}/user"),
        *("--setenv", "DSH_HOME", f"{PLACE}/home", "--unsetenv", "TMPDIR"),
    ]
