"""/diff. git runs through the shell seam, so in the agent's world and under its sandbox."""

from dsh_agent import Agent
from dsh_kernel import DshError
from dsh_shell import Command, Finished, Shell
from dsh_slash import Frontend

_SECONDS = 30
_MAX_BYTES = 1 << 20
# A repository's own settings can name programs, and looking at it must not run them.
_GIT = "git --no-pager --no-optional-locks -c core.fsmonitor=false -c core.quotepath=false"
_DIFF = "diff --no-color --no-ext-diff --no-textconv"


async def show_changes(frontend: Frontend, _: str) -> None:
    agent = frontend.agent
    untracked = _output(await _git(agent, "ls-files --others --exclude-standard")).splitlines()
    has_commits = (await _git(agent, "rev-parse --verify --quiet HEAD")).code == 0
    diff = _output(await _git(agent, f"{_DIFF} {'HEAD' if has_commits else '--cached'} --"))
    if diff:
        frontend.show_diff(diff)
    if untracked:
        more = f"\n  and {len(untracked) - 50:,} more" if untracked[50:] else ""
        frontend.show("\n  ".join(["Not tracked by git:", *untracked[:50]]) + more)
    if not (diff or untracked):
        frontend.show("Nothing has changed since the last commit.")


async def _git(agent: Agent, arguments: str) -> Finished:
    script = f"{_GIT} {arguments}"
    command = Command(script, _SECONDS, session=agent.session, max_output_bytes=_MAX_BYTES)
    return await agent.scope.get(Shell).run(command)


def _output(done: Finished) -> str:
    if done.timed_out or done.code != 0:
        why = f"it took over {_SECONDS} s" if done.timed_out else done.stderr.text.strip()[:500]
        raise DshError("GIT_FAILED", f"/diff needs git and a repository: {why}")
    return done.stdout.text
