"""The skills that ship inside a Python package."""

import os
from collections.abc import AsyncIterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from pydantic import Field
from typing_extensions import override

from dsh_fs import FileSystem
from dsh_fs_host import LocalFileSystem
from dsh_kernel import Config, Slot, plugin
from dsh_session import Session
from dsh_skill import Broken, Skill, SkillProvider, Skills
from dsh_skill_folders import Folder, FolderReader

__all__ = ["BundleConfig", "skill_bundled"]

_RANK = 600


class BundleConfig(Config):
    package: str = Field(pattern=r"^\w+$")
    """A top-level import name. The package is found, and never imported."""
    folder: str = "skills"
    """Inside that package."""


class BundledSkills(SkillProvider):
    def __init__(self, config: BundleConfig, world: FileSystem | None) -> None:
        spec = find_spec(config.package)
        places = (spec and spec.submodule_search_locations) or ()
        paths = (Path(place, config.folder) for place in places)
        self._folders = [Folder(path, _RANK) for path in paths if path.is_dir()]
        self._reader = FolderReader(LocalFileSystem(os.path.abspath(os.sep)), world)
        self._config = config

    @override
    async def list(self, session: Session | None) -> Sequence[Skill | Broken]:
        if not self._folders:
            reason = f'no such package is installed, or it has no folder "{self._config.folder}"'
            return [Broken(self._config.package, reason)]
        return await self._reader.read(self._folders)


@plugin
async def skill_bundled(
    config: BundleConfig, skills: Skills, slot: Slot, fs: FileSystem | None
) -> AsyncIterator[None]:
    with skills.register(slot, BundledSkills(config, fs)):
        yield
