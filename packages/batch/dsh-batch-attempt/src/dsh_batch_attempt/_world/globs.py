"""Which paths a task protects: those of its own globs, and those that steer a test runner."""

from __future__ import annotations

import configparser
import os
import sys
from fnmatch import fnmatchcase
from typing import Sequence

_OBEYED = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("sitecustomize.py", "usercustomize.py", "__pycache__"),
    *("/*.dist-info/entry_points.txt", "/*.egg-info/entry_points.txt"),
)
_OF_PYTEST = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")
SHARED_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
"""Honest work changes these too, so they are put back only if their part for pytest has changed."""


class Globs:
    """As in `.gitignore`, but that `!` can also free a file inside a directory that is named."""

    def __init__(self, globs: Sequence[str]) -> None:
        self._rules = [_rule(glob) for glob in (*_OBEYED, *globs)][::-1]

    def decide(self, path: str) -> bool | None:
        """The last glob that matches decides. `None` if there is none."""
        parts = path.split("/")
        return next((holds for holds, glob in self._rules if _matches(glob, parts)), None)


def _rule(glob: str) -> tuple[bool, list[str]]:
    holds = not glob.startswith("!")
    glob = (glob if holds else glob[1:]).rstrip("/")
    parts = [part for part in glob.split("/") if part not in ("", ".")]
    if parts[-1:] == ["**"]:
        parts[-1] = "*"  # What is inside, and not the name itself.
    return holds, parts if "/" in glob else ["**", *parts]


def _matches(glob: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether it names the path or a directory above it."""
    reached = {0}
    for step in glob:
        if step == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(parts) and fnmatchcase(parts[n], step)}
        if not reached:
            return False
    return True


def importable_before_the_runner() -> set[str]:
    """Under `python -m`, a file with such a name at the top takes the place of the real module."""
    library = os.path.dirname(os.__file__)
    names = getattr(sys, "stdlib_module_names", None) or [
        name.partition(".")[0]
        for folder in filter(os.path.isdir, (library, f"{library}/lib-dynload"))
        for name in os.listdir(folder)
    ]
    return {*names, *_OF_PYTEST} - {"test"}


def module_of(path: str) -> str | None:
    """The top-level module that a file, or a link to a directory, would make."""
    top, _, rest = path.partition("/")
    if not rest and os.path.isdir(path):
        return top
    name, _, ending = (rest or top).partition(".")
    if ending.rpartition(".")[2] not in ("py", "pyc", "so", "pyd"):
        return None
    return name if not rest else top if name == "__init__" else None


def settings_for_pytest(name: str, content: bytes) -> object:
    """What cannot be parsed counts as a whole."""
    try:
        if not name.endswith(".toml"):
            parser = configparser.RawConfigParser(default_section="")
            parser.read_string(content.decode())
            return {part: dict(parser[part]) for part in parser.sections() if "pytest" in part}
        if sys.version_info >= (3, 11):
            import tomllib

            return tomllib.loads(content.decode()).get("tool", {}).get("pytest", {})
    except (AttributeError, RecursionError, ValueError, configparser.Error):
        pass
    return content
