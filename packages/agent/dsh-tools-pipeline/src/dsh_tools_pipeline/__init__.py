"""The path of every tool call: policy, approval, guards, a deadline, and one logged result."""

import inspect
import re
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

from typing_extensions import override

from dsh_agent import Agent
from dsh_kernel import SWAP, DshError, Events, Registry, provider, registration
from dsh_llm import ToolCall, ToolSpec
from dsh_tools import Batch, Guard, InnerCall, Invocation, Tool, ToolResult, Tools
from dsh_tools_pipeline._batch import BatchRun
from dsh_tools_pipeline._call import PipelineConfig, Toolset
from dsh_tools_pipeline._gate import SwapGate

T = TypeVar("T")

# Vendors refuse a whole request for one name outside this.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Pipeline(Tools):
    def __init__(
        self, config: PipelineConfig, gate: SwapGate, parent: "Pipeline | None" = None
    ) -> None:
        self._config = config
        self._gate = gate
        self._parent = parent
        self._tools = Registry[Tool]("DUPLICATE_TOOL")
        self._giving_way = Registry[Tool]("DUPLICATE_TOOL")
        self._guards: list[Guard] = []
        self._filters: list[Callable[[str], bool]] = []

    @override
    def layer(self) -> "Pipeline":
        return Pipeline(self._config, self._gate, self)

    @override
    def register(self, tool: Tool) -> AbstractContextManager[None]:
        if not _NAME.fullmatch(tool.spec.name):
            message = f'The tool name "{tool.spec.name}" must match {_NAME.pattern}.'
            raise DshError("INVALID_TOOL_NAME", message)
        return (self._giving_way if tool.gives_way else self._tools).add(tool.spec.name, tool)

    @override
    def guard(self, guard: Guard) -> AbstractContextManager[None]:
        if inspect.iscoroutinefunction(guard):
            raise TypeError("A guard cannot be async. To await, listen to PRE_EXECUTE instead")
        return _listed(self._guards, guard)

    @override
    def restrict(
        self, *, allow: Collection[str] | None = None, deny: Collection[str] = ()
    ) -> AbstractContextManager[None]:
        return _listed(
            self._filters, lambda name: name not in deny and (allow is None or name in allow)
        )

    @override
    async def schemas(self) -> tuple[ToolSpec, ...]:
        async with self._gate.passing():
            return tuple(tool.spec for _, tool in sorted(self._visible().items()))

    @override
    async def execute(
        self, agent: Agent, calls: Sequence[ToolCall], *, refusal: ToolResult | None = None
    ) -> Batch:
        with BatchRun(agent, calls, self._config) as batch:
            async with self._gate.passing():
                await batch.run(Toolset(self._visible, self._all_guards), refusal)
        return Batch(batch.results)

    @override
    def within(self, outer: Invocation) -> InnerCall:
        from dsh_tools_pipeline._inner import InnerCalls

        # The outer call already keeps swaps away.
        return InnerCalls(outer, Toolset(self._visible, self._all_guards), self._config).make

    def _visible(self) -> dict[str, Tool]:
        """Restrictions hide what a layer inherits, or at the root its own tools."""
        own = self._giving_way.flattened() | self._tools.flattened()
        offered = self._parent._visible() if self._parent else own
        for allows in self._filters:
            offered = {name: tool for name, tool in offered.items() if allows(name)}
        return offered | own if self._parent else offered

    def _all_guards(self) -> list[Guard]:
        return [*(self._parent._all_guards() if self._parent else ()), *self._guards]


@registration
def _listed(entries: list[T], entry: T) -> Iterator[None]:
    entries.append(entry)
    try:
        yield
    finally:
        entries.remove(entry)


def _after_a_crash(call: Invocation) -> str | None:
    """The plugin that crashed may have been a guard, so nothing in its scope runs without it."""
    crashes = call.agent.scope.crashes
    return f"{crashes[0]}. No tool of this agent runs until dsh restarts" if crashes else None


@provider(Tools)
async def tools_pipeline(config: PipelineConfig, events: Events) -> AsyncIterator[Tools]:
    gate = SwapGate()
    tools = Pipeline(config, gate)
    with events.around(SWAP, gate.around_swap), tools.guard(_after_a_crash):
        yield tools
