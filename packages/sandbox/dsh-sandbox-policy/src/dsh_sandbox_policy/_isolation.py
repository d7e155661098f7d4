"""The policy for one of a service's users, who sees the system's programs and their own files.

Other users come and go, so it names what may be seen, and not what is theirs. It holds only on the
harness's own machine.
"""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from anyio import to_thread
from typing_extensions import override

from dsh_kernel import DshError
from dsh_launch import Launch, current_directory
from dsh_sandbox import MODES, Policy, Sandbox, SandboxMode, Widened
from dsh_sandbox_policy import SessionPolicies
from dsh_sandbox_policy._config import PolicyConfig
from dsh_sandbox_policy._paths import is_within, surveyed_policy
from dsh_session import Session

_SYSTEM = (
    *("/bin", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/nix", "/proc", "/sbin"),
    *("/sys", "/usr"),
)
_NEEDED = (*_SYSTEM, "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/local/bin", "/usr/share")


class IsolatedPolicies(SessionPolicies):
    """Whoever approves is one of a service's users, so no answer opens what is another's."""

    @override
    def mode(self, session: Session | None = None) -> SandboxMode:
        # A stored session may have had more, before it was brought here.
        return min(super().mode(session), "workspace-write", key=MODES.index)

    @override
    def set_mode(self, session: Session, mode: SandboxMode) -> None:
        _require_confined(mode)
        super().set_mode(session, mode)

    @override
    async def resolve(
        self, session: Session | None = None, mode: SandboxMode | None = None
    ) -> Policy:
        _require_confined(mode)
        return await super().resolve(session, mode)

    @override
    async def widened(self, policy: Policy, reads: Sequence[str], writes: Sequence[str]) -> Widened:
        real = (await self._sandbox.survey(policy.workspace_root, [*reads, *writes])).paths
        _require_own(policy, real)
        return await super().widened(policy, reads, writes)


async def isolated_policy(
    sandbox: Sandbox,
    config: PolicyConfig,
    launch: Launch,
    warn: Callable[[str], None],
    workspace: str,
    temp_directory: str,
) -> Policy:
    _require_confined(config.mode)
    if config.network:
        raise _refused("network = true would open this machine's loopback. Use allow_hosts")
    home, cwd, user = str(launch.home), str(launch.cwd), launch.home / "user"
    for folder in (launch.home, user):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    services = [os.path.realpath(path) for path in ("/usr/src", *_service_folders())]
    python = os.path.realpath(sys.base_prefix)
    holds_more = any(is_within(path, [python]) for path in (*services, home, cwd))
    secret = await to_thread.run_sync(list, _not_for_everyone("/etc"))
    settings = {
        "deny_read": [*config.deny_read, *_hidden(services, cwd), *secret],
        "allow_read": [*config.allow_read, *([] if holds_more else [python])],
        "writable_roots": [*config.writable_roots, str(user)],
    }
    config = config.model_copy(update=settings)
    policy = await surveyed_policy(
        sandbox, config, launch.home, warn, workspace, temp_directory, git_within=cwd
    )
    if not is_within(policy.workspace_root, [cwd, f"{home}/worktrees"]):
        raise _refused(f"that session works in {workspace}. Open it from there")
    for path in (cwd, home, os.path.dirname(policy.temp_directory)):
        _require_neighbours_hidden(policy, path)
    return replace(policy, isolated=True, home=str(user), private=None)


def _require_confined(mode: SandboxMode | None) -> None:
    if mode == "danger-full-access":
        raise _refused("nothing runs with danger-full-access. Stay in workspace-write")


def _require_own(policy: Policy, paths: Iterable[str]) -> None:
    """A grant may make the user's own files writable under `read-only`, and no more."""
    own = [policy.workspace_root, policy.temp_directory, *policy.writable_roots]
    guarded = [*policy.protected, *(path for path in policy.deny_read if is_within(path, own))]
    for path in paths:
        if not is_within(path, own) or is_within(path, guarded):
            raise _refused(f"no grant opens {path}. Work with what is in the workspace")


def _service_folders() -> list[str]:
    return [os.path.expanduser("~"), str(current_directory() or "/")]


def _hidden(services: Iterable[str], workspace: str) -> list[str]:
    with os.scandir("/") as entries:
        top = [each.path for each in entries if not (each.path in _SYSTEM or each.is_symlink())]
    # An image often keeps its service in /usr/src/app, and a daemon's home may be /usr/sbin.
    among_the_system = [
        path
        for path in services
        if is_within(path, _SYSTEM)
        and not is_within(path, [workspace])
        and not any(is_within(each, [path]) for each in _NEEDED)
    ]
    return [*sorted(top), *among_the_system]


def _not_for_everyone(folder: str) -> Iterator[str]:
    """Such as a service's file of keys. Commands have its account, which may be root's."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda each: each.name):
            with suppress(FileNotFoundError):
                mode = entry.stat(follow_symlinks=False).st_mode
                if not mode & stat.S_IROTH:
                    yield entry.path
                elif stat.S_ISDIR(mode):
                    yield from _not_for_everyone(entry.path)


def _require_neighbours_hidden(policy: Policy, path: str) -> None:
    """What lies beside a user's folder is most likely the next user's."""
    if is_within(parent := os.path.dirname(path), [policy.workspace_root]):
        return
    opened = (*policy.allow_read, *policy.writable_roots)
    denied, allowed = (
        max((len(root) for root in roots if is_within(parent, [root])), default=0)
        for roots in (policy.deny_read, opened)
    )
    if denied <= allowed:
        raise _refused(
            f"{parent} must be hidden, as it holds {path}. Keep users' folders in a place such as "
            "/srv/NAME, which neither allow_read nor writable_roots opens"
        )


def _refused(why: str) -> DshError:
    return DshError("CANNOT_ISOLATE", f"This harness is isolated, so {why}.")
