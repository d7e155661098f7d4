"""Keeps what a session left in its private home, since that may be someone's only copy."""

from __future__ import annotations

import json
import os
import stat
import time
from contextlib import suppress
from typing import Iterator

from dsh_disk.private import Layout, is_stand_in, store_name
from dsh_host.sandbox._path_policy import inside
from dsh_host.sandbox._stores import make_store

_FOLDERS = "folders.json"
_UNTOLD = "untold"
_MAX_NAMED = 10
_HISTORIES = frozenset(
    (
        *(".bash_history", ".lesshst", ".node_repl_history", ".psql_history", ".python_history"),
        *(".sqlite_history", ".viminfo", ".wget-hsts", ".zsh_history"),
    )
)


def describe(layout: Layout, home: str) -> None:
    """Write down which folder each store stands for, as another process may have to empty them."""
    folders = {
        store_name(each): os.path.relpath(each, home) if inside(each, home) else store_name(each)
        for each in layout.folders
    }
    path = os.path.join(layout.session_store, _FOLDERS)
    with open(f"{path}.new", "w", encoding="ascii") as file:
        json.dump(folders, file)
    os.replace(f"{path}.new", path)


def leftovers(session_store: str) -> Iterator[tuple[str, str]]:
    """Where each is stored, and its path from the home."""
    try:
        with open(os.path.join(session_store, _FOLDERS), encoding="ascii") as file:
            folders = json.load(file)
    except FileNotFoundError:
        return
    for mode in ("folders", "read-only"):
        for name, folder in folders.items():
            if os.path.isdir(store := os.path.join(session_store, mode, name)):
                _open_up(store)
                for entry in sorted(os.listdir(store)):
                    relative = os.path.normpath(os.path.join(folder, entry))
                    if _is_work(path := os.path.join(store, entry), relative):
                        yield path, relative


def _open_up(path: str) -> None:
    """A command may have closed it to its owner."""
    if (mode := os.lstat(path).st_mode) & 0o700 != 0o700 and stat.S_ISDIR(mode):
        os.chmod(path, stat.S_IMODE(mode) | 0o700)


def _is_work(path: str, relative: str) -> bool:
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return False
    if is_stand_in(status) or relative in _HISTORIES:
        return False
    if stat.S_ISDIR(status.st_mode):
        return not relative.startswith(".")
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)


def keep(session_store: str, root: str) -> str | None:
    """Move the leftovers to a lasting place, and give the notice. Raises `OSError`."""
    found = list(leftovers(session_store))
    if not found:
        return None
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
    kept = os.path.join(os.path.dirname(root), "kept", name)
    make_store(os.path.dirname(kept))
    for path, relative in found:
        # Both modes' stores may have the name. No link is followed on the way.
        target = os.path.join(kept, relative)
        make_store(os.path.dirname(target))
        _open_up(path)
        os.rename(path, f"{target}.read-only" if os.path.lexists(target) else target)
    names = [shown(relative) for _, relative in found]
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return (
        f"Commands left {', '.join(names[:_MAX_NAMED])}{more} in the sandbox's private home, "
        f"not in yours. It is all kept in {kept}"
    )


def shown(relative: str) -> str:
    return "~/" + "".join(each if each.isprintable() else "?" for each in relative)


def tell_later(root: str, notice: str) -> None:
    make_store(folder := os.path.join(root, _UNTOLD))
    with open(path := os.path.join(folder, os.urandom(8).hex()), "wb") as file:
        file.write(os.fsencode(notice))
    os.rename(path, f"{path}.txt")


def untold(root: str) -> list[str]:
    """The notices that no one was there to hear. Each is given once."""
    notices = []
    with suppress(OSError):
        for name in os.listdir(folder := os.path.join(root, _UNTOLD)):
            if name.endswith(".txt"):
                with suppress(OSError), open(path := os.path.join(folder, name), "rb") as file:
                    os.remove(path)
                    notices.append(f"From an earlier session: {os.fsdecode(file.read())}")
    return notices
