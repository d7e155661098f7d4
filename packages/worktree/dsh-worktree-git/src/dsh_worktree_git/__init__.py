"""Git worktrees, in whichever world the processes run."""

import json
import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import astuple
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import anyio
from pydantic import Field
from typing_extensions import override

from dsh_kernel import Config, DshError, provider
from dsh_launch import Launch
from dsh_portable import Program
from dsh_sandbox import SandboxPolicy
from dsh_session import WorktreeOrigin
from dsh_subprocess import Collect, ExecutableNotFoundError, Process, Spawn, Subprocess
from dsh_worktree import Work, Worktree, Worktrees

__all__ = ["GitWorktrees", "WorktreeConfig", "worktree_git"]

# Not the user's PATH, which often begins with the workspace's virtual environment.
_SYSTEM_PATH = {"PATH": "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin"}
_SCRIPT = """# The worktrees of dsh.
from dsh_worktree_git._world.serve import main
main(*request)
"""


class WorktreeConfig(Config):
    timeout: float = Field(default=600, gt=0)
    """Seconds for one operation, such as checking out the files."""


class GitWorktrees(Worktrees):
    def __init__(
        self,
        config: WorktreeConfig,
        processes: Subprocess,
        home: Path,
        policies: SandboxPolicy | None = None,
    ) -> None:
        self._config = config
        self._processes = processes
        self._home = home
        self._policies = policies

    @override
    async def list(self, workspace: str) -> Sequence[Worktree]:
        return [_worktree(each) for each in await self._ask(workspace, "list")]

    @override
    @asynccontextmanager
    async def open(
        self, workspace: str, name: str | None, missing: Literal["create", "refuse"] = "create"
    ) -> AsyncIterator[Worktree]:
        # The program stays to hold the lock, which therefore ends with dsh however that ends.
        async with self._running(workspace, "open", name, missing == "create") as reply:
            yield _worktree(reply)

    @override
    async def work(self, worktree: Worktree) -> Work:
        return Work(*await self._ask(worktree.origin.checkout, "work", worktree.name))

    @override
    async def merge(self, worktree: Worktree, message: str) -> None:
        with anyio.CancelScope(shield=True):
            await self._ask(worktree.origin.checkout, "merge", worktree.name, message)

    @override
    async def drop(self, worktree: Worktree, *, discarding: Work | None = None) -> None:
        seen = discarding and astuple(discarding)
        with anyio.CancelScope(shield=True):
            await self._ask(worktree.origin.checkout, "drop", worktree.name, seen)

    async def _ask(self, workspace: str, verb: str, *arguments: object) -> Any:
        async with self._running(workspace, verb, *arguments) as reply:
            return reply

    @asynccontextmanager
    async def _running(self, workspace: str, verb: str, *arguments: object) -> AsyncIterator[Any]:
        policy = await self._policies.resolve() if self._policies else None
        writable = [workspace, self._processes.cwd, *(policy.writable_roots if policy else ())]
        with suppress(OSError):  # A world in which this directory exists keeps worktrees there.
            self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        settings = {
            "workspace": workspace,
            "home": str(self._home),
            "writable": writable,
            "hidden": policy.deny_read if policy else None,
            "protected": policy.protected if policy else (),
        }
        program = Program(_SCRIPT)
        argv = (await self._python(writable), "-I", "-S", "-X", "utf8", "-c", program.source)
        spawn = Spawn(argv, "/", grace=5, stdin="pipe", stdout="pipe", stderr=Collect(2000))
        is_ours = argv[0] == os.path.realpath(sys.executable)
        payload = program.payload((settings, verb, arguments), compiled=is_ours)
        async with AsyncExitStack() as stack:
            process = await stack.enter_async_context(self._processes.spawn(spawn))
            late = f"git took over {self._config.timeout:g} s. Raise worktrees.timeout."
            code, result = "WORKTREE_FAILED", late
            with anyio.move_on_after(self._config.timeout):
                code, result = await _reply(process, payload)
            if not code:
                yield result
                return
        raise DshError(code, result)

    async def _python(self, untrusted: Sequence[str]) -> str:
        if not self._processes.cwd.startswith("/"):
            raise DshError("INVALID_WORKTREE", "--worktree does not work on Windows.")
        for candidate in (PurePosixPath(os.path.realpath(sys.executable)), "python3"):
            with suppress(ExecutableNotFoundError):
                found = await self._processes.resolve_executable(str(candidate), _SYSTEM_PATH)
                if not any(map(PurePosixPath(found).is_relative_to, untrusted)):
                    return found
        message = f"No python3 lies outside the workspace. Install one in {_SYSTEM_PATH['PATH']}."
        raise DshError("WORKTREE_FAILED", message)


async def _reply(process: Process, payload: bytes) -> Any:
    line = bytearray()
    with suppress(anyio.BrokenResourceError, anyio.EndOfStream):
        await process.stdin.send(payload)
        while not line.endswith(b"\n"):
            line += await process.stdout.receive()
        return json.loads(line)
    ended = await process.wait()
    why = ended.signal or (await process.collected("stderr")).text.strip().rpartition("\n")[2]
    return "WORKTREE_FAILED", f"The program that manages worktrees failed: {why}"


def _worktree(reply: Sequence[Any]) -> Worktree:
    name, checkout, workspace, *rest = reply
    return Worktree(WorktreeOrigin(name=name, checkout=checkout, workspace=workspace), *rest)


@provider(Worktrees)
async def worktree_git(
    config: WorktreeConfig, processes: Subprocess, launch: Launch, policies: SandboxPolicy | None
) -> AsyncIterator[Worktrees]:
    yield GitWorktrees(config, processes, launch.home, policies)
