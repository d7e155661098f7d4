"""From settings to the paths of one session's policy."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dsh_sandbox import Policy, PrivateFolders, Sandbox, Survey
from dsh_sandbox_policy._config import PolicyConfig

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
    "~/.dsh/checkpoints",  # On a remote machine, whose home is not ours.
    "~/.dsh/credentials.json",
    "~/.dsh/worktrees",
    "~/.dsh/sandbox",
    "~/.dsh/kept",
    "~/.mozilla",
    "~/.config/chromium",
    "~/.config/google-chrome",
    "~/.codex/auth.json",
    "~/.claude/.credentials.json",
    "~/Library/Keychains",
)
_READABLE_IN_HOME = ("skills", "attachments")


async def surveyed_policy(
    sandbox: Sandbox,
    config: PolicyConfig,
    home: Path,
    warn: Callable[[str], None],
    workspace: str,
    temp_directory: str,
    git_within: str | None = None,
) -> Policy:
    """With `git_within`, a worktree's repository stays shut if it lies elsewhere."""
    # Keys and stores are named apart, to stay hidden when the rest of the home is opened.
    apart = [str(home / name) for name in ("credentials.json", "sandbox")]
    secrets = [*CREDENTIAL_STORES, str(home), *apart, *config.deny_read]
    shared = [str(home / name) for name in _READABLE_IN_HOME]
    chosen = [*config.writable_roots, *secrets, *shared, *config.allow_read, *config.deny_write]
    named = _unique([temp_directory, "~", str(home), *chosen])
    survey = await sandbox.survey(workspace, named)
    if git_within:
        near = [path for path in survey.git_roots if is_within(path, [git_within])]
        survey = survey._replace(git_roots=near)
    real = dict(zip(named, survey.paths, strict=True))
    writable = [survey.workspace, *survey.git_roots, *(real[p] for p in config.writable_roots)]
    links = _Links(real, dict(zip(named, survey.links, strict=True)), writable, warn)
    links.warn_of_replaceable(secrets)
    links.warn_of_unguarded(config.deny_write)

    granted = links.trusted("writable_roots", config.writable_roots)
    lifted = links.trusted("allow_read", config.allow_read)
    roots = _unique([*granted, *survey.git_roots])
    own = [survey.workspace, real[temp_directory], *roots]
    denied = _unique(real[path] for path in secrets if real[path] not in lifted)
    readable = [*links.trusted("allow_read", shared), *lifted, *own]
    # A secret that was made readable is still not the agent's to change.
    guarded = [real[path] for path in secrets if is_within(real[path], own)]
    guarded += [path for path in survey.git_files if path not in granted]
    guarded += [real[path] for path in config.deny_write]
    return Policy(
        mode=config.mode,
        workspace_root=survey.workspace,
        temp_directory=real[temp_directory],
        writable_roots=roots,
        protected=_unique(guarded),
        deny_read=denied,
        allow_read=_unique(p for p in readable if is_within(p, denied) and p not in denied),
        network=config.network,
        home=real["~"],
        private=_private(survey, real[str(home)], real[temp_directory], lifted),
        deny_write=_unique(real[path] for path in config.deny_write),
    )


def session_store(root: str, temp_directory: str) -> str:
    """The temp directory's last two names are those of the harness and of the session."""
    return "/".join([root, "sessions", *temp_directory.split("/")[-2:]])


def _private(
    survey: Survey, home: str, temp_directory: str, lifted: Sequence[str]
) -> PrivateFolders | None:
    if not survey.private:
        return None
    temp, folders, caches, kept = survey.private
    # Linked worktrees share the caches of their repository's main checkout.
    project = next(iter(survey.git_roots), survey.workspace).removesuffix("/.git")
    name = re.sub(r"[^\w.-]", "_", project.rpartition("/")[2], flags=re.ASCII)[:40]
    digest = hashlib.sha256(project.encode(errors="surrogatepass")).hexdigest()[:16]
    root = f"{survey.dsh_home or home}/sandbox"
    return PrivateFolders(
        session_store(root, temp_directory),
        f"{root}/caches/{name}-{digest}",
        "".join(temp),
        tuple(folders),
        # The user's own cache stays in sight if allow_read names it.
        tuple(path for path in caches if path not in lifted),
        (*kept, *lifted),
        root,
    )


class _Links(NamedTuple):
    """An earlier session may have made any link that lies where agents write."""

    real: Mapping[str, str]
    followed: Mapping[str, Sequence[str]]
    writable: list[str]
    warn: Callable[[str], None]

    def trusted(self, setting: str, paths: Iterable[str]) -> list[str]:
        kept = []
        for path in paths:
            if link := self._replaceable(path):
                self.warn(
                    f"The sandbox ignores {path} in {setting}: {link} is a link that an agent "
                    f"could have made. If you mean {self.real[path]}, list that."
                )
            else:
                kept.append(self.real[path])
        return kept

    def warn_of_replaceable(self, secrets: Iterable[str]) -> None:
        links = {path: self._replaceable(path) for path in secrets}
        firm = [self.real[path] for path, link in links.items() if not link]
        for path, link in links.items():
            if link and not is_within(self.real[path], firm):
                self.warn(
                    f"{self.real[path]} is hidden only while the link {link} leads there, and an "
                    "agent can change that link. Add the real path to deny_read."
                )

    def warn_of_unguarded(self, deny_write: Iterable[str]) -> None:
        for path in deny_write:
            if link := self._replaceable(path):
                self.warn(
                    f"deny_write guards {self.real[path]}, but an agent can replace the link "
                    f"{link} that leads there. List the directory that holds the link."
                )

    def _replaceable(self, path: str) -> str | None:
        return next((link for link in self.followed[path] if is_within(link, self.writable)), None)


def is_within(path: str, roots: Iterable[str]) -> bool:
    # The world's separator need not be this machine's.
    return any(
        path == root or path.startswith((root.rstrip("/") + "/", root + "\\")) for root in roots
    )


def _unique(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(paths))
