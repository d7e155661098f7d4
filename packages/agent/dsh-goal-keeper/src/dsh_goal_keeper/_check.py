"""One run of a goal's command, in words for the model and the user."""

from dsh_agent import Agent
from dsh_checkpoint import before_change
from dsh_goal import GoalChecked
from dsh_shell import Shell
from dsh_spill import Spill, on_screen
from dsh_verifier import verify

_BYTES_WITHOUT_SPILL = 8000


async def check(agent: Agent, command: str) -> GoalChecked:
    shell, spill = agent.scope.get(Shell), agent.scope.find(Spill)
    most = None if spill else _BYTES_WITHOUT_SPILL
    await before_change(agent)  # It may format or generate files.
    verdict = await verify(shell, command, session=agent.session, max_output_bytes=most)
    done = verdict.done
    streams = (done.stdout, done.stderr)
    if spill:
        texts = [each.text for each in await spill.fit_streams(agent.session, streams)]
    else:
        texts = [on_screen(each.text).rstrip("\n") for each in streams]
    if done.timed_out:
        texts.append(f"[A check may take {shell.config.max_timeout:g} s: shell.max_timeout.]")
    if not verdict.passed and done.sandbox and (done.sandbox.denied or done.sandbox.offline):
        texts.append("[It ran in the sandbox, which may be why. Only the user can widen that.]")
    output = "\n".join(filter(None, texts)) or "(no output)"
    return GoalChecked(passed=verdict.passed, ending=verdict.ending, output=output)
