"""Gives each store a mount point or a link for every entry of the user's that it must show.

Commands write to the stores, so nothing here follows a link or believes what it finds in one.
"""

from __future__ import annotations

import os
import re
import stat
import time
from contextlib import suppress
from typing import Iterable, Iterator, Mapping, NamedTuple

from dsh_disk.places import Place, remove_stand_in
from dsh_disk.private import ALIAS, STAND_IN_TIME, View, is_stand_in
from dsh_host.sandbox._mirrors import Mirrors
from dsh_host.sandbox._path_policy import PathPolicy
from dsh_host.sandbox._seeds import seeds, sow
from dsh_host.sandbox._stores import opened_store

# Each mount slows every command a little. Past these, an entry is a link to the read-only alias.
_MOUNTS_IN_THE_HOME = 128
_MOUNTS_ELSEWHERE = 24
_TICK_NANOSECONDS = 50_000_000
# Other harnesses' scratch folders. A batch has hundreds, and each attempt would link to them all.
_OF_DSH = re.compile(r"dsh-([0-9a-f]{10}|batch-\w{8})")


class Furnished(NamedTuple):
    stores: Mapping[str, str]
    entries: frozenset[str]
    """The user's entries that have a mount point."""
    aliased: list[str]
    """The folders whose other entries are links."""
    copies: Mapping[str, str]
    """What stands for each hidden file of settings."""

    def is_mounted(self, path: str) -> bool:
        """Whether commands would meet a real path under its own name."""
        while path and path not in self.entries:
            path = path.rpartition("/")[0]
            if path in self.stores:
                return False
        return True


class _Shown(NamedTuple):
    mounted: list[str]
    has_links: bool


class StandIns:
    def __init__(self, mirrors: Mirrors) -> None:
        self._mirrors = mirrors
        self._sown: dict[tuple[object, ...], list[str]] = {}
        self._known: dict[tuple[str, frozenset[str]], tuple[object, _Shown]] = {}

    def furnish(self, path_policy: PathPolicy) -> Furnished:
        view, copies = View(path_policy._asdict()), self._mirrors.copies(path_policy)
        entries, aliased = [], []
        for folder, store in view.stores.items():
            stamp, known = _stamp(folder, store), self._known.get((store, view.needed))
            if stamp is None or known is None or known[0] != stamp:
                most = _MOUNTS_IN_THE_HOME if folder == path_policy.home else _MOUNTS_ELSEWHERE
                known = self._known[store, view.needed] = stamp, _furnish(view, folder, most)
            entries += known[1].mounted
            aliased += [folder] if known[1].has_links else []
        key = (view.needed, path_policy.deny_read, *view.stores.values())
        if key not in self._sown:
            self._sown[key] = list(_sow(view, path_policy))
        aliased += filter(os.path.isdir, self._sown[key])
        return Furnished(view.stores, frozenset(entries), aliased, copies)

    def forget(self) -> None:
        self._known.clear()
        self._sown.clear()


def _sow(view: View, path_policy: PathPolicy) -> Iterator[str]:
    for seed in seeds(path_policy.home):
        path = view.resolve(seed.cache)
        if view.folder_of(path) and (real := sow(seed, view.stored(path), ALIAS, path_policy)):
            yield real


def _stamp(folder: str, store: str) -> object:
    """Differs once either directory has changed. `None` if it is too soon to be sure of that."""
    stamp: list[object] = []
    for path in (folder, store):
        try:
            status = os.lstat(path)
        except OSError:
            stamp.append(None)
            continue
        changed = status.st_ctime_ns
        if time.time_ns() - changed < (_TICK_NANOSECONDS if changed % 10**9 else 2 * 10**9):
            return None
        stamp.append((status.st_ino, changed))
    return stamp


def _furnish(view: View, folder: str, most: int) -> _Shown:
    is_temp, real = folder == view.temp, _listing(folder)
    if is_temp:
        needed = _names_in(folder, view.needed)
        real = {n: each for n, each in real.items() if n in needed or not _OF_DSH.fullmatch(n)}
    mounted, has_links = [], is_temp
    with opened_store(view.stores[folder], 0o1777 if is_temp else 0o700) as directory:
        own = _listing(directory)
        inner = _names_in(folder, view.stores)
        for name in own.keys() - real.keys() - inner:
            remove_stand_in(Place(path=name, name=name, directory=directory))
        for name in inner:
            put_stand_in(directory, name, stat.S_IFDIR)
        # An entry that has a mount point keeps it, since running commands use that.
        points = {name for name in own.keys() & real.keys() if _is_point(own[name])}
        room = most - len(points - inner)
        for name in sorted(real.keys() - inner):
            entry, path = real[name], f"{folder}/{name}"
            is_needed = path in view.needed or name in points
            if is_temp and name in own and not is_needed:
                continue
            with suppress(OSError):  # With a full disk, a command must still be able to make room.
                if not view.offers(folder, name, is_directory=os.path.isdir(path)):
                    continue
                if entry.is_symlink():
                    put_stand_in(directory, name, stat.S_IFLNK, os.readlink(path))
                elif is_needed or (room > 0 and _merits_a_mount(entry, is_temp=is_temp)):
                    put_stand_in(directory, name, stat.S_IFDIR if entry.is_dir() else stat.S_IFREG)
                    mounted.append(path)
                    room -= name not in points
                else:
                    put_stand_in(directory, name, stat.S_IFLNK, ALIAS + path)
                    has_links = True
    return _Shown(mounted, has_links)


def _names_in(folder: str, paths: Iterable[str]) -> set[str]:
    return {name for parent, _, name in (p.rpartition("/") for p in paths) if parent == folder}


def _listing(directory: str | int) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return {entry.name: entry for entry in entries}
    except FileNotFoundError:
        return {}


def _is_point(entry: os.DirEntry[str]) -> bool:
    try:
        return not entry.is_symlink() and is_stand_in(entry.stat(follow_symlinks=False))
    except OSError:
        return False


def _merits_a_mount(entry: os.DirEntry[str], *, is_temp: bool) -> bool:
    """Other programs' directories come and go in /tmp, and each would have the view made anew."""
    try:
        status = entry.stat(follow_symlinks=False)
    except OSError:  # Such as a network drive that is down.
        return False
    return stat.S_ISREG(status.st_mode) or (stat.S_ISDIR(status.st_mode) and not is_temp)


def put_stand_in(directory: int, name: str, kind: int, target: str = "") -> None:
    """Whatever of the session's is in the way gets another name."""
    with suppress(FileNotFoundError):
        found = os.stat(name, dir_fd=directory, follow_symlinks=False)
        if stat.S_IFMT(found.st_mode) == kind and (
            not target or os.readlink(name, dir_fd=directory) == target
        ):
            return
        remove_stand_in(Place(path=name, name=name, directory=directory))
        aside = f"{name[:60]}.displaced-{os.urandom(3).hex()}"
        os.rename(name, aside, src_dir_fd=directory, dst_dir_fd=directory)
    with suppress(FileExistsError, FileNotFoundError):  # Another session shares this cache.
        if target:
            os.symlink(target, name, dir_fd=directory)
        elif kind == stat.S_IFDIR:
            os.mkdir(name, dir_fd=directory)
        else:
            os.close(os.open(name, os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory))
        os.utime(name, (STAND_IN_TIME, STAND_IN_TIME), dir_fd=directory, follow_symlinks=False)
