"""Reads folders of skills and of commands. While none exists, a look is one round trip."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from dsh_fs import FileSystem
from dsh_kernel import unpacks_first
from dsh_markdown_files import Document, DocumentError, DocumentReader, Place, Unusable
from dsh_sandbox import Policy
from dsh_skill import Broken, Skill
from dsh_skill_folders._front_matter import as_command, as_skill

__all__ = ["Folder", "FolderReader"]


@unpacks_first(3)
class Folder(NamedTuple):
    path: PurePath
    rank: int
    within: PurePath | None = None
    """Links may not lead out of this."""
    has_commands: bool = False
    """Whether each Markdown file in and below it is a command."""


class FolderReader:
    """`world` is where the agent works. It need not be where the folders are."""

    def __init__(self, fs: FileSystem, world: FileSystem | None) -> None:
        self._fs = fs
        self._world = world
        self._documents = DocumentReader(fs)

    async def read(
        self, folders: Sequence[Folder], policy: Policy | None = None
    ) -> list[Skill | Broken]:
        places = [Place(f.path, f.within, None if f.has_commands else "SKILL.md") for f in folders]
        contents = await self._documents.read_all(places, policy)
        return [
            each
            for folder, files in zip(folders, contents, strict=True)
            for each in _told_apart([self._skill(folder, file) for file in files])
        ]

    def _skill(self, folder: Folder, file: Document | Unusable) -> Skill | Broken:
        kind = "command" if folder.has_commands else "skill"
        if isinstance(file, Unusable):
            return Broken(str(file.path), file.reason, kind)
        try:
            skill = as_command(file, folder.path) if folder.has_commands else as_skill(file)
        except DocumentError as error:
            return Broken(str(file.path), str(error), kind)
        directory = file.directory and self._in_world(file.directory)
        return skill._replace(rank=folder.rank, directory=directory)

    def _in_world(self, directory: str) -> str | None:
        if self._world is self._fs:
            return directory
        return self._world.process_path_from_host_path(directory) if self._world else None


def _told_apart(found: Sequence[Skill | Broken]) -> Iterator[Skill | Broken]:
    """Commands of one folder that share a name go by their full names."""
    names = [each.name for each in found if isinstance(each, Skill)]
    for each in found:
        if isinstance(each, Skill) and each.command and names.count(each.name) > 1:
            yield each._replace(name=each.command.full_name)
        else:
            yield each
