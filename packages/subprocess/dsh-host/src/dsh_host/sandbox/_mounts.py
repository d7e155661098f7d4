"""The file system that bubblewrap builds for one command."""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress
from typing import Collection, Iterable, Mapping, NamedTuple

from dsh_disk.private import ALIAS
from dsh_host.sandbox._path_policy import (
    HIDDEN,
    READ,
    WRITE,
    PathPolicy,
    access_at,
    ancestors,
    inside_any,
    is_real,
)
from dsh_host.sandbox._stand_ins import Furnished

_RUN, _NULL = "/run", "/dev/null"
_KEPT_IN_RUN = ("current-system", "booted-system", "opengl-driver", "media")


class Mount(NamedTuple):
    """One of bubblewrap's options."""

    option: str
    source: str
    """Empty for an empty directory."""
    path: str


def planned_mounts(
    path_policy: PathPolicy, pinned: Collection[str], furnished: Furnished | None = None
) -> list[Mount]:
    """Outermost first. `pinned` is from `pinnable`: what is safe to bind in writable trees."""
    layers = {path: access for path, access in _with_services_hidden(path_policy) if is_real(path)}
    accesses = {
        path: access
        for path, access in layers.items()
        if access == HIDDEN or path in pinned or not _movable(path, layers)
    }
    # A mount point cannot be renamed, so this stops `mv .git old` from shedding the guards.
    accesses.update({p: WRITE for p in pinned if access_at(p, layers) == WRITE and is_real(p)})
    mounts = {path: _mount(path, access) for path, access in accesses.items()}
    if furnished:
        mounts = _with_private_folders(mounts, layers, furnished)
    if accesses.get(_RUN) == HIDDEN:
        for path in (f"{_RUN}/{name}" for name in _KEPT_IN_RUN):
            if os.path.islink(path):
                mounts[path] = Mount("--symlink", os.readlink(path), path)
    return [mounts[path] for path in sorted(mounts, key=lambda path: (len(path), path))]


def outlook(path_policy: PathPolicy) -> object:
    """Quicker to make than a plan. It differs whenever the plan for the same policy would."""
    named = (*path_policy.layers(), "/etc/resolv.conf", *(f"{_RUN}/{n}" for n in _KEPT_IN_RUN))
    return [_identity(path) for path in named], _host_sockets()


def _identity(path: str) -> object:
    # Most are missing, and an exception would take longer than the call.
    if os.access(path, os.F_OK, follow_symlinks=False):
        with suppress(OSError):
            status = os.lstat(path)
            is_link = stat.S_ISLNK(status.st_mode)
            return status.st_dev, status.st_ino, is_link and os.path.realpath(path)
    return None


def mount_arguments(mounts: Iterable[Mount]) -> list[str]:
    arguments: list[str] = []
    sealed: list[str] = []
    for mount in mounts:
        arguments += filter(None, mount)
        sealed += [] if mount.source else ["--remount-ro", mount.path]
    return arguments + sealed


def _mount(path: str, access: str) -> Mount:
    if access != HIDDEN:
        return Mount("--bind" if access == WRITE else "--ro-bind", path, path)
    return Mount("--tmpfs", "", path) if os.path.isdir(path) else Mount("--ro-bind", _NULL, path)


def _with_private_folders(
    real: Mapping[str, Mount], layers: Mapping[str, str], furnished: Furnished
) -> dict[str, Mount]:
    # Another program may remove its file at any time.
    mounts = {path: Mount("--ro-bind-try", path, path) for path in furnished.entries}
    mounts.update({path: mount for path, mount in real.items() if furnished.is_mounted(path)})
    mounts.update({path: Mount("--bind", store, path) for path, store in furnished.stores.items()})
    for folder in furnished.aliased:
        mounts[ALIAS + folder] = Mount("--ro-bind", folder, ALIAS + folder)
    for path, access in layers.items():
        if access == HIDDEN and inside_any(path, furnished.aliased):
            mounts[ALIAS + path] = real[path]._replace(path=ALIAS + path)
    for path, copy in furnished.copies.items():
        if furnished.is_mounted(path):
            mounts[path] = Mount("--ro-bind", copy, path)
        if inside_any(path, furnished.aliased):
            mounts[ALIAS + path] = Mount("--ro-bind", copy, ALIAS + path)
    return mounts


def pinnable(path_policy: PathPolicy) -> frozenset[str]:
    """The guarded paths in writable trees that exist now, and the directories above them.

    Ask before a session's first command. A path that appears later is not pinned for the commands
    that already run, so one of them could swap it for a link while bubblewrap binds it.
    """
    layers = path_policy._replace(mode="workspace-write").layers()
    paths = {each for path in layers for each in (*ancestors(path), path)}
    # These exist for every command that may write around them, if only as placeholders.
    named = {each for path in path_policy.deny_write for each in (*ancestors(path), path)}
    return frozenset(
        path
        for path in paths | named
        if _movable(path, layers) and (path in named or is_real(path))
    )


def _movable(path: str, layers: Mapping[str, str]) -> bool:
    return access_at(os.path.dirname(path), layers) == WRITE


def _with_services_hidden(path_policy: PathPolicy) -> list[tuple[str, str]]:
    """A read-only mount does not stop `connect`, so the host's sockets are covered up."""
    # With the host's network, the session's own sockets are listed among the host's.
    own = path_policy.writable if path_policy.network else (path_policy.temp_directory,)
    sockets = [path for path in _host_sockets() if not inside_any(path, own)]
    kept = [os.path.realpath("/etc/resolv.conf"), *(f"{_RUN}/{name}" for name in _KEPT_IN_RUN)]
    readable = [
        path for path in (*kept, *path_policy.untrusted) if access_at(path, {_RUN: HIDDEN}) != READ
    ]
    guarded = path_policy._replace(
        deny_read=(*path_policy.deny_read, _RUN, *sockets),
        allow_read=(*path_policy.allow_read, *readable),
    )
    return list(guarded.layers().items())


def _host_sockets() -> set[str]:
    # A socket that was mounted into a container is missing from the container's own table.
    named = {os.environ.get("SSH_AUTH_SOCK", ""), os.environ.get("DOCKER_HOST", "")[7:]}
    named.update(_found(rb"(?m)^(?:\S+ +){7}(/.*)$", "/proc/net/unix"))
    named.update(_found(rb"(?m)^\S+ \S+ \S+ /\S+ (/\S+)", "/proc/self/mountinfo"))
    sockets = set()
    for path in named:
        with suppress(OSError):
            if not path.startswith(_RUN + "/") and stat.S_ISSOCK(os.stat(path).st_mode):
                sockets.add(os.path.realpath(path))
    return {path for path in sockets if not inside_any(path, ("/dev", "/proc"))}


def _found(pattern: bytes, table: str) -> list[str]:
    try:
        with open(table, "rb") as file:
            return [os.fsdecode(path) for path in re.findall(pattern, file.read())]
    except FileNotFoundError:
        return []
