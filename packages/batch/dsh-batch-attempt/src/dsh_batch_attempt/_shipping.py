"""An attempt's workspace in a remote world: there before any plugin looks, and then removed."""

import posixpath
from collections.abc import AsyncIterator
from contextlib import suppress

import anyio

from dsh_batch import Archive
from dsh_kernel import DshError, Events, Mount, plugin
from dsh_launch import NOTICE
from dsh_subprocess import Collect, Spawn, Subprocess

_UNPACK_SECONDS = 600
_REMOVE_SECONDS = 12
# No sandbox is needed: the first runs before any agent, and the second follows no link.
_UNPACK = 'if [ "$1" ]; then tar -xopf -; fi && chmod 700 .'
_REMOVE = r'cd /; rm -rf "$1" || { find "$1" -type d -exec chmod u+rwx {} \; ; rm -rf "$1"; }'
_REMOVE_SCRATCH = _REMOVE + ' && { rmdir "${1%/*}" || true; }'


def shipping(archive: Archive | None, *, in_scratch: bool = False) -> Mount:
    """Give it before the profile's mounts. `in_scratch` also removes the directory above."""
    tar = archive.tar if archive else b""
    removal = _REMOVE_SCRATCH if in_scratch else _REMOVE

    @plugin
    async def workspace(processes: Subprocess, events: Events) -> AsyncIterator[None]:
        own = posixpath.dirname(processes.cwd) if in_scratch else processes.cwd
        try:
            await run_sh(processes, _UNPACK_SECONDS, _UNPACK, "tar" if tar else "", tar)
            yield
        finally:
            with anyio.CancelScope(shield=True):
                try:
                    await run_sh(processes, _REMOVE_SECONDS, removal, own)
                except DshError as error:
                    events.emit(NOTICE, f"{own} was not removed. {error}")

    return Mount("batch workspace", workspace)


async def run_sh(
    processes: Subprocess, seconds: float, script: str, argument: str, stdin: bytes = b""
) -> None:
    """Unconfined, so the script must obey nothing that an agent could have written."""
    argv = ("sh", "-c", script, "sh", argument)
    said = f"it took over {seconds} s"
    with anyio.move_on_after(seconds):
        spawn = Spawn(argv, processes.cwd, grace=1, stdin="pipe", stderr=Collect(2000))
        async with processes.spawn(spawn) as process:
            with suppress(anyio.BrokenResourceError):  # The exit status says why.
                await process.stdin.send(stdin)
                await process.stdin.aclose()
            if (await process.wait()).code == 0:
                return
            said = (await process.collected("stderr")).text.strip()
    remedy = "Its machine needs sh, tar and free space."
    raise DshError("WORKSPACE_FAILED", f"Work on the workspace failed: {said}. {remedy}")
