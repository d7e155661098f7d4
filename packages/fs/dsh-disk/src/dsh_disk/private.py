"""The folders that a sandbox makes private, such as `/tmp` and the home, as file tools see them.

In such a folder some entries are the user's, and are read where they are. Any other name is the
session's, and is kept in a store. Commands get the same picture from mounts.
"""

from __future__ import annotations

import os
import stat
from binascii import crc32
from functools import lru_cache
from typing import Any, Iterable, Mapping, NamedTuple

from dsh_disk.access import Policy, is_within, read_refusal, roots_of

ALIAS = "/run/dsh/real"
"""Beneath this, commands find the real folders that links in the private ones lead to."""
STAND_IN_TIME = 315_532_862
"""The modification time that marks a mount point or link which dsh made."""

_MAX_LINKS = 40


class Layout(NamedTuple):
    """The fields of `dsh_sandbox.PrivateFolders`."""

    session_store: str
    project_store: str
    temp: str
    folders: tuple[str, ...]
    caches: tuple[str, ...]
    kept: tuple[str, ...]
    root: str = ""

    @classmethod
    def of(cls, fields: Any) -> Layout:
        session_store, project_store, temp, folders, caches, kept, root = fields
        return cls(session_store, project_store, temp, (*folders,), (*caches,), (*kept,), root)

    @property
    def marker(self) -> str:
        """A directory that exists once the backend has shown that it can mount the folders."""
        return os.path.join(self.session_store, "folders")

    @property
    def spare(self) -> str:
        """A directory that exists if the project's store could not be made, and stands for it."""
        return os.path.join(self.session_store, "caches")

    def store(self, mode: str, *, lasting: bool) -> str:
        """Read-only commands have one apart, so that they plant nothing for a wider mode."""
        if mode == "read-only":
            return os.path.join(self.session_store, "read-only")
        if not lasting:
            return self.marker
        return self.spare if os.path.isdir(self.spare) else self.project_store


class View:
    """For one operation. With no policy, every path is where it seems to be."""

    def __init__(self, policy: Mapping[str, Any] | None = None) -> None:
        self.stores: dict[str, str] = {}
        """For each private folder, outermost first, the directory that holds its own entries."""
        self.needed: frozenset[str] = frozenset()
        """What the policy names, and all above it. Nothing of the session's replaces these."""
        self.temp = self._home = ""
        self._caches: tuple[str, ...] = ()
        self._is_real: dict[str, bool] = {}
        if policy is None:
            return
        layout, roots = Layout.of(policy["private"]), (*roots_of(policy),)
        self.temp, self._home, self._caches = layout.temp, policy["home"], layout.caches
        brief, lasting = (layout.store(policy["mode"], lasting=each) for each in (False, True))
        names, self.needed = _folders(
            layout, roots, (*policy["deny_read"],), (*policy["allow_read"],)
        )
        for folder, name in names.items():
            if self._can_be_private(folder):
                store = lasting if folder in layout.caches else brief
                self.stores[folder] = f"{layout.marker if folder == self.temp else store}/{name}"

    def _can_be_private(self, folder: str) -> bool:
        try:
            return stat.S_ISDIR(os.lstat(folder).st_mode)
        except OSError:
            return folder.rpartition("/")[0] in self.stores

    def offers(self, folder: str, name: str, *, is_directory: bool) -> bool:
        """Whether an entry that really exists is shown, if the session has not taken its name."""
        is_replaced = folder in self._caches and (is_directory or name.startswith("."))
        return not is_replaced or f"{folder}/{name}" in self.needed

    def is_real(self, folder: str, name: str) -> bool:
        """Whether an entry of a private folder is the user's."""
        entry = f"{folder}/{name}"
        # Asked once: a change that was judged private must not land in a real entry.
        if entry not in self._is_real:
            # Another program may take the name of a scratch file at any time.
            is_taken = folder == self.temp and entry not in self.needed and self._has(folder, name)
            self._is_real[entry] = (
                not is_taken
                and os.path.lexists(entry)
                and self.offers(folder, name, is_directory=os.path.isdir(entry))
            )
        return self._is_real[entry]

    def _has(self, folder: str, name: str) -> bool:
        try:
            return not is_stand_in(os.lstat(f"{self.stores[folder]}/{name}"))
        except OSError:
            return False

    def folder_of(self, path: str) -> str | None:
        """The private folder in whose store a resolved path is kept, or `None` if it is real."""
        if path in self.stores:
            return path
        while self.stores and path:
            path, _, name = path.rpartition("/")
            if path in self.stores:
                return None if self.is_real(path, name) else path
        return None

    def stored(self, path: str) -> str:
        """Where a resolved path really is."""
        folder = self.folder_of(path)
        return path if folder is None else self.stores[folder] + path[len(folder) :]

    def may_change(self, path: str) -> bool:
        """Whether a file tool may change a path privately.

        Outside `/tmp` only in what a tool made for itself: any other is meant for the user to see.
        """
        folder = self.folder_of(path)
        if folder is None or folder == path:
            return False
        name = path[len(folder) + 1 :].partition("/")[0]
        is_a_tools = folder != self._home or name.startswith(".")
        return folder == self.temp or (is_a_tools and self._has(folder, name))

    def resolve(self, path: str) -> str:
        """`os.path.realpath`, as it would answer a command."""
        if not self.stores:
            return os.path.realpath(path)
        done, links = "", 0
        pending = os.path.join(os.getcwd() if path[0] != "/" else "", path).split("/")[::-1]
        while pending:
            name = pending.pop()
            if name in ("", ".", ".."):
                done = done.rpartition("/")[0] if name == ".." else done
                continue
            step = f"{done}/{name}"
            # After too many, the link stays in the path, and opening it fails.
            target = "/" if step == ALIAS else self._link(step) if links < _MAX_LINKS else None
            if target is None:
                done = step
            else:
                done, links = "" if target.startswith("/") else done, links + 1
                pending += target.split("/")[::-1]
        return done or "/"

    def _link(self, path: str) -> str | None:
        stored = self.stored(path)
        try:
            status = os.lstat(stored)
            if not stat.S_ISLNK(status.st_mode) or (stored != path and is_stand_in(status)):
                return None
            return os.readlink(stored)
        except OSError:
            return None


def view_of(policy: Policy) -> View:
    """What commands under this policy see, with the backend that is in use."""
    if not policy or not policy.get("private") or policy["mode"] == "danger-full-access":
        return View()
    return View(policy if os.path.isdir(Layout.of(policy["private"]).marker) else None)


def is_stand_in(status: os.stat_result) -> bool:
    return status.st_mtime == STAND_IN_TIME


def store_name(folder: str) -> str:
    return f"{os.path.basename(folder).lstrip('.')[:40]}-{crc32(os.fsencode(folder)):08x}"


@lru_cache(maxsize=64)
def _folders(
    layout: Layout, roots: tuple[str, ...], deny_read: tuple[str, ...], allow_read: tuple[str, ...]
) -> tuple[dict[str, str], frozenset[str]]:
    reading = {
        "mode": "read-only",
        **dict.fromkeys(("workspace_root", "temp_directory"), roots[0]),
        "writable_roots": roots,
        "deny_read": deny_read,
        "allow_read": allow_read,
    }
    folders = [
        folder
        for folder in sorted(filter(None, {layout.temp, *layout.folders, *layout.caches}))
        if not is_within(folder, roots) and not read_refusal(reading, folder)
    ]
    named = (*roots, *allow_read, *layout.kept, *folders)
    return {folder: store_name(folder) for folder in folders}, frozenset(_with_parents(named))


def _with_parents(paths: Iterable[str]) -> Iterable[str]:
    for path in paths:
        while path:
            yield path
            path = path.rpartition("/")[0]
