"""Reads folders of skills. While none exists, a look is one round trip."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

import anyio

from dsh_fs import Entry, FileSystem, FsError
from dsh_sandbox import Policy
from dsh_skill import Broken, Skill

__all__ = ["Folder", "FolderReader"]

MAX_FILE_BYTES = 256 * 1024
MAX_PER_FOLDER = 500


class Folder(NamedTuple):
    path: PurePath
    rank: int
    within: PurePath | None = None
    """Links may not lead out of this."""


class FolderReader:
    """`world` is where the agent works. It need not be where the folders are."""

    def __init__(self, fs: FileSystem, world: FileSystem | None) -> None:
        self._fs = fs
        self._world = world
        self._known: dict[PurePath, tuple[Entry, Skill | Broken]] = {}

    async def read(
        self, folders: Sequence[Folder], policy: Policy | None = None
    ) -> list[Skill | Broken]:
        entries = await self._fs.stat_all([str(each.path) for each in folders], policy=policy)
        found: list[Skill | Broken] = []
        for folder, entry in zip(folders, entries, strict=True):
            try:
                if entry.type == "directory":
                    found += await self._read_folder(folder, policy)
            except FsError as error:
                found.append(Broken(str(folder.path), str(error)))
        return found

    async def _read_folder(self, folder: Folder, policy: Policy | None) -> list[Skill | Broken]:
        listed = await self._fs.list_dir(str(folder.path), policy=policy)
        if len(listed) > MAX_PER_FOLDER:
            return [Broken(str(folder.path), f"it holds more than {MAX_PER_FOLDER} entries")]
        paths = [
            folder.path / name if name.endswith(".md") else folder.path / name / "SKILL.md"
            for name, entry in listed.items()
            if not name.startswith(".") and name.lower() != "readme.md"
            if name.endswith(".md") or entry.type != "file"
        ]
        entries = await self._fs.stat_all([str(path) for path in paths], policy=policy)
        found: dict[PurePath, Skill | Broken] = {}

        async def load(path: PurePath, entry: Entry) -> None:
            try:
                if path not in self._known or self._known[path][0] != entry:
                    self._known[path] = entry, await self._load(folder, path, entry, policy)
                found[path] = self._known[path][1]
            except FsError as error:
                found[path] = Broken(str(path), str(error))

        async with anyio.create_task_group() as tasks:
            for path, entry in zip(paths, entries, strict=True):
                tasks.start_soon(load, path, entry)
        return [found[path] for path in paths]

    async def _load(
        self, folder: Folder, path: PurePath, entry: Entry, policy: Policy | None
    ) -> Skill | Broken:
        from dsh_skill_folders._front_matter import parse_skill

        real = self._fs.pure_path(entry.path)
        if entry.type != "file":
            denied = entry.type == "denied"
            return Broken(str(path), "reading it is not allowed" if denied else "no such file")
        # A cloned repository must not send the model a key or private notes by linking to them.
        if folder.within and not real.is_relative_to(folder.within):
            return Broken(str(path), "it links out of the project. Copy it in instead")
        if real.suffix.lower() != ".md":
            return Broken(str(path), "it links to something other than a Markdown file")
        read = await self._fs.read_text(entry.path, MAX_FILE_BYTES, policy=policy)
        if read.path != entry.path:
            raise FsError("FS_STALE_VERSION", "it became a link while it was read")
        skill = parse_skill(read.text, path)
        if isinstance(skill, Broken):
            return skill
        return skill._replace(rank=folder.rank, directory=self._in_world(str(real.parent)))

    def _in_world(self, directory: str) -> str | None:
        if self._world is self._fs:
            return directory
        return self._world.process_path_from_host_path(directory) if self._world else None
