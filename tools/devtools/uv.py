"""Getting uv, and through it a Python that dsh supports. Python 3.6 must be able to run this."""

import os
import shutil
import subprocess
import sys

from devtools import ROOT

TOOLS = ROOT / ".tools"
BIN = "Scripts" if sys.platform == "win32" else "bin"
SUPPORTED = ">=3.11,<3.15"


def find_uv() -> str:
    """The user's uv, or a private copy under .tools."""
    private = TOOLS / "uv"
    found = shutil.which("uv") or shutil.which("uv", path=str(private / BIN)) or _fetch_uv()
    if not found:
        raise SystemExit(
            "Could not install uv. Install uv or pip (python3-venv), then run this again."
        )
    return found


def _fetch_uv() -> "str | None":
    private, quiet = TOOLS / "uv", subprocess.DEVNULL
    print("Installing uv into .tools", file=sys.stderr)
    pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv"]
    if subprocess.call([sys.executable, "-m", "venv", private], stdout=quiet, stderr=quiet) == 0:
        subprocess.call([private / BIN / "python", *pip])
    else:  # Debian ships a Python whose venv module lacks pip.
        subprocess.call([sys.executable, *pip, "--upgrade", "--target", private])
    return shutil.which("uv", path=str(private / BIN))


def start_again_under_a_newer_python() -> None:
    """uv finds one on this machine, or downloads one."""
    old = f"dsh needs Python 3.11 or later, and {sys.executable} is {sys.version.split()[0]}."
    print(old, "Looking for a newer one.", file=sys.stderr)
    find = [find_uv(), "run", "--quiet", "--no-project", "--isolated", "--python", SUPPORTED]
    try:
        ask = ["python", "-c", "import sys; print(sys._base_executable)"]
        python = os.fsdecode(subprocess.check_output([*find, *ask]).strip())
    except subprocess.CalledProcessError:
        raise SystemExit("Install Python 3.11 or later, and run this again with it.") from None
    raise SystemExit(subprocess.call([python, *sys.argv]))
