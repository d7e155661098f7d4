"""Which directories have changed, going by what `lstat` says of all that is in them."""

from __future__ import annotations

import marshal
import os
import stat
from itertools import groupby

from dsh_checkpoint_git._world.store import PARTIAL, Folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    Stamp = tuple[int, int, int, int, int]  # Mode, size, inode, mtime and ctime.

PATHS_PER_PROCESS, MOST_PROCESSES = 1500, 6


class TooManyError(Exception):
    pass


def look(folder: Folder, most: int) -> tuple[list[str], list[Stamp]]:
    lstat = os.lstat
    with folder as fd:
        names = os.listdir(fd)
        if PARTIAL in names:
            names.remove(PARTIAL)
        if len(names) > most:
            raise TooManyError
        try:
            seen = [lstat(name, dir_fd=fd) for name in names]
        except FileNotFoundError:
            names, seen = look_while_it_changes(fd, names)
    stamps = [(s.st_mode, s.st_size, s.st_ino, s.st_mtime_ns, s.st_ctime_ns) for s in seen]
    # Even `git status` changes this directory's times. What is in it is looked at apart.
    if ".git" in names:
        mode, _, inode, _, _ = stamps[names.index(".git")]
        if stat.S_ISDIR(mode):
            stamps[names.index(".git")] = mode, 0, inode, 0, 0
    return names, stamps


def look_while_it_changes(fd: int, names: list[str]) -> tuple[list[str], list[os.stat_result]]:
    seen = {}
    for name in names:
        try:
            seen[name] = os.lstat(name, dir_fd=fd)
        except FileNotFoundError:  # noqa: PERF203 - cheaper than importing `suppress`
            continue
    return list(seen), list(seen.values())


def stamp_of(seen: os.stat_result) -> Stamp:
    return seen.st_mode, seen.st_size, seen.st_ino, seen.st_mtime_ns, seen.st_ctime_ns


def fingerprint(seen: tuple[list[str], list[Stamp]]) -> bytes:
    # Later versions of the format give equal values different bytes.
    return marshal.dumps(seen, 2)


def has_settled(stamp: Stamp, now_ns: int) -> bool:
    """Within one tick of the file system's clock, a file could change and keep its timestamps."""
    return now_ns - stamp[4] > (50_000_000 if stamp[4] % 1_000_000_000 else 2_000_000_000)


def unchanged(root: str, fingerprints: dict[str, bytes], paths: int) -> set[str]:
    """The directories that still have their fingerprint. Like git, this uses several cores."""

    def is_same(above: int, folder: str) -> bool:
        try:
            place = Folder(folder.rpartition("/")[2] or ".", dir_fd=above)
            return fingerprint(look(place, paths)) == fingerprints[folder]
        except (OSError, TooManyError):
            return False

    def among(parent: str, siblings: Iterable[str]) -> list[str]:
        try:
            with Folder(root, parent) as above:
                return [folder for folder in siblings if is_same(above, folder)]
        except OSError:
            return []

    def check(folders: list[str]) -> list[str]:
        groups = groupby(folders, lambda folder: folder.rpartition("/")[0])
        return [folder for group in groups for folder in among(*group)]

    folders = [folder for folder, known in fingerprints.items() if known]
    shares = max(1, min(paths // PATHS_PER_PROCESS, os.cpu_count() or 1, MOST_PROCESSES))
    others = [in_a_child(check, folders[number::shares]) for number in range(1, shares)]
    return set(check(folders[::shares])).union(*(answer() for answer in others))


def in_a_child(
    check: Callable[[list[str]], list[str]], share: list[str]
) -> Callable[[], list[str]]:
    reader, writer = os.pipe()
    try:
        child = os.fork()
    except OSError:
        return lambda: check(share)
    if child == 0:
        try:
            with open(writer, "wb") as pipe:
                pipe.write(marshal.dumps(check(share)))
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)

    def answer() -> list[str]:
        with open(reader, "rb") as pipe:
            said = pipe.read()
        return list(marshal.loads(said)) if os.waitpid(child, 0)[1] == 0 else check(share)

    return answer
