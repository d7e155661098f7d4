"""Which instruction files apply, and their text. While none changes, a look is one round trip."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

import anyio.to_thread

from dsh_disk.formats import format_of
from dsh_disk.places import read_whole, reading
from dsh_fs import Entry, FileSystem, FsError
from dsh_portable.errors import HostError
from dsh_sandbox import Policy, SandboxPolicy
from dsh_session import Session

NAMES = ("AGENTS.md", "CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md")
MAX_FILE_BYTES = 1 << 20

_DOCUMENT = re.compile(r".*(\.(md|mdc|markdown|rst)|rules)", re.IGNORECASE)


class Found(NamedTuple):
    path: PurePath
    text: str


class Finder:
    def __init__(
        self,
        home: Path,
        world: FileSystem | None,
        policies: SandboxPolicy | None,
        notify: Callable[[str], None],
    ) -> None:
        self._home = home
        self._world = world
        self._policies = policies if world and world.sandbox_mode else None
        self._notify = notify
        self._chains: dict[str, list[PurePath]] = {}
        self._nested: set[PurePath] = set()
        self._texts: dict[Entry, str] = {}
        self._project: list[Found] = []
        self._notified: set[str] = set()

    async def find(
        self, session: Session, touched: Sequence[str]
    ) -> tuple[list[Found], list[Found]]:
        """The files down to the working directory, and those near touched files. Broadest first."""
        own = self._home / "AGENTS.md"
        found = [Found(own, await self._users_text(own))]
        if self._world:
            try:
                self._project = await self._look(self._world, session, touched)
            except FsError as error:
                self._warn(f"AGENTS.md files could not be checked: {error}")
        present = [each for each in found + self._project if each.text]
        nested = [each for each in present if each.path != own and each.path.parent in self._nested]
        return [each for each in present if each not in nested], nested

    async def _users_text(self, path: Path) -> str:
        """The user's own file is on the harness's machine, whatever the agent's world is."""
        try:
            return await anyio.to_thread.run_sync(_read_here, str(path), abandon_on_cancel=True)
        except HostError as error:
            if error.code not in ("FS_NOT_FOUND", "FS_NOT_REGULAR_FILE"):
                self._warn(f"{path} was left out: {error}")
            return ""

    async def _look(self, fs: FileSystem, session: Session, touched: Sequence[str]) -> list[Found]:
        policy = await self._policies.resolve(session) if self._policies else None
        chain = await self._chain(fs, session.cwd or fs.cwd, policy)
        near = self._nested.union(*(fs.pure_path(path).parents for path in touched))
        nested = sorted(each for each in near - set(chain) if each.is_relative_to(chain[0]))
        paths = [directory / name for directory in chain + nested for name in NAMES]
        entries = await fs.stat_all([str(path) for path in paths], policy=policy)
        found: dict[tuple[PurePath, str], Found] = {}
        for path, entry in zip(paths, entries, strict=True):
            if entry.type == "file" and not _is_document(fs.pure_path(entry.path), chain[0]):
                self._warn(
                    f"{path} was left out: it links to something other than a project document"
                )
            elif text := await self._text(fs, path, entry, policy):
                found.setdefault((path.parent, text), Found(path, text))
        self._nested = {directory for directory, _ in found} - set(chain)
        return list(found.values())

    async def _chain(self, fs: FileSystem, cwd: str, policy: Policy | None) -> list[PurePath]:
        """The directories from the repository's root down to `cwd`."""
        if cwd not in self._chains:
            root, here = await fs.project_root(cwd, policy=policy), fs.pure_path(cwd)
            downward = [*reversed(here.parents), here]
            self._chains[cwd] = downward[downward.index(root) :]
        return self._chains[cwd]

    async def _text(
        self, fs: FileSystem, path: PurePath, entry: Entry, policy: Policy | None
    ) -> str:
        if entry.type == "denied":
            self._warn(f"{path} was left out: reading it is not allowed")
        if entry.type != "file":
            return ""
        if entry not in self._texts:
            try:
                read = await fs.read_text(entry.path, MAX_FILE_BYTES, policy=policy)
            except FsError as error:
                self._warn(f"{path} was left out: {error}")
                return ""
            if read.path != entry.path:  # It became a link after it was judged.
                return ""
            self._texts[entry] = _tidied(read.text)
        return self._texts[entry]

    def _warn(self, notice: str) -> None:
        if notice not in self._notified:
            self._notified.add(notice)
            self._notify(notice)


def _read_here(path: str) -> str:
    with reading(path, policy=None) as (real, file):
        data = read_whole(file, real, MAX_FILE_BYTES)
    return _tidied(format_of(data, real).shown(data))


def _tidied(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text).strip()


def _is_document(target: PurePath, root: PurePath) -> bool:
    """A cloned repository must not send the model a key by linking to it, nor to `.env`."""
    return target.is_relative_to(root) and bool(_DOCUMENT.fullmatch(target.name))
