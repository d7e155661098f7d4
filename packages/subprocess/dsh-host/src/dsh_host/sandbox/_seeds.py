"""Starts a private cache with what the user has already downloaded for the project.

Cargo, Go and Maven build from these with no network. Nothing is written to the user's own caches,
and a failure here only costs a download.
"""

from __future__ import annotations

import os
import re
import time
from binascii import crc32
from contextlib import suppress
from itertools import groupby, islice
from typing import Callable, Iterable, Iterator, NamedTuple

from dsh_disk.places import Place, reach
from dsh_host.sandbox._path_policy import HIDDEN, PathPolicy, access_at
from dsh_portable.errors import HostError

_MAX_FOLDERS, _MAX_FILES, _MAX_LOCK_BYTES = 200, 200_000, 8 << 20


class Seed(NamedTuple):
    cache: str
    """The user's, as the tool names it."""
    lock_file: str
    wanted: Callable[[str, str], Iterable[str]]
    """From the cache and the text of the lock files, to relative paths that may exist."""
    linked: tuple[str, ...]
    """The endings of files that the tool replaces and never rewrites. Others are copied."""


def seeds(home: str) -> list[Seed]:
    cargo = os.environ.get("CARGO_HOME") or f"{home}/.cargo"
    go = os.environ.get("GOPATH", "").partition(":")[0] or f"{home}/go"
    return [
        Seed(f"{cargo}/registry", "Cargo.lock", _crates, ()),
        Seed(os.environ.get("GOMODCACHE") or f"{go}/pkg/mod", "go.sum", _modules, (".zip",)),
        Seed(f"{home}/.m2/repository", "pom.xml", _artifacts, (".jar", ".pom")),
    ]


def sow(seed: Seed, private: str, alias: str, path_policy: PathPolicy) -> str | None:
    """Gives the real directory that links in `private` may lead to, beneath `alias`."""
    real, layers = os.path.realpath(seed.cache), path_policy.layers()
    if not os.path.isdir(real) or access_at(real, layers) == HIDDEN:
        return None
    if locks := "".join(_texts(path_policy.workspace_root, seed.lock_file)):
        # Once a day, and whenever the project's needs change.
        stamp = f"{crc32(locks.encode()):08x}-{int(time.time() // 86400)}".encode()
        with suppress(OSError, HostError), reach(f"{private}/.dsh", make_parents=True) as place:
            if _read(place) != stamp:
                _fill(seed, real, private, alias, _readable(seed, real, locks, path_policy))
                _create(place, stamp)
    return real if seed.linked and os.path.lexists(f"{private}/.dsh") else None


def _readable(seed: Seed, real: str, locks: str, path_policy: PathPolicy) -> Iterator[str]:
    layers = path_policy.layers()
    names = islice(seed.wanted(real, locks), _MAX_FILES)
    return (name for name in names if access_at(f"{real}/{name}", layers) != HIDDEN)


def _fill(seed: Seed, real: str, private: str, alias: str, names: Iterable[str]) -> None:
    found = (name for name in names if os.path.isfile(f"{real}/{name}"))
    for folder, siblings in groupby(found, os.path.dirname):
        with suppress(OSError), reach(f"{private}/{folder}/.", make_parents=True) as here:
            for name in siblings:
                place = here.beside(os.path.basename(name))
                with suppress(OSError, HostError):
                    if name.endswith(seed.linked):
                        os.symlink(f"{alias}{real}/{name}", place.name, dir_fd=place.directory)
                    elif not place.status():
                        with reach(f"{real}/{name}") as source, source.open_regular() as file:
                            _create(place, file.read())


def _create(place: Place, data: bytes) -> None:
    """Whole or not at all, since a tool would trust half a file."""
    staged, here = place.beside(f".dsh-{os.urandom(4).hex()}"), place.directory
    with open(staged.open(os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), "wb") as file:
        file.write(data)
    os.rename(staged.name, place.name, src_dir_fd=here, dst_dir_fd=here)


def _read(place: Place) -> bytes:
    with suppress(OSError, HostError), place.open_regular() as file:
        return file.read(_MAX_LOCK_BYTES)
    return b""


def _texts(workspace: str, name: str) -> Iterator[str]:
    """Of the files with this name in the workspace and the folders directly in it."""
    for folder in (".", *_names(workspace)[:_MAX_FOLDERS]):
        if os.path.isfile(path := os.path.normpath(f"{workspace}/{folder}/{name}")):
            with suppress(OSError), reach(path) as place:
                yield _read(place).decode(errors="replace")


def _names(directory: str) -> list[str]:
    try:
        return sorted(os.listdir(directory))
    except OSError:
        return []


def _crates(cache: str, locks: str) -> Iterator[str]:
    crates = re.findall(r'(?m)^name = "([\w-]+)"\s+version = "([\w.+-]+)"', locks)
    for registry in _names(f"{cache}/index"):
        yield f"index/{registry}/config.json"
        for name, version in crates:
            key = name.lower()
            shard = {1: "1", 2: "2", 3: f"3/{key[0]}"}.get(len(key), f"{key[:2]}/{key[2:4]}")
            yield f"index/{registry}/.cache/{shard}/{key}"
            yield f"cache/{registry}/{name}-{version}.crate"


def _modules(cache: str, locks: str) -> Iterator[str]:
    escaped = re.sub("[A-Z]", lambda letter: f"!{letter[0].lower()}", locks)
    for module, version in sorted(set(re.findall(r"(?m)^([\w.!~/-]+) (v[\w.!+-]+)", escaped))):
        if ".." not in module:
            for ending in ("info", "mod", "zip"):
                yield f"cache/download/{module}/@v/{version}.{ending}"


def _artifacts(cache: str, locks: str) -> Iterator[str]:
    """A pom does not name all that its build needs."""
    for folder, _, names in os.walk(cache):
        for name in names:
            if name.endswith((".jar", ".pom")) or re.fullmatch(r"maven-metadata.*\.xml", name):
                yield f"{folder}/{name}"[len(cache) + 1 :]
