"""Where hooks run, and what keeps them from becoming a way out of the sandbox.

Almost any command can be made to run the workspace's code: a linter loads its plugins, and
`python -c` imports from the working directory. So hooks are confined unless the profile says not.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import NamedTuple

from dsh_fs import FileSystem
from dsh_kernel import Config
from dsh_launch import Launch
from dsh_sandbox import Policy, SandboxMode, SandboxPolicy
from dsh_session import Session, SessionPersistence
from dsh_shell import Shell

_INTERPRETER = r"(ba|z|da)?sh|python[\d.]*|node|bun|deno|ruby|perl|pwsh|uv|run|env|exec"


class HooksConfig(Config):
    file: Path
    """The product's own hooks file. A relative path starts at the profile's folder."""
    sandbox: bool = True
    """`false` runs the hooks with your full rights, whatever confines the agent."""
    text: str | None = None
    """The file's contents, already read and trusted. With it, `file` is not read."""


class World(NamedTuple):
    shell: Shell
    launch: Launch
    fs: FileSystem | None
    policies: SandboxPolicy | None
    logs: SessionPersistence | None

    def transcript(self, session: Session) -> str | None:
        """`None` where the hooks' world cannot see the log."""
        path = self.logs.location(session.id) if self.logs else None
        return self.fs.process_path_from_host_path(path) if path and self.fs else path

    async def policy(
        self, session: Session | None, *, confined: bool, mode: SandboxMode | None = None
    ) -> Policy | None:
        """The session's, and the right to read its log and `$DSH_HOME/hooks`."""
        if not (self.policies and self.shell.sandbox_mode):
            return None
        policy = await self.policies.resolve(session, mode if confined else "danger-full-access")
        wanted = (str(self.launch.home / "hooks"), session and self.transcript(session))
        hidden = [path for path in wanted if path and beneath(path, *policy.deny_read)]
        # In the private home the agent could plant what a guard loads, such as usercustomize.py.
        return replace(policy, allow_read=(*policy.allow_read, *hidden), private=None)


class Script(NamedTuple):
    path: str
    is_program: bool
    """Whether it is run directly, and so must be executable."""


def script_of(command: str, workspace: str, variables: Mapping[str, str]) -> Script | None:
    """The file that a command starts by running, where that can be told without running it."""
    try:
        words = shlex.split(command.replace("$(git rev-parse --show-toplevel)", "."))
    except ValueError:
        return None
    known, is_program = {**variables, "HOME": "~", "PWD": workspace}, True
    for word in words:
        if re.fullmatch(r"-[a-z]*[cem]", word):
            break
        if re.fullmatch(_INTERPRETER, PurePath(word).name):
            is_program = False
        elif not re.match(r"-|\w+=", word):
            path = re.sub(r"\$\{?(\w+)\}?", lambda m: known.get(m[1], m[0]), word.rstrip(";"))
            is_file = "/" in path or (not is_program and "." in path)
            return Script(path, is_program) if is_file and not re.search("[$`<>|&]", path) else None
    return None


def beneath(path: str, *roots: str) -> bool:
    return any(PurePath(path).is_relative_to(root) for root in roots)
