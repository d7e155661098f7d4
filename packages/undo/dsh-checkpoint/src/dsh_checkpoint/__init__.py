"""The checkpoint seam: record a workspace's files, compare records, and bring files back."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from dsh_kernel import Service
from dsh_sandbox import Policy
from dsh_session import Record

__all__ = ["Change", "CheckpointSaved", "Checkpoints", "Comparison", "Preview", "Workspace"]

Change = Literal["create", "delete", "change"]


class Workspace(NamedTuple):
    """Real paths in the agent's world."""

    root: str
    hidden: tuple[str, ...] = ()
    """What agents may not read. It is never recorded."""
    writable: tuple[str, ...] = ()
    """Where agents write beside the root. Nothing there is trusted."""

    @classmethod
    def under(cls, policy: Policy | None, root: str) -> "Workspace":
        return cls(root, policy.deny_read, policy.writable_roots) if policy else cls(root)


class Comparison(NamedTuple):
    """Paths are relative to the root. Directories and links count as files do."""

    changes: Mapping[str, Change]
    """What turns the old checkpoint into the new one."""
    left_out: Sequence[str]
    """What either did not record. No change lies at or below one of these."""
    gone: Sequence[str] = ()
    """What the old one left out, and is no longer there."""


class Preview(NamedTuple):
    """Some changes in detail, for people."""

    notes: Mapping[str, str]
    """A few words on each path, such as `+3 -1, mode 644 to 755`."""
    diffs: Sequence[str]
    """A unified diff for each text file. Past some megabytes they are cut."""


class CheckpointSaved(Record):
    """The open turn is about to make its first change."""

    type = "checkpoint/saved"
    name: str | None = None
    """`None` if the files could not be recorded."""

    @property
    def name_at_end(self) -> str | None:
        """The checkpoint of the turn's end. After a crash there is none by this name."""
        return self.name and f"{self.name}-end"


class Checkpoints(Service):
    """Each workspace has its own names, of letters, digits and dashes.

    Any call may raise `CHECKPOINT_UNAVAILABLE` where trying again is useless, `CHECKPOINT_MISSING`
    for a name that was pruned or never saved, or `CHECKPOINT_FAILED`.
    """

    @abstractmethod
    async def save(self, workspace: Workspace, name: str) -> None:
        """Record bytes, modes, links and directories. Nothing in the workspace is written."""

    @abstractmethod
    async def compare(self, workspace: Workspace, old: str, new: str) -> Comparison: ...

    @abstractmethod
    async def preview(
        self, workspace: Workspace, old: str, new: str, paths: Collection[str]
    ) -> Preview:
        """`paths` are a few hundred at most, from the comparison of `old` with `new`."""

    @abstractmethod
    async def restore(
        self, workspace: Workspace, name: str, paths: Collection[str]
    ) -> Sequence[str]:
        """Make `paths` as they were, and return those that something else is in the way of.

        No link is followed, and no other path changes. If it is interrupted, no file is half
        written and the call may be repeated.
        """

    @abstractmethod
    async def export(self, workspace: Workspace, name: str, directory: str) -> str:
        """Fill a new or empty directory and return its real path, or raise `INVALID_DIRECTORY`."""
