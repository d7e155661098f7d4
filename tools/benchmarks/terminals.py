"""What a terminal's send costs, what jobs add to a command, and what idle ones cost."""

import json
import os
import statistics
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

import dsh_harness
from dsh_agent import Agent, AgentOptions, AgentRegistry
from dsh_llm import CallConfig, ToolCall
from dsh_session import SessionHeader
from dsh_tools import Tools

ROUNDS = 60
IDLE_SECONDS = 5
LIVE = {
    "jobs.use": "jobs-local",
    "tool-jobs.use": "tool-jobs",
    "terminals.use": "terminal-bash",
    "tool-terminal.use": "tool-terminal",
}
PLAIN = LIVE | {f"{slot}.enabled": False for slot in ("jobs", "tool-jobs")}


@asynccontextmanager
async def agent_with(settings: dict[str, object]) -> AsyncIterator[Agent]:
    with tempfile.TemporaryDirectory() as cwd:
        async with dsh_harness.open("default", cwd=cwd, set=settings) as harness:
            options = AgentOptions(CallConfig.parse("openai/unused"))
            yield (await harness.get(AgentRegistry).create(options, SessionHeader(cwd=cwd))).agent


async def timed(agent: Agent, name: str, expected: str, **arguments: object) -> float:
    call = ToolCall(id=os.urandom(4).hex(), name=name, arguments=json.dumps(arguments))
    began = time.perf_counter()
    [result] = (await agent.scope.get(Tools).execute(agent, [call])).results
    assert expected in result.text, result.text
    return time.perf_counter() - began


async def idle_cost() -> float:
    began = time.process_time()
    await anyio.sleep(IDLE_SECONDS)
    return time.process_time() - began


def report(what: str, seconds: float, yardstick: str, base: float) -> None:
    print(
        f"{what}: {seconds * 1e3:.2f} ms; {yardstick}: {base * 1e3:.2f} ms; {seconds / base:.2f}x"
    )


async def main() -> None:
    async with agent_with({**PLAIN}) as plain, agent_with({**LIVE}) as live:
        await anyio.sleep(1)
        empty = await idle_cost()
        await timed(live, "terminal_open", "pty-1")
        rounds = [
            (
                await timed(plain, "bash", "hi", command="echo hi"),
                await timed(live, "bash", "hi", command="echo hi"),
                await timed(live, "terminal_send", "\nhi\n", session_id="pty-1", text="echo hi"),
            )
            for _ in range(ROUNDS)
        ]
        one_shot, with_jobs, send = map(statistics.median, zip(*rounds, strict=True))
        report("echo in a terminal (target: under 5x)", send, "sandboxed bash call", one_shot)
        report("bash call with jobs", with_jobs, "without", one_shot)
        for _ in range(5):
            await timed(live, "bash", "started", command="sleep 600", run_in_background=True)
            await timed(live, "terminal_open", "started")
        await anyio.sleep(12)  # At first, dsh looks more often for a port that a job has opened.
        what = f"processor time in {IDLE_SECONDS} s with 5 idle jobs and 6 terminals"
        report(what, await idle_cost(), "with none", empty)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["DSH_HOME"] = home
        anyio.run(main)
