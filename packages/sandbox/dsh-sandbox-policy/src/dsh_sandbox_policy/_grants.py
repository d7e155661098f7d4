"""Single paths that one command asks for, and what each would expose."""

from collections.abc import Sequence
from dataclasses import replace

from dsh_kernel import DshError
from dsh_sandbox import Policy, Sandbox, Widened
from dsh_sandbox_policy._paths import is_within


async def widened(
    sandbox: Sandbox,
    policy: Policy,
    reads: Sequence[str],
    writes: Sequence[str],
    deny_write: Sequence[str],
) -> Widened:
    named = [*reads, *writes, *deny_write]
    survey = await sandbox.survey(policy.workspace_root, named)
    real = dict(zip(named, survey.paths, strict=True))
    for path in (*reads, *writes):
        if path in survey.missing:
            raise _invalid(
                f"{real[path]} does not exist. Name a file or directory that does, "
                "or first make a file in it with the write tool"
            )
    for path in writes:
        if is_within(real[path], (real[each] for each in deny_write)):
            raise _invalid(f"the user's deny_write covers {real[path]}, so leave it as it is")
    readable, writable = [real[path] for path in reads], [real[path] for path in writes]
    hidden = [path for path in policy.deny_read if path not in (*readable, *writable)]
    # What was hidden and is now readable is still not the agent's to change.
    guarded = dict.fromkeys([*policy.protected, *(p for p in readable if p in policy.deny_read)])
    wider = replace(
        policy,
        granted=(*policy.granted, *writable),
        protected=tuple(path for path in guarded if path not in writable),
        deny_read=tuple(hidden),
        allow_read=(*policy.allow_read, *(path for path in readable if is_within(path, hidden))),
    )
    exposes = [_reading(path, policy) for path in readable]
    exposes += [_writing(path, policy, survey.git_files) for path in writable]
    return Widened(wider, exposes)


def _reading(path: str, policy: Policy) -> str:
    if not is_within(path, policy.deny_read):
        return f"It can read {path}, as it could before."
    return (
        f"It can read {path}, which is hidden because it may hold secrets. What it reads can "
        "reach the model's vendor and any allowed host."
    )


def _writing(path: str, policy: Policy, git_files: Sequence[str]) -> str:
    said = f"It can change or delete {path} and anything in it."
    if is_within(path, git_files):
        return f"{said} Git obeys this, so it can make your next git command run any program."
    if is_within(path, policy.deny_read):
        return f"{said} It can also read it, though it is hidden because it may hold secrets."
    if is_within(policy.home, [path]):
        return f"{said} That includes your shell's start-up files, so this is near to full access."
    if not is_within(path, [policy.workspace_root]):
        return f"{said} This is outside the workspace, so undo cannot bring it back."
    return said


def _invalid(message: str) -> DshError:
    return DshError("INVALID_ARGS", message)
