"""/diff. git runs through the shell seam, so in the agent's world and under its sandbox."""

import os
from collections.abc import Mapping

from dsh_agent import Agent
from dsh_kernel import DshError
from dsh_shell import Command, Finished, Shell
from dsh_slash import Frontend
from dsh_subprocess import Subprocess

_SECONDS = 30
_MAX_BYTES = 1 << 20
# A repository's own settings can name programs, and looking at it must not run them.
_GIT = "git --no-pager --no-optional-locks -c core.fsmonitor=false -c core.quotepath=false"
_DIFF = "diff --no-color --no-ext-diff --no-textconv --find-renames"


async def show_changes(frontend: Frontend, _: str) -> None:
    agent = frontend.agent
    untracked = _output(await _git(agent, "ls-files --others --exclude-standard")).splitlines()
    has_commits = (await _git(agent, "rev-parse --verify --quiet HEAD")).code == 0
    diff = _output(await _git(agent, f"{_DIFF} {'HEAD' if has_commits else '--cached'} --"))
    if untracked and has_commits and "\ndeleted file mode " in diff:
        diff, moved = await _with_moves(agent) or (diff, [])
        untracked = [name for name in untracked if name not in moved]
    if diff:
        frontend.show_diff(diff)
    if untracked:
        more = f"\n  and {len(untracked) - 50:,} more" if untracked[50:] else ""
        frontend.show("\n  ".join(["Not tracked by git:", *untracked[:50]]) + more)
    if not (diff or untracked):
        frontend.show("Nothing has changed since the last commit.")


async def _with_moves(agent: Agent) -> tuple[str, list[str]] | None:
    """The diff, and where files went without `git mv`. A scratch index lets git see those."""
    temp = await agent.scope.get(Subprocess).temp_directory(agent.id)
    objects = await _git(agent, "rev-parse --path-format=absolute --git-path objects")
    scratch = {
        "GIT_INDEX_FILE": f"{temp}/index-{os.urandom(6).hex()}",
        "GIT_OBJECT_DIRECTORY": temp,
        "GIT_ALTERNATE_OBJECT_DIRECTORIES": objects.stdout.text.strip(),
    }
    quietly = "-c core.splitIndex=false -c core.hooksPath=/dev/null"
    for step in ("read-tree HEAD", "add --intent-to-add --ignore-removal ."):
        if (await _git(agent, f"{quietly} {step}", scratch)).code != 0:
            return None
    moved = await _git(agent, f"{_DIFF} --diff-filter=R --name-only --relative HEAD --", scratch)
    changed = await _git(agent, f"{_DIFF} --diff-filter=a HEAD --", scratch)
    added = await _git(agent, f"{_DIFF} --diff-filter=A HEAD --")
    return _output(changed) + _output(added), _output(moved).splitlines()


async def _git(agent: Agent, arguments: str, env: Mapping[str, str] | None = None) -> Finished:
    command = Command(
        f"{_GIT} {arguments}",
        _SECONDS,
        env=env or {},
        session=agent.session,
        max_output_bytes=_MAX_BYTES,
    )
    return await agent.scope.get(Shell).run(command)


def _output(done: Finished) -> str:
    if done.timed_out or done.code != 0:
        why = f"it took over {_SECONDS} s" if done.timed_out else done.stderr.text.strip()[:500]
        raise DshError("GIT_FAILED", f"/diff needs git and a repository: {why}")
    return done.stdout.text
