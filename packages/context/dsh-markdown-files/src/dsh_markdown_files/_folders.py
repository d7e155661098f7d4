"""Reads folders of Markdown files. While none exists, a look is one round trip."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import anyio

from dsh_fs import Entry, FileSystem, FsError
from dsh_markdown_files._document import Document, DocumentError, parse_document
from dsh_sandbox import Policy, SandboxPolicy
from dsh_session import Session

MAX_FILE_BYTES = 256 * 1024
MAX_PER_FOLDER = 500
MAX_SUBFOLDERS = 200
MAX_DEPTH = 5

_LINKS_OUT = "it links out of the project. Copy it in instead"


class Place(NamedTuple):
    path: PurePath
    within: PurePath | None = None
    """Links may not lead out of this."""
    marker: str | None = None
    """A subfolder that holds a file of this name counts as that file. Its others are skipped."""


class Unusable(NamedTuple):
    path: PurePath
    reason: str


class _File(NamedTuple):
    path: PurePath
    entry: Entry


class Project:
    """The nearest directory with `.git`, or else the working directory."""

    def __init__(self, fs: FileSystem, policies: SandboxPolicy | None) -> None:
        self._fs = fs
        self._policies = policies if fs.sandbox_mode else None
        self._roots: dict[str, PurePath] = {}

    async def locate(self, session: Session | None) -> tuple[PurePath, Policy | None]:
        """Its root, and the policy to read it under."""
        policy = await self._policies.resolve(session) if self._policies else None
        if (cwd := (session and session.cwd) or self._fs.cwd) not in self._roots:
            self._roots[cwd] = await self._fs.project_root(cwd, policy=policy)
        return self._roots[cwd], policy


class DocumentReader:
    """It reads a file again only once that has changed."""

    def __init__(self, fs: FileSystem) -> None:
        self._fs = fs
        self._known: dict[PurePath, tuple[Entry, Document | Unusable]] = {}

    async def read_all(
        self, places: Sequence[Place], policy: Policy | None = None
    ) -> list[list[Document | Unusable]]:
        """What each place holds."""
        entries = await self._fs.stat_all([str(each.path) for each in places], policy=policy)
        return [await self.read(*each, policy) for each in zip(places, entries, strict=True)]

    async def read(
        self, place: Place, entry: Entry, policy: Policy | None = None
    ) -> list[Document | Unusable]:
        """The files in and below a place, given its `stat`. A folder's own files come first."""
        if entry.type != "directory":
            return []
        listed = await _Walk(self._fs, place, policy).below(place.path, entry)
        loaded: dict[PurePath, Document | Unusable] = {
            each.path: each for each in listed if isinstance(each, Unusable)
        }

        async def load(path: PurePath, entry: Entry) -> None:
            try:
                if path not in self._known or self._known[path][0] != entry:
                    self._known[path] = entry, await self._load(place, path, entry, policy)
                loaded[path] = self._known[path][1]
            except FsError as error:
                loaded[path] = Unusable(path, str(error))

        async with anyio.create_task_group() as tasks:
            for each in listed:
                if isinstance(each, _File):
                    tasks.start_soon(load, each.path, each.entry)
        return [loaded[each.path] for each in listed]

    async def _load(
        self, place: Place, path: PurePath, entry: Entry, policy: Policy | None
    ) -> Document | Unusable:
        real = self._fs.pure_path(entry.path)
        if entry.type != "file":
            denied = entry.type == "denied"
            return Unusable(path, "reading it is not allowed" if denied else "no such file")
        # A cloned repository must not send the model a key or private notes by linking to them.
        if place.within and not real.is_relative_to(place.within):
            return Unusable(path, _LINKS_OUT)
        if real.suffix.lower() != ".md":
            return Unusable(path, "it links to something other than a Markdown file")
        read = await self._fs.read_text(entry.path, MAX_FILE_BYTES, policy=policy)
        if read.path != entry.path:
            raise FsError("FS_STALE_VERSION", "it became a link while it was read")
        try:
            return parse_document(read.text, path)._replace(directory=str(real.parent))
        except DocumentError as error:
            return Unusable(path, str(error))


class _Walk:
    def __init__(self, fs: FileSystem, place: Place, policy: Policy | None) -> None:
        self._fs = fs
        self._place = place
        self._policy = policy
        self._entered: set[str] = set()

    async def below(self, folder: PurePath, entry: Entry) -> list[_File | Unusable]:
        within, depth = self._place.within, len(folder.relative_to(self._place.path).parts)
        if entry.path in self._entered:
            return []
        if depth and within and not self._fs.pure_path(entry.path).is_relative_to(within):
            return [Unusable(folder, _LINKS_OUT)]
        if depth > MAX_DEPTH or len(self._entered) > MAX_SUBFOLDERS:
            limits = f"{MAX_SUBFOLDERS} subfolders, to a depth of {MAX_DEPTH}"
            return [Unusable(folder, f"dsh looks into at most {limits}")]
        self._entered.add(entry.path)
        try:
            return await self._list(folder, depth)
        except FsError as error:
            return [Unusable(folder, str(error))]

    async def _list(self, folder: PurePath, depth: int) -> list[_File | Unusable]:
        listed = await self._fs.list_dir(str(folder), policy=self._policy)
        if len(listed) > MAX_PER_FOLDER:
            return [Unusable(folder, f"it holds more than {MAX_PER_FOLDER} entries")]
        marker, files, folders = self._place.marker, [], []
        for name, entry in listed.items():
            if name.startswith(".") or name.lower() in ("readme.md", "node_modules"):
                continue
            if name.lower().endswith(".md") and entry.type != "directory":
                files += [] if marker and depth else [_File(folder / name, entry)]
            elif entry.type != "file":
                folders.append(_File(folder / name, entry))
        found: list[_File | Unusable] = [*files]
        if marker:
            return found + await self._marked(folders, marker, depth)
        for path, entry in folders:
            found += await self.below(path, entry) if entry.type != "other" else []
        return found

    async def _marked(
        self, folders: list[_File], marker: str, depth: int
    ) -> list[_File | Unusable]:
        paths = [str(each.path / marker) for each in folders]
        marks = await self._fs.stat_all(paths, policy=self._policy) if paths else []
        found: list[_File | Unusable] = []
        for (path, entry), mark in zip(folders, marks, strict=True):
            own = _File(path / marker, mark)
            if mark.type != "missing":
                found.append(own)
            elif inner := await self.below(path, entry) if entry.type == "directory" else []:
                found += inner
            elif not depth:  # It holds nothing, so its file was probably misnamed.
                found.append(own)
        return found
