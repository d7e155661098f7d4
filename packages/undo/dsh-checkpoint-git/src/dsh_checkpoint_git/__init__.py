"""Checkpoints in a private git store, in whichever world the processes run."""

import json
import os
import sys
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import anyio
from pydantic import Field
from typing_extensions import override

from dsh_checkpoint import (
    Checkpoints,
    Comparison,
    Fork,
    GitChange,
    Kept,
    Losses,
    Move,
    Preview,
    Restoration,
    Restored,
    Review,
    Span,
    Workspace,
)
from dsh_checkpoint_git._marks import Marks
from dsh_kernel import Config, DshError, provider
from dsh_launch import Launch
from dsh_portable import Program
from dsh_subprocess import Collect, ExecutableNotFoundError, Spawn, Subprocess

__all__ = ["GitCheckpoints", "StoreConfig", "checkpoint_git"]

# Not the user's PATH, which often begins with the workspace's virtual environment.
_SYSTEM_PATH = {"PATH": "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin"}
_SCRIPT = """# The checkpoint store of dsh.
import gc
gc.disable()
from dsh_checkpoint_git._world.store import main
from dsh_checkpoint_git._world.{module} import {verb} as verb
main(request[0], verb, request[1])
"""
_MODULES = {
    "save": "save",
    "compare": "compare",
    "preview": "compare",
    "restore": "restore",
    "export": "restore",
    "begin": "begin",
    "end": "turns",
    "review": "turns",
    "save_since": "since",
    "git_changes": "gitplan",
    "carry_out": "journal",
    "resume": "journal",
    "revert_pending": "journal",
    "kept": "keep",
    "fork": "forks",
    "save_fork": "forks",
    "drop_forks": "forks",
}


class StoreConfig(Config):
    max_files: int = Field(default=50_000, ge=1)
    """Paths in the workspace. An ignored directory counts as one."""
    max_bytes: int = Field(default=500_000_000, ge=1)
    """The size of all recorded files, and of git objects that must be copied at once."""
    max_file_bytes: int = Field(default=10_000_000, ge=1)
    """Larger files are left out."""
    keep: int = Field(default=200, ge=10)
    """Checkpoints kept for each workspace. A turn makes two, and an undo three."""
    keep_days: float = Field(default=30, gt=0)
    """Older checkpoints and kept files are pruned, and so are stores unused for this long."""
    timeout: float = Field(default=60, gt=0)
    """Seconds for one operation."""
    max_store_bytes: int = Field(default=1_000_000_000, ge=1)
    """Past this size a workspace's oldest checkpoints are pruned, but never the last turn's."""
    copy_ignored: tuple[str, ...] = ()
    """Ignored paths to record all the same, such as `.env` or `config/*.local`."""


class GitCheckpoints(Checkpoints):
    def __init__(self, config: StoreConfig, processes: Subprocess, home: Path) -> None:
        self._config = config
        self._processes = processes
        self._home = home
        self._marks = Marks(home)

    @override
    async def save(self, workspace: Workspace, name: str) -> None:
        await self._ask(workspace, "save", name)

    @override
    async def compare(self, workspace: Workspace, old: str, new: str) -> Comparison:
        return Comparison(*await self._ask(workspace, "compare", old, new))

    @override
    async def preview(
        self, workspace: Workspace, old: str, new: str, paths: Collection[str]
    ) -> Preview:
        return Preview(*await self._ask(workspace, "preview", old, new, list(paths)))

    @override
    async def restore(
        self, workspace: Workspace, name: str, paths: Collection[str]
    ) -> Sequence[str]:
        return list(await self._ask(workspace, "restore", name, list(paths)))

    @override
    async def export(self, workspace: Workspace, name: str, directory: str) -> str:
        return str(await self._ask(workspace, "export", name, directory))

    @override
    async def begin_turn(self, workspace: Workspace, name: str) -> Sequence[str]:
        try:
            notices = await self._ask(workspace, "begin", name, True) or []
        except DshError as error:
            if error.code != "UNDO_PENDING":
                raise
            # Another machine began it. Asking apart keeps that code out of every checkpoint.
            notices = await self._ask(workspace, "revert_pending")
            notices += await self._ask(workspace, "begin", name, False) or []
        self._marks.open_turn(name)
        return list(notices)

    @override
    async def end_turn(
        self, workspace: Workspace, start: str, name: str, edited: Collection[str] = ()
    ) -> Losses:
        try:
            live = self._marks.open_turns()
            return Losses(*await self._ask(workspace, "end", start, name, list(edited), live))
        finally:
            self._marks.close_turn(start)

    @override
    async def save_since(self, workspace: Workspace, name: str, earlier: Sequence[str]) -> None:
        await self._ask(workspace, "save_since", name, list(earlier))

    @override
    async def review(self, workspace: Workspace, start: str, end: str) -> Review:
        review = Review(*await self._ask(workspace, "review", start, end, self._marks.open_turns()))
        return review._replace(moved=[Move(*each) for each in review.moved])

    @override
    async def git_changes(
        self,
        workspace: Workspace,
        now: str,
        target: str,
        turns: Sequence[Span],
        *,
        redo: bool = False,
    ) -> Sequence[GitChange]:
        spans, live = [list(each) for each in turns], self._marks.open_turns()
        rows = await self._ask(workspace, "git_changes", now, target, spans, redo, live)
        return [GitChange(*row) for row in rows]

    @override
    async def carry_out(self, workspace: Workspace, plan: Restoration) -> Restored:
        keys: dict[str, list[str]] = {}
        for change in plan.git:
            keys.setdefault(change.repository, []).extend(() if change.is_fixed else change.keys)
        plain = {"paths": list(plan.paths), "moves": list(map(tuple, plan.moves)), "git": keys}
        with self._marks.restoring(workspace.root):
            return Restored(*await self._ask(workspace, "carry_out", plan._asdict() | plain))

    @override
    async def may_be_half_restored(self, root: str) -> bool:
        return self._marks.is_restoring(root)

    @override
    async def resume(
        self, workspace: Workspace, name: str | None, *, forward: bool
    ) -> Restored | None:
        with self._marks.restoring(workspace.root):
            outcome = await self._ask(workspace, "resume", name, forward)
        return Restored(*outcome) if outcome else None

    @override
    async def kept(self, workspace: Workspace) -> Sequence[Kept]:
        return [Kept(*each) for each in await self._ask(workspace, "kept")]

    @override
    async def fork(self, workspace: Workspace, name: str, number: int) -> Fork:
        return Fork(*await self._ask(workspace, "fork", name, number))

    @override
    async def save_fork(
        self, workspace: Workspace, name: str, fork: Fork, new_name: str
    ) -> Sequence[str]:
        places = fork.root, fork.directory
        return list(await self._ask(workspace, "save_fork", name, *places, new_name))

    @override
    async def drop_forks(self, workspace: Workspace, name: str) -> None:
        await self._ask(workspace, "drop_forks", name)

    async def _ask(self, workspace: Workspace, verb: str, *arguments: object) -> Any:
        with anyio.move_on_after(self._config.timeout):
            python = await self._python(workspace)
            program = Program(_SCRIPT.format(module=_MODULES[verb], verb=verb))
            is_ours = python == os.path.realpath(sys.executable)
            spawn = Spawn(
                (python, "-I", "-S", "-X", "utf8", "-c", program.source),
                cwd="/",
                grace=1,
                stdin=program.payload((self._settings(workspace), arguments), compiled=is_ours),
                stdout=Collect(64_000_000),
                stderr=Collect(2000),
            )
            async with self._processes.spawn(spawn) as process:
                ended = await process.wait()
                answer = (await process.collected("stderr" if ended.code else "stdout")).text
            if ended.code != 0:
                why = ended.signal or answer.strip().rpartition("\n")[2]
                raise DshError("CHECKPOINT_FAILED", f"The checkpoint store failed: {why}")
            code, result = json.loads(answer or "[null, null]")
            if code:
                raise DshError(code, result)
            return result
        raise DshError(
            "CHECKPOINT_UNAVAILABLE",
            f"The checkpoint store took over {self._config.timeout:g} s. Raise checkpoint.timeout.",
        )

    def _settings(self, workspace: Workspace) -> dict[str, object]:
        # A world in which this directory exists keeps the store there.
        with suppress(OSError):
            self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return dict(self._config) | workspace._asdict() | {"home": str(self._home)}

    async def _python(self, workspace: Workspace) -> str:
        if sys.platform == "win32" and not workspace.root.startswith("/"):
            raise DshError("CHECKPOINT_UNAVAILABLE", "Checkpoints do not work on Windows.")
        for candidate in (PurePosixPath(os.path.realpath(sys.executable)), "python3"):
            with suppress(ExecutableNotFoundError):
                found = await self._processes.resolve_executable(str(candidate), _SYSTEM_PATH)
                untrusted = (workspace.root, *workspace.writable)
                if not any(map(PurePosixPath(found).is_relative_to, untrusted)):
                    return found
        message = f"No python3 lies outside the workspace. Install one in {_SYSTEM_PATH['PATH']}."
        raise DshError("CHECKPOINT_UNAVAILABLE", message)


@provider(Checkpoints)
async def checkpoint_git(
    config: StoreConfig, processes: Subprocess, launch: Launch
) -> AsyncIterator[Checkpoints]:
    yield GitCheckpoints(config, processes, launch.home)
