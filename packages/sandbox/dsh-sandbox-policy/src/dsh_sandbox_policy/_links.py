"""Finding the links that an agent could have made or may replace."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise

# The world's separator need not be this machine's.
_NAME = re.compile(r"[^/\\]+")


def route(path: str) -> list[str]:
    """Where `path` starts, and each longer part of it."""
    parts = [path[: name.end()] for name in _NAME.finditer(path)]
    if re.match(r"~|[A-Za-z]:", path):
        return parts
    return ["/" if path.startswith(("/", "\\")) else ".", *parts]


def is_within(path: str, roots: Iterable[str]) -> bool:
    return any(
        path == root or path.startswith((root.rstrip("/") + "/", root + "\\")) for root in roots
    )


def writable_link(path: str, real: Mapping[str, str], writable: list[str]) -> str | None:
    """The first part of `path` that is a link in a writable directory. `real` covers its route."""
    for parent, child in pairwise(route(path)):
        name = _NAME.findall(child)[-1]
        is_link = _NAME.findall(real[child]) != [*_NAME.findall(real[parent]), name]
        if is_link and name not in (".", "..") and is_within(real[parent], writable):
            return child
    return None
