"""A `FileSystem` over the operations of `dsh_host.files`, wherever they run."""

from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

import anyio.to_thread
from typing_extensions import override

from dsh_fs import Change, Edit, Entry, FileSystem, FsError, Lines, Snapshot, Text, Window
from dsh_host.files import OPERATIONS, READS
from dsh_portable.errors import HostError
from dsh_sandbox import Policy, SandboxMode, SandboxPolicy

__all__ = ["HostCall", "HostFileSystem", "LocalFileSystem"]

HostCall = Callable[[str, Mapping[str, object]], Awaitable[object]]
"""Runs `dsh_host.files.OPERATIONS[name](**arguments)` in a world, and raises its `HostError`."""


class HostFileSystem(FileSystem):
    """With `standing` it confines. A policy that comes with a call is enforced either way."""

    def __init__(self, call: HostCall, cwd: str, standing: SandboxPolicy | None = None) -> None:
        self.cwd = cwd
        self._call = call
        self._standing = standing

    @property
    @override
    def sandbox_mode(self) -> SandboxMode | None:
        return self._standing.mode() if self._standing else None

    @property
    @override
    def has_snapshots(self) -> bool:
        return True

    @override
    async def stat_all(
        self, paths: Sequence[str], *, policy: Policy | None = None
    ) -> Sequence[Entry]:
        entries = await self._run("stat_all", policy, paths=[self.absolute(p) for p in paths])
        return [Entry(**entry) for entry in entries]

    @override
    async def list_dir(self, path: str, *, policy: Policy | None = None) -> Mapping[str, Entry]:
        entries = await self._run_on(path, "list_dir", policy)
        return {name: Entry(**entry) for name, entry in entries.items()}

    @override
    async def read_bytes(self, path: str, max_bytes: int, *, policy: Policy | None = None) -> bytes:
        return bytes(await self._run_on(path, "read_bytes", policy, max_bytes=max_bytes))

    @override
    async def read_range(
        self, path: str, offset: int, length: int, *, policy: Policy | None = None
    ) -> bytes:
        return bytes(await self._run_on(path, "read_range", policy, offset=offset, length=length))

    @override
    async def read_text(self, path: str, max_bytes: int, *, policy: Policy | None = None) -> Text:
        return Text(**await self._run_on(path, "read_text", policy, max_bytes=max_bytes))

    @override
    async def read_lines(self, path: str, window: Window, *, policy: Policy | None = None) -> Lines:
        return Lines(**await self._run_on(path, "read_lines", policy, window=window._asdict()))

    @override
    async def write_text(
        self,
        path: str,
        content: str,
        *,
        expected: str | None = None,
        policy: Policy | None = None,
        dry_run: bool = False,
    ) -> Change:
        arguments = {"content": content, "expected": expected, "dry_run": dry_run}
        return Change(**await self._run_on(path, "write_text", policy, **arguments))

    @override
    async def edit_text(
        self,
        path: str,
        edit: Edit,
        *,
        expected: str | None = None,
        policy: Policy | None = None,
        dry_run: bool = False,
    ) -> Change:
        # Line numbers mean something only in a known version.
        literal = {"old": edit.old, "new": edit.new, "replace_all": edit.replace_all}
        spans = [[start, end, list(lines)] for start, end, lines in edit.spans]
        how = {"spans": spans} if spans and expected else literal
        arguments = {"edit": how, "expected": expected, "dry_run": dry_run}
        return Change(**await self._run_on(path, "edit_text", policy, **arguments))

    @override
    async def snapshot(self, path: str, *, policy: Policy | None = None) -> Snapshot:
        found = await self._run_on(path, "snapshot", policy)
        data = None if found["data"] is None else b64decode(found["data"])
        return Snapshot(**found | {"data": data})

    @override
    async def put(
        self, snapshot: Snapshot, *, expected: str | None = None, policy: Policy | None = None
    ) -> str:
        path, _, data, mode, link, missing_parents = snapshot
        text = None if data is None else b64encode(data).decode()
        content = {"data": text, "mode": mode, "link": link, "missing_parents": missing_parents}
        return str(await self._run_on(path, "put", policy, expected=expected, **content))

    async def _run_on(self, path: str, name: str, policy: Policy | None, **rest: object) -> Any:
        return await self._run(name, policy, path=self.absolute(path), **rest)

    async def _run(self, name: str, policy: Policy | None, **arguments: object) -> Any:
        if policy is None and self._standing:
            policy = await self._standing.resolve()
        try:
            return await self._call(name, {**arguments, "policy": policy and _plain(policy)})
        except HostError as error:
            raise FsError(error.code, str(error)) from error


class LocalFileSystem(HostFileSystem):
    """The files of the machine that runs the harness."""

    def __init__(self, cwd: str, standing: SandboxPolicy | None = None) -> None:
        super().__init__(_call_in_thread, cwd, standing)

    @override
    def process_path_from_host_path(self, path: str) -> str:
        return path


def _plain(policy: Policy) -> dict[str, object]:
    """`asdict` would copy every path, which takes longer than most operations."""
    return {field.name: getattr(policy, field.name) for field in fields(policy)}


async def _call_in_thread(name: str, arguments: Mapping[str, object]) -> object:
    # A change that has begun is waited for, so that one which lands is never reported as failed.
    operation = partial(OPERATIONS[name], **arguments)
    return await anyio.to_thread.run_sync(operation, abandon_on_cancel=name in READS)
