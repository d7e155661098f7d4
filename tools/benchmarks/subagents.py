"""What an in-process child costs in time and memory, and whether eight run at once."""

import gc
import os
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Awaitable, Callable
from itertools import count
from pathlib import Path

import anyio
from typing_extensions import override

import dsh_harness
from dsh_agent import Agent
from dsh_llm import Adapter, Llm, Message, OnDelta, Reply, Request, Text, ToolCall
from dsh_subagent import Subagents, Task

BUNDLE = Path(__file__).parents[2] / "profiles" / "bundles" / "subagents.toml"
ROUNDS = 40
CHILDREN = 8
THINKING_SECONDS = 1.0


class Model(Adapter):
    """Does what the task says, at once unless that is to think."""

    def __init__(self) -> None:
        self._ids = count()

    @override
    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        task = next(m for m in reversed(request.messages) if m.source.kind != "plugin").text
        if task == "shell":
            arguments = '{"command": "true", "description": "Nothing"}'
            call = ToolCall(id=f"call_{next(self._ids)}", name="bash", arguments=arguments)
            return Reply((call,), "tool-calls")
        if task == "think":
            await anyio.sleep(THINKING_SECONDS)
        return Reply((Text(text="Done."),), "stop")


async def timed(work: Callable[..., Awaitable[object]], *arguments: object) -> float:
    began = time.perf_counter()
    await work(*arguments)
    return time.perf_counter() - began


async def turn(agent: Agent, task: str) -> None:
    agent.followup(Message.from_user(task))
    await agent.when_idle()


async def delegate(subagents: Subagents, agent: Agent, task: str, children: int = 1) -> None:
    async def one() -> None:
        _, result = await subagents.run("spawn", Task(agent, task))
        assert result.stop_reason == "completed", result

    async with anyio.create_task_group() as tasks:
        for _ in range(children):
            tasks.start_soon(one)


async def bytes_per_child(subagents: Subagents, agent: Agent) -> float:
    gc.collect()
    tracemalloc.start()
    await delegate(subagents, agent, "think", CHILDREN)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / CHILDREN


async def measure(subagents: Subagents, agent: Agent) -> None:
    steps, children = [], []
    for _ in range(ROUNDS):
        steps.append(await timed(turn, agent, "shell") - await timed(turn, agent, "answer"))
        children.append(await timed(delegate, subagents, agent, "answer"))
    step, child = statistics.median(steps), statistics.median(children)
    print(
        f"a child's whole life: {child * 1e3:.1f} ms; a sandboxed shell step: {step * 1e3:.1f} ms; "
        f"{child / step:.2f}x (the aim is under 2)"
    )
    size = await bytes_per_child(subagents, agent)
    print(f"peak heap for each live child: {size / 1e3:.0f} kB; 1 MB; {size / 1e6:.2f}x")
    one = await timed(delegate, subagents, agent, "think")
    many = await timed(delegate, subagents, agent, "think", CHILDREN)
    print(f"{CHILDREN} children that think: {many:.2f} s; one: {one:.2f} s; {many / one:.2f}x")


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DSH_HOME"] = f"{folder}/home"
        (workspace := Path(folder, "workspace")).mkdir()
        profile = Path(folder, "delegating.toml")
        profile.write_text(f'extends = ["default", "{BUNDLE}"]')
        async with dsh_harness.open(profile, cwd=workspace) as harness:
            with harness.get(Llm).register_adapter(["instant"], Model()):
                async with harness.agent(model="instant/model") as parent:
                    await measure(harness.get(Subagents), parent.agent)


anyio.run(main)
