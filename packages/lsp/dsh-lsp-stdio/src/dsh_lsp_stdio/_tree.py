"""What changed in the workspace between two questions.

Servers cache the files that they were not handed, and rely on the client to report changes.
"""

from collections import deque
from collections.abc import Collection
from typing import NamedTuple

import anyio

from dsh_fs import Entry, FileSystem, FsError
from dsh_sandbox import Policy

MAX_DIRECTORIES = 2_000
MAX_FILES = 20_000
MAX_SECONDS = 5
"""For listing directories. The next look carries on from there."""

_CREATED, _CHANGED, _DELETED = 1, 2, 3
_PROJECT_FILES = (".toml", ".json", ".cfg", ".ini", ".mod", ".work", "compile_flags.txt")
_PACKAGE_STORES = ("node_modules", "site-packages")
_GENERATED = ("__pycache__", "target")


class Changes(NamedTuple):
    files: dict[str, int]
    """Each with the protocol's `FileChangeType`."""
    packages: bool
    """Whether a dependency was installed or removed."""


class _Listing(NamedTuple):
    version: str
    files: list[str]
    directories: list[str]


class Tree:
    """While no directory changes, a look costs one round trip."""

    def __init__(
        self, fs: FileSystem, root: str, extensions: Collection[str], policy: Policy | None
    ) -> None:
        self._fs = fs
        self._root = root
        self._endings = (*extensions, *_PROJECT_FILES)
        self._policy = policy
        self._listings: dict[str, _Listing] = {}
        self._files: dict[str, str] = {}
        self._stores: dict[str, str] = {}
        self.complete = True

    async def look(self) -> Changes:
        """The changes since the last look that was not cancelled."""
        known = list({self._root, *self._listings, *self._files, *self._stores})
        entries = await self._stat(known)
        deadline = anyio.current_time() + MAX_SECONDS
        listings: dict[str, _Listing] = {}
        files: dict[str, str] = {}
        stores: dict[str, str] = {}
        queue, late = deque([self._root]), False
        while queue and len(listings) < MAX_DIRECTORIES and len(files) < MAX_FILES:
            directory = queue.popleft()
            if directory != self._root and directory.endswith(_PACKAGE_STORES):
                stores[directory] = entries[directory].version
                continue
            listing = self._listings.get(directory)
            if listing is None or listing.version != entries[directory].version:
                if anyio.current_time() > deadline:
                    late = True
                    continue
                listing = await self._list(directory, entries)
            listings[directory] = listing
            files |= {path: entries[path].version for path in listing.files}
            # A look that met its limits left some known directories unvisited.
            if unseen := [path for path in listing.directories if path not in entries]:
                entries |= await self._stat(unseen)
            queue += listing.directories
        changes = self._changes(listings, files, stores, entries)
        self._listings, self._files, self._stores = listings, files, stores
        self.complete = not (queue or late) and len(files) < MAX_FILES
        return changes

    def _changes(
        self,
        directories: Collection[str],
        files: dict[str, str],
        stores: dict[str, str],
        entries: dict[str, Entry],
    ) -> Changes:
        changed = {path: _CREATED for path in directories if path not in self._listings}
        changed |= {
            path: _CHANGED if path in self._files else _CREATED
            for path, version in files.items()
            if self._files.get(path) != version
        }
        known = (*self._files, *self._listings)
        changed |= {path: _DELETED for path in known if entries[path].type == "missing"}
        altered = any(entries[path].version != old for path, old in self._stores.items())
        return Changes(changed, altered or (self.complete and stores != self._stores))

    async def _stat(self, paths: list[str]) -> dict[str, Entry]:
        return dict(zip(paths, await self._fs.stat_all(paths, policy=self._policy), strict=True))

    async def _list(self, directory: str, entries: dict[str, Entry]) -> _Listing:
        listing = _Listing(entries[directory].version, [], [])
        try:
            children = await self._fs.list_dir(directory, policy=self._policy)
        except FsError:
            return listing
        parent = self._fs.pure_path(directory)
        for name, entry in children.items():
            path = str(parent / name)
            if entry.type == "file" and name.lower().endswith(self._endings):
                if len(listing.files) < MAX_FILES:
                    listing.files.append(path)
                    entries[path] = entry
            # A link to a directory has another real path, and could lead in a circle.
            elif entry.type == "directory" and entry.path == path and _may_hold_code(name):
                listing.directories.append(path)
                entries[path] = entry
        return listing


def _may_hold_code(name: str) -> bool:
    return name == ".venv" or not (name.startswith(".") or name in _GENERATED)
