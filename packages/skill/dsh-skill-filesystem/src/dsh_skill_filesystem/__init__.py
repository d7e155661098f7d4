"""The skills and commands in the project's and the user's folders."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from typing_extensions import override

from dsh_fs import FileSystem
from dsh_fs_host import LocalFileSystem
from dsh_kernel import Config, Slot, plugin
from dsh_launch import Launch
from dsh_markdown_files import Project
from dsh_sandbox import SandboxPolicy
from dsh_session import Session
from dsh_skill import Broken, Skill, SkillProvider, Skills
from dsh_skill_folders import Folder, FolderReader

__all__ = ["SkillFilesConfig", "skill_filesystem"]

_IN_PROJECT = {".dsh/skills": 100, ".agents/skills": 200, ".claude/skills": 210}
_IN_HOME = {"~/.agents/skills": 500, "~/.claude/skills": 510}
# As in Claude Code, any skill wins a name from a command.
_COMMANDS_IN_PROJECT = {".dsh/commands": 700, ".agents/commands": 710, ".claude/commands": 720}
_COMMANDS_IN_HOME = {"~/.agents/commands": 810, "~/.claude/commands": 820}


class SkillFilesConfig(Config):
    folder: Path | None = None
    """One more folder, on the harness's machine."""


class ProjectSkills(SkillProvider):
    def __init__(self, fs: FileSystem, policies: SandboxPolicy | None) -> None:
        self._project = Project(fs, policies)
        self._reader = FolderReader(fs, fs)

    @override
    async def list(self, session: Session | None) -> Sequence[Skill | Broken]:
        root, policy = await self._project.locate(session)
        folders = [
            Folder(root / name, rank, within=root, has_commands=name in _COMMANDS_IN_PROJECT)
            for name, rank in (_IN_PROJECT | _COMMANDS_IN_PROJECT).items()
        ]
        return await self._reader.read(folders, policy)


class UserSkills(SkillProvider):
    def __init__(
        self, home: Path, extra: Path | None, world: FileSystem | None, isolated: bool = False
    ) -> None:
        others = {} if isolated else _IN_HOME | _COMMANDS_IN_HOME
        self._reader = FolderReader(LocalFileSystem(str(home)), world)
        self._folders = [
            *([Folder(extra, 300)] if extra else []),
            Folder(home / "skills", 400),
            Folder(home / "commands", 800, has_commands=True),
            *(
                Folder(Path(os.path.expanduser(path)), rank, has_commands=path in _COMMANDS_IN_HOME)
                for path, rank in others.items()
            ),
        ]
        self._extra = extra

    @override
    async def list(self, session: Session | None) -> Sequence[Skill | Broken]:
        found = await self._reader.read(self._folders)
        if self._extra and not self._extra.is_dir():
            found.append(Broken(str(self._extra), "no such folder"))
        return found


@plugin
async def skill_filesystem(
    config: SkillFilesConfig,
    skills: Skills,
    launch: Launch,
    slot: Slot,
    fs: FileSystem | None,
    policies: SandboxPolicy | None,
) -> AsyncIterator[None]:
    project = (
        skills.register(f"{slot}: project", ProjectSkills(fs, policies)) if fs else nullcontext()
    )
    own = UserSkills(launch.home, config.folder, fs, launch.isolated)
    with project, skills.register(slot, own):
        yield
