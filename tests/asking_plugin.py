"""Asks as the network does, whether or not a turn runs.

A test writes a host or a port to the file `ask`, and removes it to withdraw the question. The
answers are added to the file `answers`.
"""

import anyio

from dsh_agent import AGENT_CREATED
from dsh_approval import Approval, ApprovalRequest
from dsh_kernel import Events, plugin, task_group
from dsh_launch import Launch


@plugin
async def asking(approval: Approval, launch: Launch, events: Events):
    wish, answers = launch.cwd / "ask", launch.cwd / "answers"

    async def put(agent, what, done):
        tool, key = ("port", "port") if what.isdigit() else ("network", "host")
        request = ApprovalRequest(
            *(agent, tool, "made-up", {key: what}, f"A command wants {what}.", what),
            widens_sandbox=True,
            portable=tool == "network",
            between_turns=True,
        )
        answer = await approval.request(request)
        wish.unlink()
        with answers.open("a") as file:
            print(answer.outcome, file=file)
        done.cancel()

    async def watch(agent):
        while True:
            if wish.exists() and (what := wish.read_text().strip()):
                async with task_group() as question:
                    question.start_soon(put, agent, what, question.cancel_scope)
                    while wish.exists():  # noqa: ASYNC110
                        await anyio.sleep(0.02)
                    question.cancel_scope.cancel()
            await anyio.sleep(0.02)

    async def follow(agent, rest):
        await rest(agent)
        tasks.start_soon(watch, agent)

    async with task_group() as tasks:
        with events.around(AGENT_CREATED, follow):
            yield
        tasks.cancel_scope.cancel()
