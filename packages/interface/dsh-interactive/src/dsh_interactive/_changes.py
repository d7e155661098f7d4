"""What is not committed. git runs through the shell seam, so in the agent's world and sandbox."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from dsh_agent import Agent
from dsh_kernel import DshError
from dsh_shell import Command, Finished, Shell
from dsh_subprocess import Subprocess

_SECONDS = 30
# A repository's own settings can name programs, and looking at it must not run them.
_GIT = "git --no-pager --no-optional-locks -c core.fsmonitor=false -c core.quotepath=false"
# Its settings can also change the prefixes, and one huge file must not crowd out the rest.
_DIFF = (
    "-c core.bigFileThreshold=8m diff --no-color --no-ext-diff --no-textconv --find-renames "
    "--src-prefix=a/ --dst-prefix=b/"
)


class Changes(NamedTuple):
    diff: str
    untracked: list[str]
    """The new files that the diff does not show."""
    is_cut: bool = False
    """Whether the diff was too long, and lacks its middle."""


async def uncommitted(agent: Agent, *, with_new: bool, most_bytes: int) -> Changes:
    """With `with_new`, the diff has untracked files too, and may repeat a staged one at its end.

    Raises `GIT_FAILED`.
    """
    git = _Git(agent, most_bytes)
    untracked = (await git.output("ls-files --others --exclude-standard")).splitlines()
    has_commits = (await git.run("rev-parse --verify --quiet HEAD")).code == 0
    needs_scratch = with_new and (untracked or not has_commits)
    if needs_scratch and (scratch := await git.scratch_index("HEAD" if has_commits else "--empty")):
        diff = await git.output(f"{_DIFF} {'HEAD' if has_commits else ''} --", scratch)
        # A scratch index lacks what `git add --force` brought in.
        staged = await git.output(f"{_DIFF} --cached --diff-filter=A --")
        return Changes(diff + staged, [], git.has_cut)
    diff = await git.output(f"{_DIFF} {'HEAD' if has_commits else '--cached'} --")
    may_have_moves = untracked and has_commits and "\ndeleted file mode " in diff
    if may_have_moves and (scratch := await git.scratch_index("HEAD")):
        names = f"{_DIFF} --diff-filter=R --name-only --relative HEAD --"
        moved = set((await git.output(names, scratch)).splitlines())
        diff = await git.output(f"{_DIFF} --diff-filter=a HEAD --", scratch)
        diff += await git.output(f"{_DIFF} --diff-filter=A HEAD --")
        untracked = [name for name in untracked if name not in moved]
    return Changes(diff, untracked, git.has_cut)


class _Git:
    def __init__(self, agent: Agent, most_bytes: int) -> None:
        self._agent, self._most_bytes = agent, most_bytes
        self.has_cut = False

    async def run(self, arguments: str, env: Mapping[str, str] | None = None) -> Finished:
        command = Command(
            f"{_GIT} {arguments}",
            _SECONDS,
            env=env or {},
            session=self._agent.session,
            max_output_bytes=self._most_bytes,
        )
        return await self._agent.scope.get(Shell).run(command)

    async def output(self, arguments: str, env: Mapping[str, str] | None = None) -> str:
        done = await self.run(arguments, env)
        if done.timed_out or done.code != 0:
            why = f"it took over {_SECONDS} s" if done.timed_out else done.stderr.text.strip()[:500]
            raise DshError(
                "GIT_FAILED", f"The uncommitted changes need git and a repository: {why}"
            )
        self.has_cut |= bool(done.stdout.omitted)
        return done.stdout.text

    async def scratch_index(self, tree: str) -> dict[str, str] | None:
        """The settings for an index that knows untracked files, so that git sees moves to them."""
        temp = await self._agent.scope.get(Subprocess).temp_directory(self._agent.id)
        objects = await self.run("rev-parse --path-format=absolute --git-path objects")
        scratch = {
            "GIT_INDEX_FILE": f"{temp}/index-{os.urandom(6).hex()}",
            "GIT_OBJECT_DIRECTORY": temp,
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": objects.stdout.text.strip(),
        }
        quietly = "-c core.splitIndex=false -c core.hooksPath=/dev/null"
        for step in (f"read-tree {tree}", "add --intent-to-add --ignore-removal :/"):
            if (await self.run(f"{quietly} {step}", scratch)).code != 0:
                return None
        return scratch
