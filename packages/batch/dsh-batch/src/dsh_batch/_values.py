from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from dsh_agent import Limits
from dsh_kernel import Value, unpacks_first
from dsh_llm import Usage

PATCH, TRANSCRIPT = "patch.diff", "log.html"
TRAJECTORY = "trajectory.json"

Verdict = Literal["passed", "failed", "unverified", "error"]
"""`unverified` had no `verify` command. `error` says nothing about the agent's work."""


class Folder(NamedTuple):
    path: Path


class Checkout(NamedTuple):
    """One commit of a clone, without the history before or after it."""

    clone: Path
    commit: str


class Archive(NamedTuple):
    """A workspace on its way to a machine that cannot read the driver's disk."""

    tar: bytes


Workspace = Folder | Checkout | Archive


@unpacks_first(5)
class Task(NamedTuple):
    id: str
    """Any text. It is never used as a path."""
    prompt: str
    workspace: Workspace | None = None
    setup: str | None = None
    verify: str | None = None
    hidden: Archive | None = None
    """Files and directories to lay over the workspace once the agent has stopped."""
    protect: tuple[str, ...] = ()
    """Globs, as in `.gitignore`, of what is put back before `verify`."""

    @property
    def is_guarded(self) -> bool:
        return bool(self.hidden or self.protect)


@dataclass(frozen=True, slots=True)
class Attempt:
    """All that is needed to try a task once. It can be pickled."""

    task: Task
    number: int
    model: str | None
    profile: object
    """A merged `dsh_profile.Profile`, which a runner only carries."""
    limits: Limits
    concealed: tuple[str, ...] = ()
    """Real paths that the agent must not read, beside other attempts."""
    visible: tuple[str, ...] = ()
    """Readable after all: one of those, or a path inside one."""


class Result(Value):
    verdict: Verdict
    reason: str | None = None
    """Why the agent's turn ended, if it had one."""
    error: str | None = None
    answer: str = ""
    steps: int = 0
    usage: Usage = Usage()
    seconds: float = 0
    ungraded: str | None = None
    """How `verify` ended, if it gave no judgement: `exit 126`, `exit 127` or `timed out`."""
    restored: tuple[str, ...] | None = None
    """The first of the agent's changes that were taken back before `verify`."""
    unmatched: tuple[str, ...] | None = None
    """The globs of `protect` that matched no file when the agent started."""


@dataclass(frozen=True, slots=True)
class Outcome:
    result: Result
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Logs, patch and commands' output, by plain file names."""
