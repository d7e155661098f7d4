"""From settings to the paths of one session's policy."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import Field

from dsh_kernel import Config
from dsh_sandbox import Policy, Sandbox, SandboxMode

CREDENTIAL_STORES = (
    "~/.ssh",
    "~/.gnupg",
    "~/.aws",
    "~/.azure",
    "~/.kube",
    "~/.netrc",
    "~/.npmrc",
    "~/.pypirc",
    "~/.pgpass",
    "~/.vault-token",
    "~/.git-credentials",
    "~/.password-store",
    "~/.docker/config.json",
    "~/.cargo/credentials.toml",
    "~/.config/gcloud",
    "~/.config/gh",
    "~/.config/git/credentials",
    "~/.cache/huggingface/token",
    "~/.local/share/keyrings",
    "~/.codex/auth.json",
    "~/.claude/.credentials.json",
    "~/Library/Keychains",
)
_READABLE_IN_HOME = ("skills", "attachments")


class PolicyConfig(Config):
    mode: SandboxMode = "read-only"
    network: bool = False
    writable_roots: list[str] = Field(default_factory=list)
    deny_read: list[str] = Field(default_factory=list)
    """Hidden beside dsh's home and the usual credential stores."""
    allow_read: list[str] = Field(default_factory=list)
    """Readable after all: one of those, or a path inside one."""


async def surveyed_policy(
    sandbox: Sandbox, config: PolicyConfig, home: Path, workspace: str, temp_directory: str
) -> Policy:
    secrets = [*CREDENTIAL_STORES, str(home), *config.deny_read]
    readable = [*(str(home / name) for name in _READABLE_IN_HOME), *config.allow_read]
    named = [temp_directory, *config.writable_roots, *secrets, *readable]
    survey = await sandbox.survey(workspace, named)
    real = dict(zip(named, survey.paths, strict=True))

    granted = [real[path] for path in config.writable_roots]
    roots = _unique([*granted, *survey.git_roots])
    own = [survey.workspace, real[temp_directory], *roots]
    lifted = {real[path] for path in config.allow_read}
    denied = _unique(real[path] for path in secrets if real[path] not in lifted)
    # A secret that was made readable is still not the agent's to change.
    guarded = [real[path] for path in secrets if _beneath_any(real[path], own) or real[path] in own]
    guarded += [path for path in survey.git_files if path not in granted]
    return Policy(
        mode=config.mode,
        workspace_root=survey.workspace,
        temp_directory=real[temp_directory],
        writable_roots=roots,
        protected=_unique(guarded),
        deny_read=denied,
        allow_read=_unique(
            path
            for path in (*(real[each] for each in readable), *own)
            if _beneath_any(path, denied) and path not in denied
        ),
        network=config.network,
    )


def _beneath_any(path: str, roots: Iterable[str]) -> bool:
    # The world's separator need not be this machine's.
    return any(path.startswith((root.rstrip("/") + "/", root + "\\")) for root in roots)


def _unique(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(paths))
