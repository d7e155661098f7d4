import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, NamedTuple

from anyio.abc import ByteReceiveStream, ByteSendStream
from pydantic import Field

from dsh_kernel import Config, unpacks_first
from dsh_sandbox import Policy, SandboxMode
from dsh_session import Session
from dsh_subprocess import Collected


class ShellConfig(Config):
    """The settings of every shell provider. Times are in seconds, and sizes are per stream."""

    timeout: float = Field(default=120, gt=0)
    """Seconds, for a command that names none."""
    max_timeout: float = Field(default=600, gt=0)
    """Seconds. It caps every timeout."""
    grace: float = Field(default=1, ge=0, le=10)
    """Seconds between TERM and KILL. Ctrl-C can take this long."""
    max_output_bytes: int = Field(default=64_000, gt=0)
    """Kept in memory for each stream: half head, half tail."""
    max_spill_bytes: int = Field(default=64 * 2**20, ge=0)
    """Longer output goes to a file in the session's temp directory, up to this size."""


class Relay(NamedTuple):
    """The caller's own ends for a command's streams, which pass through whole and at once."""

    stdin: ByteReceiveStream | None
    stdout: ByteSendStream
    stderr: ByteSendStream
    interactive: bool = True
    """Whether it may run many commands, as `Network.access` means it."""


@dataclass(frozen=True, slots=True)
class Command:
    """What to run. `None` stands for the shell's default."""

    script: str
    timeout: float | None = None
    """Seconds, for `Shell.run`. It is capped at the `max_timeout` setting."""
    _: KW_ONLY
    cwd: str | None = None
    """Absolute, or relative to the session's directory, or else to the world's workspace."""
    stdin: bytes | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    session: Session | None = None
    """Gives the command its directory, `TMPDIR`, `DSH_SESSION_ID` and standing policy."""
    policy: Policy | None = None
    """Replaces the standing policy. A shell that cannot confine takes only full access."""
    max_output_bytes: int | None = None
    relay: Relay | None = None
    """What goes there is not collected. A provider that cannot relay collects as usual."""


@unpacks_first(9)
class Request(NamedTuple):
    """A command with every default and cap applied, as `Shell.resolve` gives it."""

    script: str
    cwd: str
    stdin: bytes | None
    env: Mapping[str, str]
    session: Session | None
    policy: Policy | None
    grace: float
    max_output_bytes: int
    max_spill_bytes: int
    timeout: float = math.inf
    """Seconds. `Shell.run` enforces it, so a provider need not."""
    relay: Relay | None = None


class Output(NamedTuple):
    stdout: Collected
    stderr: Collected


class Denial(NamedTuple):
    """A path that a command seems to have been kept from."""

    action: Literal["read", "write", "connect"]
    path: str
    grant: str | None
    """The narrowest path whose grant would help, if there is one."""
    forbidden: bool = False
    """Whether the user's `deny_write` covers it, so that no grant should be sought."""


@unpacks_first(4)
class Confinement(NamedTuple):
    """The sandbox that a command ran in."""

    mode: SandboxMode
    network: bool
    denied: bool
    """Whether the command seems to have been refused something, whatever its exit code."""
    gaps: tuple[str, ...]
    """The parts of the policy that were not enforced."""
    denials: tuple[Denial, ...] = ()
    offline: bool = False
    """Whether it seems to have called the network directly, and found none."""
    proxied: bool = False
    """Whether it could use the session's proxy."""


@dataclass(frozen=True, slots=True)
class Finished:
    """The facts are independent: a command that traps TERM can time out and exit with 0."""

    code: int | None
    signal: str | None
    """Both this and `code` are `None` if a command timed out before starting, or would not die."""
    stdout: Collected
    stderr: Collected
    sandbox: Confinement | None = None
    """`None` if the command ran unconfined."""
    timed_out: bool = False

    @property
    def output(self) -> str:
        """Standard output, then standard error."""
        return self.stdout.text + self.stderr.text
