"""The skills in the project's and the user's folders."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import nullcontext
from pathlib import Path, PurePath

from typing_extensions import override

from dsh_fs import FileSystem
from dsh_fs_host import LocalFileSystem
from dsh_kernel import Config, Slot, plugin
from dsh_launch import Launch
from dsh_sandbox import SandboxPolicy
from dsh_session import Session
from dsh_skill import Broken, Skill, SkillProvider, Skills
from dsh_skill_folders import Folder, FolderReader

__all__ = ["SkillFilesConfig", "skill_filesystem"]

_IN_PROJECT = {".dsh/skills": 100, ".agents/skills": 200, ".claude/skills": 210}
_IN_HOME = {"~/.agents/skills": 500, "~/.claude/skills": 510}


class SkillFilesConfig(Config):
    folder: Path | None = None
    """One more folder, on the harness's machine."""


class ProjectSkills(SkillProvider):
    def __init__(self, fs: FileSystem, policies: SandboxPolicy | None) -> None:
        self._fs = fs
        self._policies = policies if fs.sandbox_mode else None
        self._reader = FolderReader(fs, fs)
        self._roots: dict[str, PurePath] = {}

    @override
    async def list(self, session: Session | None) -> Sequence[Skill | Broken]:
        policy = await self._policies.resolve(session) if self._policies else None
        if (cwd := (session and session.cwd) or self._fs.cwd) not in self._roots:
            self._roots[cwd] = await self._fs.project_root(cwd, policy=policy)
        root = self._roots[cwd]
        folders = [Folder(root / name, rank, within=root) for name, rank in _IN_PROJECT.items()]
        return await self._reader.read(folders, policy)


class UserSkills(SkillProvider):
    def __init__(self, home: Path, extra: Path | None, world: FileSystem | None) -> None:
        self._reader = FolderReader(LocalFileSystem(str(home)), world)
        self._folders = [
            *([Folder(extra, 300)] if extra else []),
            Folder(home / "skills", 400),
            *(Folder(Path(os.path.expanduser(path)), rank) for path, rank in _IN_HOME.items()),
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
    with project, skills.register(slot, UserSkills(launch.home, config.folder, fs)):
        yield
