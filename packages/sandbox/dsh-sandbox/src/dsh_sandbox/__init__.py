"""The sandbox seam: the policy that shell and files share, and confining a process to it."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar, get_args

from dsh_kernel import DshError, Service, unpacks_first
from dsh_sandbox._gateway import Arrival, Gateway
from dsh_sandbox._private import PrivateFolders
from dsh_session import Session
from dsh_subprocess import Exit, Spawn

__all__ = [
    "MODES",
    "READY",
    "Arrival",
    "Confined",
    "Gateway",
    "NetworkRules",
    "Policy",
    "PrivateFolders",
    "Sandbox",
    "SandboxMode",
    "SandboxOutdatedError",
    "SandboxPolicy",
    "SandboxUnavailableError",
    "Survey",
    "Widened",
    "anew_if_outdated",
]

T = TypeVar("T")
SandboxMode = Literal["read-only", "workspace-write", "danger-full-access"]
MODES: tuple[SandboxMode, ...] = get_args(SandboxMode)
"""From narrow to wide."""

READY = b"ready"
"""What a runner writes on descriptor 3 once the sandbox is set up. The command never holds it."""


@dataclass(frozen=True, slots=True)
class Policy:
    """What one call may do. Paths are absolute, real and in the agent's world."""

    mode: SandboxMode
    workspace_root: str
    temp_directory: str
    """The session's own. It is writable in every mode, and names the session's network."""
    writable_roots: tuple[str, ...] = ()
    """Writable beside the workspace, under `workspace-write`."""
    protected: tuple[str, ...] = ()
    """Read-only, though inside a writable root."""
    deny_read: tuple[str, ...] = ()
    allow_read: tuple[str, ...] = ()
    """Readable, though inside a denied path."""
    network: bool = False
    """Whether commands share the machine's network, with no proxy between."""
    granted: tuple[str, ...] = ()
    """Writable by one command, in every mode, because the user approved that."""
    proxy_port: int | None = None
    """Where the session's `Gateway` listens, if commands may use it."""
    home: str = ""
    """The user's home directory in the world, if it is known."""
    private: PrivateFolders | None = None
    """Make it `None` for a program that must not obey what the agent put in `/tmp` or the home."""
    deny_write: tuple[str, ...] = ()
    """Those of `protected` that the user named. They are guarded even while they do not exist."""
    isolated: bool = False
    """Whether it keeps a service's users apart. Then a backend with gaps runs nothing, commands
    get `home` as their `HOME`, and file tools read nothing of `/dev`, `/proc` and `/sys`."""


class Widened(NamedTuple):
    policy: Policy
    exposes: Sequence[str]
    """A plain sentence about each path, for the person who is asked."""
    reads: Sequence[str]
    writes: Sequence[str]
    """Both as real paths."""


class NetworkRules(NamedTuple):
    """What the profile says, for the `Network` seam to enforce."""

    allow_hosts: Sequence[str] = ()
    deny_hosts: Sequence[str] = ()
    publish_ports: Sequence[int] = ()


class SandboxPolicy(Service):
    @abstractmethod
    def mode(self, session: Session | None = None) -> SandboxMode:
        """The session's latest `sandbox/mode` event, else the profile's setting."""

    @abstractmethod
    def set_mode(self, session: Session, mode: SandboxMode) -> None:
        """Log the change. The model hears of it at its next step."""

    @abstractmethod
    async def resolve(
        self, session: Session | None = None, mode: SandboxMode | None = None
    ) -> Policy:
        """The policy of one call. `mode` is a wider one that was approved for it."""

    async def widened(self, policy: Policy, reads: Sequence[str], writes: Sequence[str]) -> Widened:
        """`policy` with some more paths, to put to the user. It grants nothing by itself.

        Raises `INVALID_ARGS` for a path that is missing, or that the profile never grants.
        """
        raise DshError("INVALID_ARGS", "this sandbox grants no single paths")

    @property
    def network_rules(self) -> NetworkRules:
        return NetworkRules()


class SandboxUnavailableError(DshError):
    def __init__(self, message: str) -> None:
        super().__init__("SANDBOX_UNAVAILABLE", message)


class SandboxOutdatedError(SandboxUnavailableError):
    """A path that the runner was to hide vanished first. The command never ran."""


async def anew_if_outdated(attempt: Callable[[], Awaitable[T]]) -> T:
    """Wrap whatever confines a process and starts it, to give it up to four tries."""
    for _ in range(3):  # A browser that closes takes several sockets away, one after another.
        with suppress(SandboxOutdatedError):
            return await attempt()
    return await attempt()


@dataclass(frozen=True, slots=True)
class Confined:
    spawn: Spawn
    """Give this to `Subprocess.spawn` in place of the original."""
    backend: str
    gaps: tuple[str, ...]
    """The parts of the policy that this backend cannot enforce."""
    denial_signatures: tuple[str, ...]
    """Lower-case text that this backend's refusals cause programs to print."""
    outdated_signatures: tuple[str, ...] = ()
    """How this backend's runner begins its error when a path that it was to hide has vanished."""

    def runner_failed(self, ended: Exit) -> bool:
        """Whether the command never ran. No output of a command can imitate this."""
        return self.spawn.report and ended.signal is None and READY not in ended.report

    def failure(self, what: str, said: str) -> SandboxUnavailableError:
        """The error for a runner that failed to start `what`, given its stderr."""
        is_outdated = said.startswith(self.outdated_signatures)
        kind = SandboxOutdatedError if is_outdated else SandboxUnavailableError
        return kind(
            f"The {self.backend} sandbox failed, so {what} never ran: {said}\n"
            "`dsh doctor` shows what works on this machine."
        )

    def denied(self, ended: Exit, output: str) -> bool:
        """Whether a failure looks like the sandbox's doing. It is a hint, never a permission."""
        text = output.lower()
        return bool(ended.code) and any(sign in text for sign in self.denial_signatures)


@unpacks_first(5)
class Survey(NamedTuple):
    """What a policy has to know about the world. All paths are real."""

    workspace: str
    paths: Sequence[str]
    links: Sequence[Sequence[str]]
    """For each path, where every link lies that was followed to reach it."""
    git_roots: Sequence[str] = ()
    """Directories outside the workspace that a commit writes, as in a linked worktree."""
    git_files: Sequence[str] = ()
    """What git would later execute or obey: hooks, config and pointers. Some may not exist."""
    missing: Sequence[str] = ()
    """Those of the paths that do not exist, as they were asked for."""
    private: Sequence[Sequence[str]] = ()
    """The `temp`, as one path or none, and the `folders`, `caches` and `kept` of
    `PrivateFolders`. It is empty if the sandbox makes nothing private."""
    dsh_home: str = ""
    """Where dsh keeps its data in the world, unless that is the harness's own machine."""


class Sandbox(Service):
    @abstractmethod
    async def confine(self, spawn: Spawn, policy: Policy) -> Confined:
        """Wrap a command in a runner, or raise `SandboxUnavailableError`.

        It never returns the command unwrapped. Under `danger-full-access`, do not call it.
        """

    async def survey(self, workspace: str, paths: Sequence[str]) -> Survey:
        """Resolve `paths`, which may be relative, missing or start with `~`, and find git's data.

        It needs no working backend, and trusts no pointer that lies inside the workspace.
        """
        raise SandboxUnavailableError(f"{type(self).__name__} cannot survey its world")

    def gateway(self, policy: Policy) -> AbstractAsyncContextManager[Gateway]:
        """Run a proxy for the session of `policy`, or raise `SandboxUnavailableError`."""
        raise SandboxUnavailableError(f"{type(self).__name__} has no proxy")
