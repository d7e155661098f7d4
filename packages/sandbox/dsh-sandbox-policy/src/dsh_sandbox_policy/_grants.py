"""Single paths that one command asks for, and what each would expose."""

from collections.abc import Sequence
from dataclasses import replace

from dsh_kernel import DshError
from dsh_sandbox import Policy, Sandbox, Widened
from dsh_sandbox_policy._paths import is_within

_RUN_BY_THE_USER = (
    *(".bashrc", ".bash_profile", ".bash_login", ".profile", ".zshrc", ".zshenv", ".zprofile"),
    *(".gitconfig", ".config", ".local/bin", "bin", ".cargo/bin", "go/bin", ".ssh", ".dsh"),
    *(".claude", ".codex", ".vimrc", ".pyenv", ".nvm", ".rustup"),
)
_RUN_BY_THE_SYSTEM = ("/bin", "/etc", "/lib", "/opt", "/sbin", "/usr")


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
        if policy.private and policy.private.root and is_within(real[path], [policy.private.root]):
            raise _invalid(
                f"{real[path]} holds other sessions' private files, so no grant opens it"
            )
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
    if policy.private:  # The project's own cache stands where the user's files are.
        kept = (*policy.private.kept, *(p for p in readable if is_within(p, policy.private.caches)))
        wider = replace(wider, private=policy.private._replace(kept=kept))
    exposes = [_reading(path, policy) for path in readable]
    exposes += [_writing(path, policy, survey.git_files) for path in writable]
    return Widened(wider, exposes, readable, writable)


def _reading(path: str, policy: Policy) -> str:
    if not is_within(path, policy.deny_read):
        return f"It can read {path}, which is not among the hidden secrets."
    return (
        f"It can read {path}, which is hidden because it may hold secrets. What it reads can "
        "reach the model's vendor and any allowed host."
    )


def _writing(path: str, policy: Policy, git_files: Sequence[str]) -> str:
    said = f"It can change or delete {path} and anything in it."
    if is_within(path, git_files):
        return f"{said} Git obeys this, so it can make your next git command run any program."
    if is_within(path, policy.deny_read):
        said += " It can also read it, though it is hidden because it may hold secrets."
    if is_within(path, [policy.workspace_root]):
        return said
    obeyed = [*(f"{policy.home}/{name}" for name in _RUN_BY_THE_USER), *_RUN_BY_THE_SYSTEM]
    is_obeyed = is_within(path, obeyed) or any(is_within(each, [path]) for each in obeyed)
    if is_obeyed or is_within(path, policy.deny_read):
        said += " Programs outside the sandbox obey what is there, so this is near to full access."
    elif policy.private and is_within(path, policy.private.caches):
        said += " This is your real cache, so what it puts there can run in your other projects."
    return f"{said} This is outside the workspace, so undo cannot bring it back."


def _invalid(message: str) -> DshError:
    return DshError("INVALID_ARGS", message)
