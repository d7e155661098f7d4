"""Where agents' files are found."""

import os
from pathlib import Path
from typing import NamedTuple

from dsh_fs import FileSystem, FsError
from dsh_fs_host import LocalFileSystem
from dsh_launch import Launch
from dsh_markdown_files import Document, DocumentError, DocumentReader, Place, Project, Unusable
from dsh_sandbox import SandboxPolicy
from dsh_session import Session
from dsh_subagent_files._definition import Definition, as_definition

_IN_PROJECT = (".dsh/agents", ".agents/agents", ".claude/agents")
_IN_HOME = ("~/.agents/agents", "~/.claude/agents")


class Listing(NamedTuple):
    agents: list[Definition]
    problems: list[str]


class Shelves:
    def __init__(
        self, launch: Launch, fs: FileSystem | None, policies: SandboxPolicy | None
    ) -> None:
        self._world = (Project(fs, policies), DocumentReader(fs)) if fs else None
        self._here = DocumentReader(LocalFileSystem(str(launch.home)))
        others = () if launch.isolated else _IN_HOME
        paths = [launch.home / "agents", *(Path(os.path.expanduser(each)) for each in others)]
        self._users = [Place(path) for path in paths]

    async def read(self, session: Session | None) -> Listing:
        """The first file with a name wins."""
        agents: dict[str, Definition] = {}
        problems = []
        folders: list[list[Document | Unusable]] = []
        if self._world:
            project, reader = self._world
            try:
                root, policy = await project.locate(session)
                places = [Place(root / each, within=root) for each in _IN_PROJECT]
                folders += await reader.read_all(places, policy)
            except FsError as error:
                problems.append(f"the project's folders: {error}")
        folders += await self._here.read_all(self._users)
        for file in (file for folder in folders for file in folder):
            if isinstance(file, Unusable):
                problems.append(f"{file.path}: {file.reason}")
                continue
            try:
                agent = as_definition(file)
                agents.setdefault(agent.name.lower(), agent)
            except DocumentError as error:
                problems.append(f"{file.path}: {error}")
        return Listing([*agents.values()], problems)
