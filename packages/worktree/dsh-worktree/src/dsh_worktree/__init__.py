"""The worktree seam: a checkout of its own for a session, and merging its work back."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Literal

from dsh_kernel import Service
from dsh_session import WorktreeOrigin

__all__ = ["Work", "Worktree", "Worktrees"]


@dataclass(frozen=True, slots=True)
class Worktree:
    """Paths are real, and in the agent's world."""

    origin: WorktreeOrigin
    path: str
    branch: str
    is_new: bool = False
    remarks: Sequence[str] = ()
    """What the user should know as it opens, such as what it lacks."""

    @property
    def name(self) -> str:
        return self.origin.name


@dataclass(frozen=True, slots=True)
class Work:
    """What a worktree holds and the checkout lacks. Paths start at the worktree's root."""

    into: str
    """The branch that the checkout is on now."""
    commits: Sequence[str]
    """Each as a short id and a subject."""
    committed: Sequence[str]
    """The files that those commits change."""
    uncommitted: Sequence[str]
    """Changed or untracked files."""
    unmergeable: Sequence[str]
    """Ignored files and nested repositories, which no merge takes."""

    @property
    def can_merge(self) -> bool:
        return bool(self.commits or self.uncommitted)

    @property
    def is_empty(self) -> bool:
        return not (self.can_merge or self.unmergeable)


class Worktrees(Service):
    """No method runs a program that a repository's files, hooks or settings name."""

    @abstractmethod
    async def list(self, workspace: str) -> Sequence[Worktree]:
        """Those that dsh made from the checkout that holds `workspace`."""

    @abstractmethod
    def open(
        self, workspace: str, name: str | None, missing: Literal["create", "refuse"] = "create"
    ) -> AbstractAsyncContextManager[Worktree]:
        """Hold a worktree, so that no other session takes, merges or drops it. It stays afterwards.

        A new one starts at the checkout's last commit. Without a name, one is made up.
        Raises `WORKTREE_BUSY`, or `INVALID_WORKTREE` if the name or the repository will not do.
        """

    @abstractmethod
    async def work(self, worktree: Worktree) -> Work: ...

    @abstractmethod
    async def merge(self, worktree: Worktree, message: str) -> None:
        """Commit what is uncommitted with `message`, and merge it all into the checkout's branch.

        For a conflict, or a file of the user's in the way, it raises `MERGE_REFUSED` and changes
        neither side. Once begun, it finishes under cancellation too.
        """

    @abstractmethod
    async def drop(self, worktree: Worktree, *, discarding: Work | None = None) -> None:
        """Remove the worktree and its branch.

        Raises `WORKTREE_UNMERGED` if it holds any work but that which the user saw and gave up.
        """
