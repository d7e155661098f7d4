"""Completion of /commands, skills and @files."""

import heapq
import posixpath
import re
import time
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress

import anyio
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from typing_extensions import override

from dsh_agent import Agent
from dsh_command import one_line
from dsh_fs import FileSystem
from dsh_kernel import DshError
from dsh_sandbox import SandboxPolicy
from dsh_shell import Command, Shell
from dsh_slash import SlashCommands

_SECONDS, _FRESH_SECONDS, _MOST = 5, 15, 50
_LIST_FILES = "git -c core.fsmonitor=false ls-files -z --cached --others --exclude-standard"


class Completions(Completer):
    """Files are found through the seams, so they are those of the agent's world."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._files: list[str] = []
        self._stale_at = 0.0

    @override
    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterable[Completion]:
        return ()

    @override
    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        found: list[Completion] = []
        with anyio.move_on_after(_SECONDS), suppress(DshError):
            if command := re.fullmatch(r"/([\w-]*)", document.text):
                found = await self._commands(command[1])
            elif mention := re.search(r"(?<!\S)@(\S*)\Z", document.text_before_cursor[-500:]):
                found = await self._paths(mention[1])
        for completion in found:
            yield completion

    async def _commands(self, typed: str) -> list[Completion]:
        choices = await self._agent.scope.get(SlashCommands).completions(self._agent)
        return [
            Completion(name, -len(typed), one_line(label, 40), one_line(detail, 60))
            for name, label, detail in choices
            if name.startswith(typed)
        ]

    async def _paths(self, typed: str) -> list[Completion]:
        paths = await self._beside(typed)
        if len(wanted := typed.lower()) > 1:
            anywhere = (path for path in await self._project_files() if wanted in path.lower())
            paths += heapq.nsmallest(_MOST, anywhere, key=len)
        unique = list(dict.fromkeys(paths))[:_MOST]
        return [Completion(path, -len(typed), one_line(path, 100)) for path in unique]

    async def _beside(self, typed: str) -> list[str]:
        scope, session = self._agent.scope, self._agent.session
        fs, policies = scope.get(FileSystem), scope.find(SandboxPolicy)
        policy = await policies.resolve(session) if policies and fs.sandbox_mode else None
        folder, start = posixpath.split(typed)
        try:
            entries = await fs.list_dir(fs.absolute(folder or ".", session.cwd), policy=policy)
        except DshError:
            return []
        return [
            posixpath.join(folder, name) + "/" * (entry.type == "directory")
            for name, entry in entries.items()
            if name.startswith(start) and (start or not name.startswith("."))
        ]

    async def _project_files(self) -> list[str]:
        if (shell := self._agent.scope.find(Shell)) and time.monotonic() > self._stale_at:
            self._stale_at = time.monotonic() + _FRESH_SECONDS
            session = self._agent.session
            done = await shell.run(Command(_LIST_FILES, session=session, max_output_bytes=8 << 20))
            self._files = done.stdout.head.split("\0")[:-1]
        return self._files
