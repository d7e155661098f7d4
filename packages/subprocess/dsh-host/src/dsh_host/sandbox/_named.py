"""Turns a link into a mount point once a command names it, as `cp -r` and `tar` copy a link."""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Iterator, Sequence

from dsh_disk.places import Place, reach, remove_stand_in
from dsh_disk.private import ALIAS, STAND_IN_TIME, View, is_stand_in
from dsh_host.sandbox._path_policy import PathPolicy, inside_any
from dsh_host.sandbox._stand_ins import StandIns, put_stand_in
from dsh_host.sandbox._stores import opened_store
from dsh_portable.errors import HostError

_MAX_TEXT = 1 << 15
_MAX_MATCHES = 64
_MAX_LINKS_INSIDE = 2000
_MAX_COPY_BYTES = 8 << 20
# A wrong guess costs only a mount, so each way of splitting the text is tried.
_WORDS = (
    re.compile(r"""[^\s'"`;&|<>()=:,]+"""),
    re.compile(r"""(?:\\.|'[^'\n]*'|"[^"\n]*"|[^\s'"\\;&|<>()])+"""),
)
_QUOTING = re.compile(r"""['"\\]|^-\w(?=/)""")
_HOME = re.compile(r"^(?:~|\$HOME|\$\{HOME\})(?=/|$)")
_WILD = re.compile(r"[*?[]")


def mount_named(
    stand_ins: StandIns, path_policy: PathPolicy, argv: Sequence[str], cwd: str
) -> None:
    """The mount point stays, so the next command finds the same view."""
    named = {each for each in _named(path_policy, argv, cwd) if _may_be_a_link(path_policy, *each)}
    if not named:
        return
    stand_ins.furnish(path_policy)
    stores = View(path_policy._asdict()).stores
    for folder, name in named:
        if folder in stores:
            for each in _matches(folder, name):
                with suppress(OSError, HostError):
                    _replace_link(path_policy, folder, stores[folder], each)


def _named(path_policy: PathPolicy, argv: Sequence[str], cwd: str) -> Iterator[tuple[str, str]]:
    """Each private folder, with a name or a pattern in it."""
    layout = path_policy.private
    assert layout
    folders = {layout.temp, *layout.folders, *layout.caches} - {""}
    text = "\n".join(argv[1:])[:_MAX_TEXT]
    found = {word for pattern in _WORDS for word in pattern.findall(text)}
    found.update(word for word in argv[1:] if len(word) < 4096)
    likely = (_QUOTING.sub("", w) for w in found if "/" in w or "~" in w or "HOME" in w)
    words = [cwd, *(_HOME.sub(lambda _: path_policy.home, word) for word in likely)]
    paths = {os.path.normpath(os.path.join(cwd, word)) for word in words}
    # As in `cd /tmp && cp -r name .` and `tar -C /tmp name`.
    for base in paths & folders:
        paths.update(f"{base}/{_QUOTING.sub('', word)}".replace("/./", "/") for word in found)
    for path in paths:
        while "/" in path:
            path, _, name = path.rpartition("/")
            if path in folders:
                yield path, name
                break


def _may_be_a_link(path_policy: PathPolicy, folder: str, name: str) -> bool:
    path = f"{folder}/{name}"
    if any(inside_any(root, [path]) for root in path_policy.untrusted):
        return False
    return bool(_WILD.search(name)) or ("\0" not in name and os.path.lexists(path))


def _matches(folder: str, name: str) -> list[str]:
    with suppress(OSError):
        if _WILD.search(name) and name != "*":  # That is mostly a listing, of much that is busy.
            matching = [each for each in os.listdir(folder) if fnmatchcase(each, name)]
            return [name, *sorted(matching)[:_MAX_MATCHES]]
    return [name]


def _replace_link(path_policy: PathPolicy, folder: str, store: str, name: str) -> None:
    """A command that already runs gets no mount, so the point must show what the link did."""
    assert path_policy.private
    path = f"{folder}/{name}"
    if os.readlink(f"{store}/{name}") != ALIAS + path or path in path_policy.protected:
        return
    if not is_stand_in(os.lstat(f"{store}/{name}")) or inside_any(path, path_policy.deny_read):
        return
    status, mode = os.lstat(path), 0o1777 if folder == path_policy.private.temp else 0o700
    with opened_store(store, mode) as directory:
        place = Place(path=name, name=name, directory=directory)
        if stat.S_ISDIR(status.st_mode):
            names = os.listdir(path)[:_MAX_LINKS_INSIDE]
            put_stand_in(directory, name, stat.S_IFDIR)
            _fill(place, path, names)
        # Sessions that hide other files share a cache, so nothing is copied into one.
        elif status.st_size <= _MAX_COPY_BYTES and folder not in path_policy.private.caches:
            with reach(path) as real, real.open_regular() as file:
                data = file.read(_MAX_COPY_BYTES)
            remove_stand_in(place)
            with open(place.open(os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400), "wb", 0) as copy:
                try:
                    copy.write(data)
                finally:
                    os.utime(copy.fileno(), (STAND_IN_TIME, STAND_IN_TIME))


def _fill(place: Place, path: str, names: Sequence[str]) -> None:
    point = place.open(os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in names:
            put_stand_in(point, name, stat.S_IFLNK, f"{ALIAS}{path}/{name}")
    finally:
        os.utime(point, (STAND_IN_TIME, STAND_IN_TIME))
        os.close(point)
