"""Which paths a task protects: those of its own globs, and those that steer a test runner."""

from __future__ import annotations

import configparser
import os
import sys
from fnmatch import fnmatchcase
from typing import Iterable, Sequence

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
        self.linked: set[str] = set()
        """What protected links lead to. Any glob overrules it."""

    def decide(self, path: str) -> bool | None:
        """The last glob that matches decides. `None` if there is none."""
        parts = path.split("/")
        for holds, glob in self._rules:
            if _matches(glob, parts):
                return holds
        above = ("/".join(parts[: end + 1]) for end in range(len(parts)))
        return True if self.linked and not self.linked.isdisjoint(above) else None

    def follow(self, links: Iterable[str]) -> None:
        """Protect the targets of those that are protected, and so on from there."""
        left = set(links)
        while held := set(filter(self.decide, left)):
            left -= held
            for link in held:
                step = os.path.join(os.path.dirname(link), os.readlink(link))
                for target in map(os.path.relpath, (step, os.path.realpath(link))):
                    # A link back to a directory above it would take in the work too.
                    if not link.startswith(f"{target}/"):
                        self.linked.add(target)


def unmatched(globs: Iterable[str], paths: Iterable[str]) -> list[str]:
    """Those that protect none of the paths."""
    split = [path.split("/") for path in paths]
    rules = ((glob, *_rule(glob)) for glob in globs)
    return [g for g, holds, steps in rules if holds and not any(_matches(steps, p) for p in split)]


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


def shadowed_by(path: str) -> list[str]:
    """The source files that Python would pass over, to import this in their place."""
    if os.path.isdir(path):
        return [f"{path}.py"]
    folder, name = os.path.split(path)
    stem, ending = name.partition(".")[0], name.rpartition(".")[2]
    sources = [os.path.join(folder, f"{stem}.py")] if ending in ("so", "pyd") else []
    if stem == "__init__" and ending in ("py", "pyc", "so", "pyd"):
        sources.append(f"{folder}.py")
    return sources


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
