"""A Python with dsh in it, as one archive. It is made here, so a container fetches nothing."""

import shutil
import subprocess
import tarfile
import threading
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

PYTHON = "bin/dsh-agent"
"""Not `python`, so that a task's `pkill python` does not end the agent."""
_VERSION = "3.13"
_LOCK = threading.Lock()


class Platform(NamedTuple):
    machine: str
    libc: str

    @property
    def of_wheels(self) -> str:
        return f"{self.machine}-{'unknown-linux-musl' if self.libc == 'musl' else 'manylinux_2_28'}"


def constraints_in(wheels: Path) -> Path:
    """It names each dsh wheel by its file, so that no index is asked for one."""
    if not (path := wheels / "constraints.txt").is_file():
        raise ValueError(f"{wheels} has no wheels of dsh. Build them: python3 tools/wheels")
    return path.absolute()


def find_uv() -> str:
    if uv := shutil.which("uv"):
        return uv
    raise ValueError("dsh's agent needs uv to fetch a Python for the containers. Put it on PATH.")


def bundle(wheels: Path, extras: str, platform: Platform) -> Path:
    """It blocks. All trials of a job share one."""
    with _LOCK:
        return Path(_built(wheels, extras, platform).name, "dsh.tar.gz")


@cache
def _built(wheels: Path, extras: str, platform: Platform) -> TemporaryDirectory[str]:
    kept = TemporaryDirectory(prefix="dsh-harbor-")
    with TemporaryDirectory(dir=kept.name) as scratch:
        wanted = f"cpython-{_VERSION}-linux-{platform.machine}-{platform.libc}"
        _uv(scratch, "python", "install", "--no-bin", "--install-dir", scratch, wanted)
        (root,) = Path(scratch).glob(f"cpython-{_VERSION}.*")
        (root / PYTHON).symlink_to(f"python{_VERSION}")
        _uv(
            scratch,
            *("pip", "install", "--only-binary", ":all:", "--link-mode", "copy"),
            *("--python-version", _VERSION, "--python-platform", platform.of_wheels),
            *("--target", root / f"lib/python{_VERSION}/site-packages"),
            *("--constraints", constraints_in(wheels), f"dsh-harness[{extras}]"),
        )
        shutil.copy(Path(__file__).with_name("driver.py"), root)
        with tarfile.open(Path(kept.name, "dsh.tar.gz"), "w:gz", compresslevel=1) as archive:
            archive.add(root, "dsh")
    return kept


def _uv(folder: str, *arguments: str | Path) -> None:
    """Away from any project, whose settings uv would read."""
    done = subprocess.run([find_uv(), *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"uv could not prepare dsh for the container: {done.stderr[-2000:]}")
