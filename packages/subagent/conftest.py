"""A bench with subagents, whose model answers each agent from a script of its own."""

from collections import defaultdict, deque
from contextlib import asynccontextmanager

import anyio
import pytest

from dsh_kernel import Mount
from dsh_launch import NOTICE
from dsh_subagent import SUBAGENT_END, SUBAGENT_START, Subagents, Task
from dsh_subagent_fork_in_process import subagent_fork
from dsh_subagent_registry import SubagentsConfig, subagent_registry
from dsh_subagent_spawn_in_process import subagent_spawn
from dsh_tool_subagent import tool_subagent
from dsh_tool_subagent_control import tool_subagent_control


class Gate:
    """A reply that waits to be let through."""

    def __init__(self, reply="late"):
        self.reply, self.reached, self.open = reply, anyio.Event(), anyio.Event()

    async def __call__(self, request, on_delta):
        self.reached.set()
        await self.open.wait()
        return self.reply


class Family:
    """`scripts[prompt]` holds the replies for the agent that was last given that prompt."""

    gate = Gate

    def __init__(self, bench):
        self.bench, self.agent, self.scope = bench, bench.agent, bench.scope
        self.subagents = bench.scope.get(Subagents)
        self.scripts, self.requests = defaultdict(deque), defaultdict(list)
        self.started, self.ended, self.notices = [], [], []
        self._play = bench.model.stream
        bench.model.stream = self._stream

    async def _stream(self, request, on_delta):
        prompts = [m.text for m in request.messages if m.source.kind == "user"]
        self.requests[prompts[-1]].append(request)
        if script := self.scripts.get(prompts[-1]):
            self.bench.model.replies.appendleft(script.popleft())
        return await self._play(request, on_delta)

    def task(self, prompt, *replies, **options):
        self.scripts[prompt].extend(replies)
        return Task(self.agent, prompt, **options)

    def delegating(self, prompt, *replies, tool="subagent", **arguments):
        """A tool call for a child that will give `replies`."""
        self.scripts[prompt].extend(replies)
        return (tool, {"description": prompt, "prompt": prompt, **arguments})

    async def run(self, prompt, *replies, provider="spawn", **options):
        return (await self.subagents.run(provider, self.task(prompt, *replies, **options)))[1]

    def heard(self, prompt):
        """Everything in the latest request of that prompt's agent."""
        return "\n".join(message.text for message in self.requests[prompt][-1].messages)

    @staticmethod
    async def until(condition):
        while not condition():  # noqa: ASYNC110 - no one event covers every condition
            await anyio.sleep(0.002)


@pytest.fixture
def family(bench):
    @asynccontextmanager
    async def open_family(*mounts, limits=None, resume=None, **settings):
        own = (
            Mount("subagents", subagent_registry, SubagentsConfig(**settings)),
            Mount("spawn", subagent_spawn),
            Mount("fork", subagent_fork),
            Mount("tool-subagent", tool_subagent),
            Mount("control", tool_subagent_control),
        )
        with anyio.fail_after(90):
            async with bench(*own, *mounts, limits=limits, resume=resume) as b:
                made, events = Family(b), b.scope.events
                with (
                    events.on(SUBAGENT_START, made.started.append),
                    events.on(SUBAGENT_END, made.ended.append),
                    events.on(NOTICE, made.notices.append),
                ):
                    yield made
                    await b.handle.dispose()
        started, ended = (sorted(e.child.id for e in each) for each in (made.started, made.ended))
        assert started == ended

    return open_family
