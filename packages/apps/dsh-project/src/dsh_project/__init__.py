"""A workspace's own settings, hooks and servers. `dsh_project.trust` decides whether they load.

Every launch looks for them, so this module imports next to nothing.
"""

import os
from pathlib import Path

__all__ = ["repository_above", "setup_files"]

_FILES = (".dsh/profile.toml", ".mcp.json", ".claude/settings.json", ".claude/settings.local.json")


def setup_files(folder: Path) -> list[Path]:
    return [folder / name for name in _FILES if os.path.isfile(folder / name)]


def repository_above(workspace: Path) -> Path | None:
    """The root, if the workspace is further down. A home's files are the user's, in git or not."""
    folders = (workspace, *workspace.parents)
    root = next((each for each in folders if os.path.exists(each / ".git")), workspace)
    return None if root in (workspace, Path(os.path.expanduser("~"))) else root
