"""`dsh plugins add` and `dsh plugins remove`, on the environment that this dsh runs from."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from dsh_command import note, printable
from dsh_installer import Environment, Installer, InstallError, interrupt_on_signals
from dsh_kernel import DshError
from dsh_secrets import child_environment, redact_urls

# uv and git may have to reach a private index or repository. A model's key is not among these.
_PASSED_ON = ("UV_", "GIT_", "SSH_AUTH_SOCK", "GH_TOKEN", "GITHUB_TOKEN", "DSH_HOME")


def change(action: str, names: Sequence[str]) -> None:
    prefix = Path(sys.prefix)
    passed = [n for n in os.environ if n.startswith(_PASSED_ON) or n.upper().endswith("_PROXY")]
    interrupt_on_signals()
    try:
        installer = Installer(prefix, _uv(prefix), child_environment((), {}, passed), note)
        if action == "add":
            note(f"Installing into {prefix}", "dim")
            said = installer.add(names)
        else:
            removed = ", ".join(installer.remove(names))
            said = f"Removed {removed}. A profile that names one of its plugins will not load."
    except (InstallError, OSError) as error:
        raise DshError("INSTALL_FAILED", f"{redact_urls(str(error))}\nNothing changed.") from None
    print(printable(said))
    if (prefix / "uv-receipt.toml").exists():
        note(
            "`uv tool upgrade` and `uv tool install` would undo this. To upgrade dsh and keep it, "
            "run this in a clone of dsh: python3 tools/install",
            "yellow",
        )


def _uv(prefix: Path) -> str:
    """tools/install leaves one beside dsh if the user has none, and tools/dsh one in .tools."""
    scripts = Environment(prefix).scripts
    folders = [str(scripts), *os.get_exec_path(), str(prefix.parent / ".tools/uv" / scripts.name)]
    if found := shutil.which("uv", path=os.pathsep.join(filter(os.path.isabs, folders))):
        return found
    raise InstallError(
        f"This needs uv. Install it, such as with: {sys.executable} -m pip install uv"
    )
