"""The checkpoint seam: record a workspace's files, compare records, and bring files back."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from dsh_agent import Agent
from dsh_checkpoint._wording import excerpt, shown, some
from dsh_kernel import DshError, Scope, Service, Waterfall
from dsh_sandbox import Policy, SandboxPolicy
from dsh_session import Record, Session
from dsh_subprocess import Subprocess

__all__ = [
    "BEFORE_CHANGE",
    "BEFORE_FORK",
    "Change",
    "CheckpointSaved",
    "Checkpoints",
    "Comparison",
    "Fork",
    "GitChange",
    "Kept",
    "Losses",
    "Move",
    "Preview",
    "Restoration",
    "Restored",
    "Review",
    "Span",
    "Workspace",
    "before_change",
    "excerpt",
    "root_of",
    "shown",
    "some",
    "workspace_of",
]

Change = Literal["create", "delete", "change"]

BEFORE_CHANGE = Waterfall[Agent, None]("checkpoint/before-change")
"""Run it before anything but a tool changes the workspace in a turn, so that undo covers that."""

BEFORE_FORK = Waterfall[Agent, list[str]]("checkpoint/before-fork")
"""New harnesses are about to start in copies, and will take the files there for the user's own.

Raise if that is unsafe. Add the paths in the original that they must be able to read.
"""


async def before_change(agent: Agent) -> None:
    """Run `BEFORE_CHANGE`."""

    async def nothing(_: Agent) -> None:
        pass

    await agent.events.run(BEFORE_CHANGE, agent, nothing)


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


def root_of(scope: Scope, session: Session | None) -> str:
    return (session.header.cwd if session else None) or scope.get(Subprocess).cwd


async def workspace_of(scope: Scope, session: Session | None) -> Workspace:
    policies = scope.find(SandboxPolicy)
    policy = await policies.resolve(session) if policies else None
    return Workspace.under(policy, root_of(scope, session))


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


class Span(NamedTuple):
    """The checkpoints around a turn."""

    start: str
    end: str | None
    """`None` after a crash."""


class Losses(NamedTuple):
    """What to tell the person when a turn ends."""

    history: Sequence[str] = ()
    """A phrase for each piece of git history that it destroyed or rewrote."""
    unrecorded: Sequence[str] = ()
    """Paths that it changed or removed, and that no checkpoint holds."""
    notices: Sequence[str] = ()


class Move(NamedTuple):
    old: str
    new: str
    identity: int
    """By which the provider knows that it is still the same file."""


class Review(NamedTuple):
    """What one turn did."""

    changes: Mapping[str, Change]
    gone: Sequence[str] = ()
    """As in `Comparison`."""
    lost: Sequence[str] = ()
    """Paths that were left out, and that it changed or removed."""
    made: Sequence[str] = ()
    """New paths that are left out."""
    moved: Sequence[Move] = ()
    """Paths that were left out, and that it only moved."""
    shared: Sequence[str] = ()
    """Those of the changes that another session may have made."""
    covers_git: bool = False


class GitChange(NamedTuple):
    """A part of a repository that would go back, such as a branch or the index."""

    repository: str
    keys: Sequence[str]
    """The provider's own names for it."""
    label: str
    detail: str
    doubt: str = ""
    """Why to ask first, such as `pushed` or `moved since`."""
    is_fixed: bool = False
    """It tells of a remote, and so never goes back."""


class Restoration(NamedTuple):
    """All that one undo or redo does. `now` names the checkpoint just before, and the plan."""

    now: str
    target: str | None = None
    paths: Collection[str] = ()
    moves: Sequence[Move] = ()
    """They come first, in this order."""
    git_target: str | None = None
    git: Sequence[GitChange] = ()


class Restored(NamedTuple):
    left: Sequence[str] = ()
    """Paths that something else is in the way of."""
    problems: Sequence[str] = ()
    """A sentence on anything else that did not come back."""
    kept_in: str | None = None
    """The directory that holds what was removed or replaced."""


class Kept(NamedTuple):
    """What one undo removed or replaced."""

    directory: str
    until: float
    """Seconds since the epoch."""
    paths: Sequence[str]


class Fork(NamedTuple):
    """A copy of a workspace to work in, which sees what is installed in the original."""

    root: str
    directory: str
    """Holds `root`, and for a workspace inside a repository, links to the rest of that."""
    env: Mapping[str, str]
    """Variables that make commands use the copy's code, such as an activated `PATH`."""
    shared: Sequence[str]
    """All that the copy needs to read of the original."""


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
    for a name that was pruned or never saved, or `CHECKPOINT_FAILED`. A provider with only the
    abstract methods gives an undo of files, with no git, journal or kept files.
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

    async def begin_turn(self, workspace: Workspace, name: str) -> Sequence[str]:
        """Save before a turn's first change. Returns notices."""
        await self.save(workspace, name)
        return ()

    async def end_turn(
        self, workspace: Workspace, start: str, name: str, edited: Collection[str] = ()
    ) -> Losses:
        """Save at its end. `edited` are the paths that its own file tools named."""
        await self.save_since(workspace, name, [start])
        return Losses()

    async def save_since(self, workspace: Workspace, name: str, earlier: Sequence[str]) -> None:
        """Save, and cover all that `earlier` recorded, even if it is now ignored or past a limit.

        The result can be reviewed against the first of them.
        """
        await self.save(workspace, name)

    async def review(self, workspace: Workspace, start: str, end: str) -> Review:
        changes, _, gone = await self.compare(workspace, start, end)
        return Review(changes, gone)

    async def git_changes(
        self,
        workspace: Workspace,
        now: str,
        target: str,
        turns: Sequence[Span],
        *,
        redo: bool = False,
    ) -> Sequence[GitChange]:
        """What these turns, oldest first, changed in git and is not now as in `target`."""
        return ()

    async def carry_out(self, workspace: Workspace, plan: Restoration) -> Restored:
        """Write the plan down and then do it. Whatever it removes or replaces is kept."""
        if plan.target and plan.paths:
            return Restored(await self.restore(workspace, plan.target, plan.paths))
        return Restored()

    async def may_be_half_restored(self, root: str) -> bool:
        """Whether a `carry_out` was interrupted. It is cheap enough to ask before every turn."""
        return False

    async def resume(
        self, workspace: Workspace, name: str | None, *, forward: bool
    ) -> Restored | None:
        """Finish or revert a plan, or with no name the interrupted one. `None` if there is none."""
        return None

    async def kept(self, workspace: Workspace) -> Sequence[Kept]:
        """Newest first."""
        return ()

    async def fork(self, workspace: Workspace, name: str, number: int) -> Fork:
        """Make one of a checkpoint's copies, where no session in another workspace can read it."""
        raise self._cannot_fork()

    async def save_fork(
        self, workspace: Workspace, name: str, fork: Fork, new_name: str
    ) -> Sequence[str]:
        """Record a copy of `name` as one of the workspace's own checkpoints.

        Returns the paths that changed in the copy and that no checkpoint can hold.
        """
        raise self._cannot_fork()

    async def drop_forks(self, workspace: Workspace, name: str) -> None:
        """Remove a checkpoint's copies. What was recorded of them stays."""

    def _cannot_fork(self) -> DshError:
        message = f'{type(self).__name__} makes no copies. Set checkpoint.use = "checkpoint-git".'
        return DshError("CHECKPOINT_UNAVAILABLE", message)
