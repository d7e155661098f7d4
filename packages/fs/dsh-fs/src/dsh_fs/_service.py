import ntpath
import posixpath
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath, PurePosixPath, PureWindowsPath

from dsh_fs._values import Change, Edit, Entry, FsError, Lines, Snapshot, Target, Text, Window
from dsh_kernel import Service
from dsh_sandbox import Policy, SandboxMode


class FileSystem(Service):
    """The files of one world. Each async method costs one round trip, and raises `FsError`.

    Relative paths start at `cwd`, and `~` is the world's home. Links are followed, and `policy`
    judges where they lead. A provider that confines gives a call with no policy the standing one.
    Pipes and devices are never read or written.
    """

    cwd: str
    """This world's workspace, as a real path."""

    @property
    def sandbox_mode(self) -> SandboxMode | None:
        """The standing mode, or `None` if this provider does not confine."""
        return None

    @property
    def has_snapshots(self) -> bool:
        """Whether this provider has `snapshot` and `put`."""
        return False

    def process_path_from_host_path(self, path: str) -> str | None:
        """Where this world's processes find a file of the harness's machine, if they can."""
        return None

    def absolute(self, path: str, cwd: str | None = None) -> str:
        """`path` as seen from `cwd`. It keeps `..`, whose meaning depends on links."""
        if not path.strip() or path == "~" or path.startswith("~/"):
            return path
        start = cwd or self.cwd
        return posixpath.join(start, path) if start.startswith("/") else ntpath.join(start, path)

    def pure_path(self, path: str) -> PurePath:
        """For `parents`, `is_relative_to` and the like, by this world's rules."""
        return PurePosixPath(path) if self.cwd.startswith("/") else PureWindowsPath(path)

    async def resolve(
        self, path: str, cwd: str | None = None, *, policy: Policy | None = None
    ) -> Target:
        """Follow `path` from `cwd`. A path that is `missing` or `denied` is not an error."""
        named = self.absolute(path, cwd)
        entry = await self.stat(named, policy=policy)
        return Target(self.key_of(entry.path), entry.path, named, entry.type)

    def key_of(self, real_path: str) -> str:
        """The `Target.key` of a path in a result, at no round trip.

        Override it if two real paths can name one file, as on a disk that ignores case.
        """
        return real_path

    def process_path(self, target: Target) -> str:
        """The path at which this world's processes open the target, from any directory.

        The other methods take it too, since processes report such paths.
        """
        return target.path

    async def stat(self, path: str, *, policy: Policy | None = None) -> Entry:
        (entry,) = await self.stat_all([path], policy=policy)
        return entry

    async def project_root(self, directory: str, *, policy: Policy | None = None) -> PurePath:
        """The nearest directory at or above this one that holds `.git`, or else itself."""
        upward = [self.pure_path(directory), *self.pure_path(directory).parents]
        # What a command left in the session's own /tmp or home is no part of a project.
        policy = policy and replace(policy, private=None)
        marks = await self.stat_all([str(each / ".git") for each in upward], policy=policy)
        roots = (n for n, mark in enumerate(marks) if mark.type in ("file", "directory"))
        return upward[next(roots, 0)]

    @abstractmethod
    async def stat_all(
        self, paths: Sequence[str], *, policy: Policy | None = None
    ) -> Sequence[Entry]:
        """One entry for each path. A path that is `missing` or `denied` is not an error."""

    @abstractmethod
    async def list_dir(self, path: str, *, policy: Policy | None = None) -> Mapping[str, Entry]:
        """One level, sorted by name. A dangling link is `other`."""

    @abstractmethod
    async def read_bytes(self, path: str, max_bytes: int, *, policy: Policy | None = None) -> bytes:
        """The whole file, or `FS_TOO_LARGE`."""

    @abstractmethod
    async def read_range(
        self, path: str, offset: int, length: int, *, policy: Policy | None = None
    ) -> bytes:
        """It is short only at the end of the file."""

    @abstractmethod
    async def read_text(self, path: str, max_bytes: int, *, policy: Policy | None = None) -> Text:
        """The whole file with its line endings, or `FS_TOO_LARGE`, or `FS_NOT_TEXT`."""

    @abstractmethod
    async def read_lines(self, path: str, window: Window, *, policy: Policy | None = None) -> Lines:
        """Part of a text file of any size. Past the end there are no lines."""

    @abstractmethod
    async def write_text(
        self,
        path: str,
        content: str,
        *,
        expected: str | None = None,
        policy: Policy | None = None,
        dry_run: bool = False,
    ) -> Change:
        """Create a file and its parents, or replace its text in the encoding and endings it has.

        If the version is not `expected`, raises `FS_STALE_VERSION`, or `FS_NOT_OBSERVED` when that
        was `ABSENT`. Of two changes that expect one version, exactly one lands. Mode and links
        survive. It is atomic, unless the file has several hard links.

        A dry run gives the diff, changes nothing and needs only the right to read.
        """

    @abstractmethod
    async def edit_text(
        self,
        path: str,
        edit: Edit,
        *,
        expected: str | None = None,
        policy: Policy | None = None,
        dry_run: bool = False,
    ) -> Change:
        """Replace literal text, matching any line ending. Every other byte stays as it was.

        The promises of `write_text` hold. The version is checked before the text is looked for.
        """

    async def snapshot(self, path: str, *, policy: Policy | None = None) -> Snapshot:
        """What `put` needs to take back a change. A link at the end of `path` is not followed.

        It raises unless the path may be changed, so it also tells if a change would be refused.
        """
        raise _unsupported()

    async def put(
        self, snapshot: Snapshot, *, expected: str | None = None, policy: Policy | None = None
    ) -> str:
        """Make the snapshot's path as it says, and give the new version.

        `Snapshot(path)` removes a file, and one with another path copies it. `expected` is as for
        `write_text`.
        """
        raise _unsupported()


def _unsupported() -> FsError:
    return FsError("FS_UNSUPPORTED", "this world's files can only be written and edited")
