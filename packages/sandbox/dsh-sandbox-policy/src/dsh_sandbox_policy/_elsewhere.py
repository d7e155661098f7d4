"""Guards for a session that works elsewhere than in the harness's workspace."""

from dsh_kernel import DshError
from dsh_sandbox import Sandbox
from dsh_sandbox_policy._config import PolicyConfig
from dsh_sandbox_policy._paths import is_within
from dsh_session import SessionHeader


async def carried_over(
    sandbox: Sandbox, config: PolicyConfig, home: str, header: SessionHeader | None
) -> PolicyConfig:
    """What the settings guard as seen from `home`, the harness's workspace, stays guarded.

    In a worktree, so does the copy of whatever is guarded in the checkout.
    """
    if not (header and header.cwd and (header.cwd != home or header.worktree)):
        return config
    if not (config.deny_read or config.deny_write):
        return config
    origin = header.worktree
    if header.cwd != home:
        await _require_visible(sandbox, config, home, origin.workspace if origin else header.cwd)
    guards = {"deny_read": list(config.deny_read), "deny_write": list(config.deny_write)}
    for start in dict.fromkeys([home, origin.workspace if origin else home]):
        for key, paths in guards.items():
            for path in (await sandbox.survey(start, getattr(config, key))).paths:
                copy = origin and origin.counterpart(path, header.cwd)
                paths += [path, copy] if copy and copy != header.cwd else [path]
    return config.model_copy(update=guards)


async def _require_visible(sandbox: Sandbox, config: PolicyConfig, home: str, place: str) -> None:
    """A session's own workspace is always open to it, so a hidden one must not become that."""
    opened = [home, *config.allow_read, *config.writable_roots]
    real, *paths = (await sandbox.survey(home, [place, *opened, *config.deny_read])).paths
    open_around = [path for path in paths[: len(opened)] if is_within(real, [path])]
    for hidden in paths[len(opened) :]:
        if is_within(real, [hidden]) and not any(is_within(p, [hidden]) for p in open_around):
            raise DshError(
                "WORKSPACE_HIDDEN",
                f"That session works in {place}, which deny_read hides from {home}. "
                "Open it from its own workspace.",
            )
