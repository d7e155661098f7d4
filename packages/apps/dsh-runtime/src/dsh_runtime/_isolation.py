"""Refusing a profile that could not keep a service's users apart."""

import sys
from collections.abc import Sequence
from pathlib import Path

from dsh_fs import FileSystem
from dsh_kernel import DshError, Mount, Scope
from dsh_runtime._workspace import is_local
from dsh_sandbox import Sandbox, SandboxPolicy
from dsh_shell import Shell
from dsh_subprocess import Spawn, Subprocess

_WAY_OUT = "If something else keeps users apart, or there is only one, pass isolated=False."


def require_isolable(mounts: Sequence[Mount], profile: Path) -> None:
    """It judges the plan, so that a swap is refused before it has any effect."""
    provided = {mount.plugin.provides for mount in mounts}
    if not is_local(mounts):
        raise _refused(f"{profile} works on another machine, which dsh cannot divide")
    if provided.isdisjoint((FileSystem, Shell, Subprocess)):
        return
    if sys.platform != "linux":
        raise _refused("Isolation needs Linux")
    if not provided >= {Sandbox, SandboxPolicy}:
        raise _refused(f"{profile} has no sandbox. Use a profile that has, such as default")
    for mount in mounts:
        needs = {need.key for need in mount.plugin.needs if not need.optional}
        if mount.plugin.provides in (FileSystem, Shell) and SandboxPolicy not in needs:
            raise _refused(f"[{mount.slot}] is unconfined. Use a confining provider there")


async def prove_isolation(scope: Scope) -> None:
    """Now, so that the service learns of a weak sandbox, and not its user at the first command."""
    if (policies := scope.find(SandboxPolicy)) is None:
        return
    policy = await policies.resolve()
    if not policy.isolated:
        raise _refused("The provider in [sandbox-policy] does not isolate")
    trial = Spawn(("true",), policy.workspace_root, grace=1)
    if gaps := (await scope.get(Sandbox).confine(trial, policy)).gaps:
        raise _refused(f"The sandbox has gaps: {'; '.join(gaps)}")


def _refused(why: str) -> DshError:
    return DshError("CANNOT_ISOLATE", f"{why}. {_WAY_OUT}")
