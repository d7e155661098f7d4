import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Self


class Machine:
    """A mount namespace whose files are not at their paths here, so no local shortcut can work."""

    def __init__(self, python: str = sys.executable, env: Mapping[str, str] | None = None) -> None:
        # Its name is short, because the path of a socket has to be.
        self.folder = Path(tempfile.mkdtemp(prefix="far")).resolve()
        self.root = str(self.folder / "m")
        """Empty here. In the namespace it holds the home, the temp directory and the workspaces."""
        self._disk = self.folder / "disk"
        for folder in (Path(self.root), *(self._disk / name for name in ("home", "tmp", "bin"))):
            os.makedirs(folder)
        (self._disk / "bin/python3").symlink_to(os.path.realpath(python))
        self.env = {
            "HOME": f"{self.root}/home",
            "TMPDIR": f"{self.root}/tmp",
            "PATH": f"{self.root}/bin:/usr/bin:/bin",
            **(env or {}),
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def enter(self) -> list[str]:
        """A prefix that runs a command there, as `docker exec -i` would."""
        script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
        unshare = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
        env = ["env", "-i", *(f"{name}={value}" for name, value in self.env.items())]
        return [*unshare, "sh", "-c", script, "sh", str(self._disk), self.root, *env]

    @property
    def serve(self) -> list[str]:
        """Like `enter`, for a daemon: the user stays the same, and /run is its own."""
        binds = ["--dev-bind", "/", "/", "--bind", str(self._disk), self.root]
        return ["bwrap", *binds, "--tmpfs", "/run", "--dir", "/run/sshd", "--die-with-parent"]

    def workspace(self) -> str:
        """A new empty directory, by its path there."""
        return f"{self.root}/{Path(tempfile.mkdtemp(prefix='ws', dir=self._disk)).name}"

    def peek(self, path: str) -> Path:
        """Direct access to one of its files, for a test to set up or check."""
        return self._disk / Path(path).relative_to(self.root)


@cache
def python38() -> str:
    """The oldest interpreter that the helper supports."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    uv = Path(os.environ.get("UV_PYTHON_INSTALL_DIR", Path.home() / ".local/share/uv/python"))
    installed = [*pyenv.glob("versions/3.8*/bin/python"), *uv.glob("cpython-3.8*/bin/python3.8")]
    ask = "import sys; sys.version_info[:2] == (3, 8) and print(sys.executable)"
    for python in filter(None, [*map(str, installed), shutil.which("python3.8")]):
        if found := subprocess.run([python, "-c", ask], capture_output=True, text=True).stdout:
            return found.strip()
    raise FileNotFoundError("This needs Python 3.8. Install it with `uv python install 3.8`.")
