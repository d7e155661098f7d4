"""Runs `dsh_disk.search` in a world where nothing of ours is installed."""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import replace

import anyio

from dsh_fs import FileSystem
from dsh_kernel import DshError, well_formed
from dsh_portable import Program
from dsh_sandbox import Policy
from dsh_subprocess import Collect, Spawn, Subprocess

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_SEARCH = Program("""
import json, sys
from dsh_disk.search import answer
json.dump(answer(request), sys.stdout)
""")


class Searcher:
    def __init__(self, fs: FileSystem, processes: Subprocess, timeout: float) -> None:
        self._fs = fs
        self._processes = processes
        self._timeout = timeout
        # Resolved now: a virtual environment's link may lie in the workspace, open to change.
        self._python = fs.process_path_from_host_path(os.path.realpath(sys.executable))
        self._is_ours = self._python is not None

    async def run(self, request: Mapping[str, object], policy: Policy | None) -> str:
        self._python = self._python or await self._find_python(policy)
        # A walk that stops by itself can still report what it has found.
        request = {**request, "seconds": self._timeout * 0.8}
        spawn = Spawn(
            (self._python, "-I", "-S", "-c", _SEARCH.source),
            cwd=self._fs.pure_path(self._fs.cwd).anchor,
            grace=0.2,
            stdin=_SEARCH.payload(request, compiled=self._is_ours),
            stdout=Collect(1 << 20),
            stderr=Collect(2000),
        )
        with anyio.move_on_after(self._timeout):
            return await self._answer(spawn)
        message = f"the search took over {self._timeout:g} s. Narrow path, or simplify the pattern."
        raise DshError("SEARCH_ABORTED", message)

    async def _answer(self, spawn: Spawn) -> str:
        async with self._processes.spawn(spawn) as process:
            ended = await process.wait()
            output = await process.collected("stdout" if ended.code == 0 else "stderr")
        if ended.code != 0:
            cause = (output.head + output.tail).strip().rpartition("\n")[2] or ended.signal
            raise DshError("SEARCH_FAILED", f"the search failed: {cause}")
        answer = json.loads(output.head + output.tail)
        text = well_formed(answer["text"])
        if "code" in answer:
            raise DshError(answer["code"], text)
        return text

    async def _find_python(self, policy: Policy | None) -> str:
        """Search is not confined, so it must not run what a confined command could have written."""
        roots = (
            (policy.workspace_root, policy.temp_directory, *policy.writable_roots) if policy else ()
        )
        # It starts at the real path, whatever the session has under that name.
        policy = policy and replace(policy, private=None)
        for env in (None, {"PATH": _SYSTEM_PATH}):
            named = await self._processes.resolve_executable("python3", env)
            real = self._fs.process_path(await self._fs.resolve(named, policy=policy))
            paths = [self._fs.pure_path(named), self._fs.pure_path(real)]
            if not any(path.is_relative_to(root) for path in paths for root in roots):
                return real
        raise DshError("SEARCH_FAILED", "search needs a python3 outside the writable directories")
