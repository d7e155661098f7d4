"""Changes to several files, of which all land or none."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

import anyio

from dsh_fs import ABSENT, Edit, FileSystem, FsError, Snapshot
from dsh_kernel import DshError
from dsh_sandbox import Policy

MAX_TEXT_BYTES = 32 << 20


@dataclass
class File:
    """One path, as it was and as the steps so far would leave it."""

    before: Snapshot
    policy: Policy | None
    exists: bool
    version: str
    """On disk, so it changes only as the steps run."""
    text: str | None = None
    """`None` until it is needed."""
    is_planned: bool = False

    @property
    def path(self) -> str:
        return self.before.path


@dataclass
class Transaction:
    """Each method checks a change and plans it. Nothing is touched before `commit`."""

    fs: FileSystem
    diffs: list[str] = field(default_factory=list)
    files: dict[str, File] = field(default_factory=dict)
    _steps: list[Callable[[], Awaitable[None]]] = field(default_factory=list)

    async def open(self, path: str, policy: Policy | None) -> File:
        before = await self.fs.snapshot(path, policy=policy)
        found = File(before, policy, before.version != ABSENT, before.version)
        return self.files.setdefault(self.fs.key_of(before.path), found)

    async def text_of(self, file: File) -> str:
        if file.text is None:
            file.text = (
                await self.fs.read_text(file.path, MAX_TEXT_BYTES, policy=file.policy)
            ).text
        return file.text

    async def write(self, file: File, text: str) -> None:
        async def step(dry_run: bool = False) -> None:
            change = await self.fs.write_text(
                file.path, text, expected=file.version, policy=file.policy, dry_run=dry_run
            )
            self._landed(file, change.version, change.diff, dry_run)

        await self._plan(file, step)
        file.exists, file.text = True, text

    async def edit(self, file: File, edit: Edit) -> None:
        async def step(dry_run: bool = False) -> None:
            change = await self.fs.edit_text(
                file.path, edit, expected=file.version, policy=file.policy, dry_run=dry_run
            )
            self._landed(file, change.version, change.diff, dry_run)

        if not edit.old:
            return await self.write(file, edit.new)
        await self._plan(file, step)
        file.text = edit.new
        return None

    async def remove(self, file: File) -> None:
        diff = f"--- {file.path}\n+++ /dev/null\n"
        if not (file.before.link or file.is_planned):
            emptied = await self.fs.write_text(file.path, "", policy=file.policy, dry_run=True)
            diff += emptied.diff.removeprefix(f"--- {file.path}\n+++ {file.path}\n")

        async def step() -> None:
            gone = Snapshot(file.path)
            await self.fs.put(gone, expected=file.version, policy=file.policy)
            self._landed(file, ABSENT, diff)

        self._steps.append(step)
        file.exists, file.text, file.is_planned = False, None, True

    async def move(self, source: File, destination: File) -> None:
        async def step() -> None:
            now = await self.fs.snapshot(source.path, policy=source.policy)
            copy = now._replace(path=destination.path)
            version = await self.fs.put(
                copy, expected=destination.version, policy=destination.policy
            )
            self._landed(destination, version, f"--- {source.path}\n+++ {destination.path}\n")
            await self.fs.put(Snapshot(source.path), expected=source.version, policy=source.policy)
            source.version = ABSENT

        # A wrapper that guards writing gets to refuse these too.
        for file in (source, destination):
            if not (file.before.link or file.is_planned):
                await self.fs.write_text(file.path, "", policy=file.policy, dry_run=True)
        with suppress(FsError):  # A later section may update it, unless it is binary.
            await self.text_of(source)
        self._steps.append(step)
        destination.exists, destination.text, destination.is_planned = True, source.text, True
        source.exists, source.text, source.is_planned = False, None, True

    async def commit(self) -> None:
        # Half a patch is worse than a late stop.
        with anyio.CancelScope(shield=True):
            try:
                for step in self._steps:
                    await step()
            except Exception as error:
                if left := await self._roll_back():
                    message = f"{error}. These files could not be put back: {'; '.join(left)}"
                    raise DshError("PATCH_INCOMPLETE", message) from error
                raise

    async def _plan(self, file: File, step: Callable[..., Awaitable[None]]) -> None:
        if not file.is_planned:
            await step(dry_run=True)
        self._steps.append(step)
        file.is_planned = True

    def _landed(self, file: File, version: str, diff: str, dry_run: bool = False) -> None:
        if not dry_run:
            file.version = version
            self.diffs.append(diff)

    async def _roll_back(self) -> list[str]:
        """New files go first, as they may stand where an old one was, and take room."""
        left = []
        changed = [
            each for each in reversed(self.files.values()) if each.version != each.before.version
        ]
        for file in sorted(changed, key=lambda each: each.before.version != ABSENT):
            try:
                await self.fs.put(file.before, expected=file.version, policy=file.policy)
            except DshError as error:
                left.append(f"{file.path} ({error})")
        return left
