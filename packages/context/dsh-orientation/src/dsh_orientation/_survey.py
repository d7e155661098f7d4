"""The facts, from whichever world the agent works in. One that is slow or fails is left out."""

import os
import re
import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import anyio

from dsh_agent import Agent
from dsh_fs import FileSystem
from dsh_kernel import DshError
from dsh_sandbox import Policy, SandboxPolicy
from dsh_session import Session
from dsh_shell import Command, Shell
from dsh_subprocess import Collect, Spawn, Subprocess

_SECONDS = 3.0
_GIT_SECONDS = 1.0
_TOOLCHAINS = (
    *("python3", "python", "pip", "uv", "poetry", "node", "npm", "pnpm", "yarn", "bun", "deno"),
    *("cargo", "go", "java", "mvn", "gradle", "dotnet", "ruby", "php", "swift", "cc", "make"),
    *("cmake", "git", "rg", "curl"),
)
# `status` would run a repository's own filters, so one that has any is not asked.
_STATUS = (
    "git config --local --includes --get-regexp '^filter[.]' || "
    "git config --worktree --includes --get-regexp '^filter[.]' || "
    "git --no-optional-locks -c core.fsmonitor=false -c safe.bareRepository=explicit "
    "status --porcelain=v1 --branch --ignore-submodules"
)


async def survey(agent: Agent) -> list[str]:
    """Together they take under 950 bytes."""
    scope, session = agent.scope, agent.session
    if not ((fs := scope.find(FileSystem)) and (processes := scope.find(Subprocess))):
        return []
    policies = scope.find(SandboxPolicy)
    policy = await policies.resolve(session) if policies else None
    world = _World(session, fs, processes, scope.find(Shell), policy)
    finders = {
        "Platform": world.platform,
        "Git": world.git,
        "Top level": world.layout,
        "On PATH": world.toolchains,
    }
    found: dict[str, str] = {}

    async def find(name: str, finder: Callable[[], Awaitable[str]]) -> None:
        with anyio.move_on_after(_SECONDS), suppress(DshError):
            found[name] = await finder()

    async with anyio.create_task_group() as tasks:
        for name, finder in finders.items():
            tasks.start_soon(find, name, finder)
    return [f"{name}: {found[name]}" for name in finders if found.get(name)]


@dataclass(frozen=True)
class _World:
    session: Session
    fs: FileSystem
    processes: Subprocess
    shell: Shell | None
    policy: Policy | None

    @property
    def _cwd(self) -> str:
        return self.session.cwd or self.fs.cwd

    async def platform(self) -> str:
        if self.fs.process_path_from_host_path(self._cwd) is None:
            system = await self._uname()
        elif sys.platform == "win32":
            return "Windows"
        else:
            system = f"{os.uname().sysname} {os.uname().machine}"
        with suppress(DshError):
            release = await self.fs.read_text("/etc/os-release", 8192, policy=self.policy)
            if name := re.search(r'(?m)^PRETTY_NAME="?([^"\n]+)', release.text):
                system += f", {name[1]}"
        return _plain(system, 70)

    async def _uname(self) -> str:
        """It is not confined, so it is the system's own, whatever PATH says."""
        env = {"PATH": "/usr/bin:/bin"}
        argv = (await self.processes.resolve_executable("uname", env), "-sm")
        async with self.processes.spawn(Spawn(argv, "/", 0.2, stdout=Collect(200))) as process:
            await process.wait()
            return (await process.collected("stdout")).text.strip()

    async def git(self) -> str:
        root = await self.fs.project_root(self._cwd, policy=self.policy)
        if (await self.fs.stat(str(root / ".git"), policy=self.policy)).type == "missing":
            return "not a repository"
        with suppress(DshError):
            if status := await self._status():
                return status
        with suppress(DshError):
            head = await self.fs.read_text(str(root / ".git/HEAD"), 4096, policy=self.policy)
            if branch := re.match("ref: refs/heads/(.+)", head.text):
                return _plain(branch[1], 70)
        return "a repository"

    async def _status(self) -> str | None:
        """Through the shell, and so confined: a repository's settings can make git run programs."""
        if self.shell is None:
            return None
        done = await self.shell.run(Command(_STATUS, _GIT_SECONDS, session=self.session))
        if done.code != 0 or not done.stdout.head.startswith("## "):
            return None
        branch, *changes = done.stdout.head.splitlines()
        count = f"{'over ' * bool(done.stdout.omitted)}{len(changes)}"
        names = _listed((" ".join(each.split(maxsplit=1)) for each in changes), 130)
        state = f"{count} uncommitted: {names}" if changes else "clean"
        return f"{_plain(branch[3:], 70)}, {state}"

    async def layout(self) -> str:
        entries = await self.fs.list_dir(self._cwd, policy=self.policy)
        names = [
            name + "/" * (entry.type == "directory")
            for name, entry in entries.items()
            if entry.type != "denied" and name != ".git"
        ]
        # Where room is short, folders say most and hidden names least.
        names.sort(key=lambda name: (name.startswith("."), not name.endswith("/")))
        return _listed(names, 380) or "empty"

    async def toolchains(self) -> str:
        found = set()

        async def look_for(name: str) -> None:
            with suppress(DshError):
                await self.processes.resolve_executable(name)
                found.add(name)

        async with anyio.create_task_group() as tasks:
            for name in _TOOLCHAINS:
                tasks.start_soon(look_for, name)
        return " ".join(name for name in _TOOLCHAINS if name in found)


def _listed(names: Iterable[str], room: int) -> str:
    shown, every = list[str](), list(names)
    for name in (_plain(name, 60) for name in every):
        if (room := room - len(name.encode()) - 2) < 0:
            return ", ".join([*shown, f"and {len(every) - len(shown)} more"])
        shown.append(name)
    return ", ".join(shown)


def _plain(text: str, most: int) -> str:
    """One line of at most that many bytes, as a name may be anything."""
    text = text if text.isprintable() else ascii(text)
    return (
        text
        if len(text.encode()) <= most
        else text.encode()[: most - 3].decode(errors="ignore") + "…"
    )
