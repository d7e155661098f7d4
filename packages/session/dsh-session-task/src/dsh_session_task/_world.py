"""Scratch copies of checkpoints, in the world where the session ran, which may be remote."""

import io
import os
import tarfile
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import anyio
from anyio import to_thread

from dsh_kernel import DshError
from dsh_sandbox import Policy
from dsh_shell import Command, Shell
from dsh_subprocess import Collect, Spawn, Subprocess
from dsh_verifier import Verdict

# Not the user's PATH, which often begins with a folder that the agent can write.
_ENV = {"PATH": "/usr/bin:/bin:/usr/local/bin", "COPYFILE_DISABLE": "1", "TAR_OPTIONS": ""}
_MAKE = """
at=$1
while [ ! -e "$at" ]; do printf '%s\\0' "$at"; at=$(dirname "$at"); done
mkdir -p "$1" 2>/dev/null || true
"""
_DAY = 86_400.0


class World(NamedTuple):
    processes: Subprocess
    shell: Shell
    policy: Policy | None

    @asynccontextmanager
    async def standing_in_for(self, root: str) -> AsyncIterator[None]:
        """Checkpoints outlast a removed worktree, but open only while there is such a folder."""
        made = io.BytesIO()
        try:
            await self._sh(_MAKE, root, output=made)
            yield
        finally:
            if names := made.getvalue():
                with anyio.CancelScope(shield=True):
                    await self._sh("xargs -0 rmdir || true", stdin=names)

    async def files(self, folder: str) -> set[str]:
        """No links: a batch would follow a hidden one, to wherever the agent made it lead."""
        names = io.BytesIO()
        await self._sh('cd "$1" && find . -type f -print0', folder, output=names)
        return {os.fsdecode(name[2:]) for name in names.getvalue().split(b"\0") if name}

    async def read(self, path: str) -> bytes:
        """Nothing, unless it is a plain file."""
        content = io.BytesIO()
        await self._sh('[ -h "$1" ] || [ ! -f "$1" ] || cat "$1"', path, output=content)
        return content.getvalue()

    async def download(self, folder: str, target: Path, paths: Iterable[str] = ("",)) -> None:
        with TemporaryFile(dir=target.parent) as archive:
            script = 'tar -C "$1" -cf - --null -T -'
            await self._sh(script, folder, stdin=_listed(paths), output=archive)
            archive.seek(0)
            await to_thread.run_sync(_unpack, archive, target)

    async def remove(self, folder: str, paths: Iterable[str]) -> None:
        await self._sh('cd "$1" && xargs -0 rm -f', folder, stdin=_listed(paths))

    async def lay_over(self, folder: str, files: Path) -> Verdict:
        """In the sandbox, as a setup command may have left links there."""
        return await self.run(folder, "tar -xof -", await to_thread.run_sync(_packed, files))

    async def run(self, folder: str, script: str, stdin: bytes | None = None) -> Verdict:
        """Confined to `folder`, as a batch's commands are to an attempt's workspace."""
        policy = self.policy and replace(self.policy, workspace_root=folder)
        command = Command(script, _DAY, cwd=folder, stdin=stdin, policy=policy)
        return Verdict(await self.shell.run(command))

    async def _sh(
        self, script: str, *arguments: str, stdin: bytes = b"", output: IO[bytes] | None = None
    ) -> None:
        argv = ("/bin/sh", "-c", script, "sh", *arguments)
        spawn = Spawn(argv, "/", 1, stdin, "pipe", Collect(2000), _ENV)
        async with self.processes.spawn(spawn) as process:
            async for chunk in process.stdout:
                if output:
                    output.write(chunk)
            if (await process.wait()).code != 0:
                said = (await process.collected("stderr")).text.strip()
                raise DshError("TASK_FAILED", f"The session's files could not be copied: {said}")


def _listed(paths: Iterable[str]) -> bytes:
    return b"".join(b"./%s\0" % os.fsencode(path) for path in paths)


def _unpack(archive: IO[bytes], target: Path) -> None:
    try:
        with tarfile.open(fileobj=archive) as tar:
            tar.extractall(target, filter=_own)
    except tarfile.TarError as error:
        raise DshError("TASK_FAILED", f"The session's files came damaged: {error}") from None


def _own(member: tarfile.TarInfo, target: str) -> tarfile.TarInfo:
    """Only root restores owners, and it must not use the numbers of a remote machine."""
    safe = tarfile.tar_filter(member, target)
    return safe.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _packed(folder: Path) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path in folder.iterdir():
            tar.add(path, path.name)
    return archive.getvalue()
