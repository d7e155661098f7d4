"""Finds the modules of dsh that a script needs, without importing any."""

from __future__ import annotations

import marshal
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec

# Parsing the helper's modules with `ast` would delay every connection.
_IMPORT = r"(?m)^ *(?:import (dsh_[\w.]+)|from (dsh_[\w.]+) import (\([^)]*\)|.*))"


@lru_cache(maxsize=None)
def needed_by(script: str) -> dict[str, bytes]:
    """The text of each module, by name. A package that nothing imports by name is empty."""
    sources: dict[str, bytes] = {}
    waiting = list(_imported_by(script))
    while waiting:
        if (name := waiting.pop()) not in sources:
            with open(_required_path(name), "rb") as file:
                sources[name] = file.read()
            waiting += _imported_by(sources[name].decode())
    packages = (name[: dot.start()] for name in sources for dot in re.finditer(r"\.", name))
    return {**dict.fromkeys(packages, b""), **sources}


@lru_cache(maxsize=None)
def bytecode(name: str) -> bytes:
    return marshal.dumps(SourceFileLoader(name, _required_path(name)).get_code(name))


def _imported_by(source: str) -> Iterator[str]:
    for whole, module, names in re.findall(_IMPORT, source):
        yield whole or module
        yield from filter(_path, (f"{module}.{name}" for name in re.findall(r"\w+", names)))


def _required_path(name: str) -> str:
    if path := _path(name):
        return path
    raise ModuleNotFoundError(f"{name} has no source file to send. Install dsh again.", name=name)


@lru_cache(maxsize=None)
def _path(name: str) -> str | None:
    top, *rest = name.split(".")
    spec = find_spec(top)
    for folder in (spec and spec.submodule_search_locations) or ():
        stem = os.path.join(folder, *rest)
        for path in (os.path.join(stem, "__init__.py"), f"{stem}.py"):
            if os.path.isfile(path):
                return path
    return None
