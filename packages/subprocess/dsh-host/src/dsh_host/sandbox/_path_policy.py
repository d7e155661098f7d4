"""A policy as backends see it: which path gets which access."""

from __future__ import annotations

import os
import stat
from functools import lru_cache
from typing import Any, Callable, Iterable, Mapping, NamedTuple

from dsh_disk.private import Layout

WRITE, READ, HIDDEN = "write", "read", "hidden"


def inside(path: str, root: str) -> bool:
    return path == root or path.startswith(root.rstrip(os.sep) + os.sep)


def inside_any(path: str, roots: Iterable[str]) -> bool:
    return any(inside(path, root) for root in roots)


class PathPolicy(NamedTuple):
    """The fields of `dsh_sandbox.Policy`."""

    mode: str
    workspace_root: str
    temp_directory: str
    writable_roots: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    deny_read: tuple[str, ...] = ()
    allow_read: tuple[str, ...] = ()
    network: bool = False
    granted: tuple[str, ...] = ()
    proxy_port: int | None = None
    home: str = ""
    private: Layout | None = None
    deny_write: tuple[str, ...] = ()
    isolated: bool = False
    terminal: bool = True
    """Not of the policy: whether the command may be started on a terminal."""
    unmade: str = ""
    """Not of the policy: the directory for want of which `private` was dropped."""

    @classmethod
    def of(cls, policy: Mapping[str, Any]) -> PathPolicy:
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in policy.items()
        }
        fields["private"] = Layout.of(policy["private"]) if policy.get("private") else None
        return cls(**fields)

    @property
    def untrusted(self) -> tuple[str, ...]:
        """Where an agent may have written, in this mode or the next wider one."""
        return (self.temp_directory, self.workspace_root, *self.writable_roots, *self.granted)

    @property
    def writable(self) -> tuple[str, ...]:
        if self.mode == "workspace-write":
            return self.untrusted
        return (self.temp_directory, *self.granted)

    def layers(self) -> dict[str, str]:
        """Each path at which access changes, outermost first. Everything else is `READ`.

        The innermost entry decides, and of two entries for one path, the stricter.
        """
        named = (self.allow_read, self.writable, self.protected, self.deny_read)
        return dict(_layers(*map(tuple, named)))


@lru_cache(maxsize=64)
def _layers(
    readable: Iterable[str], writable: Iterable[str], guarded: Iterable[str], hidden: Iterable[str]
) -> dict[str, str]:
    entries = [
        *((path, READ, (HIDDEN,)) for path in readable),
        *((path, WRITE, (READ, HIDDEN)) for path in writable),
        *((path, READ, (WRITE,)) for path in guarded),
        *((path, HIDDEN, (READ, WRITE)) for path in hidden),
    ]
    layers: dict[str, str] = {}
    for path, access, overrides in sorted(entries, key=lambda entry: len(entry[0])):
        if access_at(path, layers) in overrides:
            layers[path] = access
    return layers


def access_at(path: str, layers: Mapping[str, str]) -> str:
    while path not in layers:
        path, child = _parent(path), path
        if path == child:
            return READ
    return layers[path]


# Every command asks about the same few dozen paths.
_parent: Callable[[str], str] = lru_cache(maxsize=1024)(os.path.dirname)


def ancestors(path: str) -> list[str]:
    """Outermost first."""
    parent = _parent(path)
    return [] if parent == path else [*ancestors(parent), parent]


def is_real(path: str) -> bool:
    """Whether `path` exists, with no link in any part of it."""
    # Every command asks about dozens, and `realpath` takes several times as long.
    if os.name == "nt":
        return os.path.lexists(path) and os.path.realpath(path) == path
    try:
        while path.strip("/"):
            if stat.S_ISLNK(os.lstat(path).st_mode):
                return False
            path = _parent(path)
    except (OSError, ValueError):
        return False
    return True


def links_followed(path: str, is_link: Callable[[str], bool] = os.path.islink) -> list[str]:
    """Where each link lies that `path` passes through, also inside other links' targets."""
    found: dict[str, None] = {}
    routes = [path]
    for route in routes:
        for part in (*ancestors(route), route):
            if is_link(part):
                parent = os.path.realpath(os.path.dirname(part))
                link = os.path.join(parent, os.path.basename(part))
                if link not in found:
                    found[link] = None
                    routes.append(os.path.join(parent, os.readlink(link)))
    return list(found)
