"""Commands in an attempt's workspace. They are confined as the agent is: it may have planted
anything there."""

from base64 import b64decode
from pathlib import Path
from typing import NamedTuple

from dsh_kernel import DshError
from dsh_sandbox import Policy
from dsh_shell import Shell
from dsh_verifier import Verdict, verify

MAX_PATCH_BYTES = 24 << 20

# The store is apart from the workspace's own repository, in which the agent may commit or reset.
# With no session, $TMPDIR is not the agent's, so a sandbox keeps the agent from writing there.
# git enters a nested repository only if the index has a path in it, so `open_nested` makes one up.
_PRELUDE = """
set -eo pipefail
unset ${!GIT_@}
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
store() { git --git-dir="$TMPDIR/batch.git" --work-tree=. -c core.excludesFile= "$@"; }
open_nested() {
  local path blob=e69de29bb2d1d6434b8b29ae775ad8c2e48c5391 opened=
  store ls-files -z --others --exclude-standard -- '*/' >"$TMPDIR/batch.git/nested"
  while IFS= read -rd '' path; do
    store update-index --add --cacheinfo 100644 $blob "$path.dsh-absent"; opened=yes
  done <"$TMPDIR/batch.git/nested"
  [ -z "$opened" ] || open_nested
}
add() { open_nested; store add --all --ignore-errors || [ $? = 1 ]; }
[ -d "$TMPDIR/batch.git" ] || git init -q --bare --template= "$TMPDIR/batch.git"
"""
_RECORD = """
add
if [ -d .git ]; then
  git ls-files -z --cached --ignored --exclude-standard |
    store update-index -z --add --remove --stdin
fi
store write-tree
"""
# As base64, because a shell's output is text and a patch may be in any encoding.
_DIFF = "add; store diff --cached --binary --no-renames $BASELINE | base64"


class Commands(NamedTuple):
    shell: Shell
    local: Path | None
    """The workspace, if it is on this machine."""
    policy: Policy | None = None
    """In place of the shell's standing one."""

    async def run(self, script: str, max_output_bytes: int | None = None, **env: str) -> Verdict:
        return await verify(
            self.shell, script, max_output_bytes=max_output_bytes, env=env, policy=self.policy
        )

    async def baseline(self) -> str:
        """Record the files as they are now. An empty workspace needs no record."""
        return "" if self._is_empty() else (await self._git(_RECORD)).strip()

    async def patch(self, baseline: str) -> bytes:
        if not baseline and self._is_empty():
            return b""
        return b64decode(await self._git(_DIFF, BASELINE=baseline))

    def _is_empty(self) -> bool:
        return self.local is not None and not any(self.local.iterdir())

    async def _git(self, script: str, **env: str) -> str:
        verdict = await self.run(_PRELUDE + script, MAX_PATCH_BYTES * 7 // 5, **env)
        done = verdict.done
        if not verdict.passed:
            raise DshError(
                "PATCH_FAILED", f"git made no patch ({verdict.ending}): {done.stderr.text}"
            )
        if done.stdout.omitted:
            remedy = "List what is generated in the workspace's .gitignore."
            raise DshError(
                "PATCH_FAILED", f"The patch is over {MAX_PATCH_BYTES >> 20} MiB. {remedy}"
            )
        return done.stdout.text
