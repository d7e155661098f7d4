"""The calls that a running tool makes. They arrive one by one, and end in any order."""

from contextlib import AsyncExitStack
from itertools import count

import anyio

from dsh_kernel import DshError
from dsh_llm import ToolCall
from dsh_session import InnerCalled, InnerReturned, StepStarted, ToolCalled
from dsh_tools import Invocation, ToolResult
from dsh_tools_pipeline._call import Call, PipelineConfig, Toolset, shortened

_MAX_LOGGED_CHARS = 24_000
"""Of one result. No request is rebuilt from it, and one step may have a thousand."""


class InnerCalls:
    def __init__(self, outer: Invocation, toolset: Toolset, config: PipelineConfig) -> None:
        self._outer, self._toolset, self._config = outer, toolset, config
        self._session = outer.agent.session
        self._parent, logged = _record_of(outer)
        self._position = logged.turn, logged.step
        self._numbers = count(1)
        self._queue = anyio.Lock(fast_acquire=True)
        """Held until a call is admitted, so that policy sees one at a time, and in order."""
        self._pool = anyio.Semaphore(config.max_parallel, fast_acquire=True)

    async def make(self, name: str, arguments: str) -> ToolResult:
        call_id = f"{self._outer.call_id}.{next(self._numbers)}"
        block = ToolCall(id=call_id, name=name, arguments=arguments)
        call = Call(self._outer.agent, block, self._config, self._outer)
        async with AsyncExitStack() as places:
            try:
                async with self._queue:
                    alone = not call.may_overlap(self._toolset)
                    for _ in range(self._config.max_parallel if alone else 1):
                        await places.enter_async_context(self._pool)
                    self._log_call(call)
                    tool = await call.admit(self._toolset)
                if tool:
                    await self._session.flush()
                    await anyio.lowlevel.checkpoint_if_cancelled()
                    await call.run(tool)
                result = await call.review()
            except BaseException:
                if call.logged:
                    self._log_result(call, call.interrupted)
                raise
            return self._log_result(call, result)

    def _log_call(self, call: Call) -> None:
        call.identify(self._toolset)
        record = call.record(*self._position)
        self._session.append(InnerCalled(parent=self._parent, **dict(record)))
        call.logged = True

    def _log_result(self, call: Call, result: ToolResult) -> ToolResult:
        brief = shortened(result, _MAX_LOGGED_CHARS)
        logged, record = call.answer(brief, *self._position)
        self._session.append(InnerReturned(parent=self._parent, **dict(record)))
        return result if logged is brief else logged


def _record_of(call: Invocation) -> tuple[int, ToolCalled]:
    for event in reversed(call.agent.session.events):
        match record := event.record:
            case ToolCalled(call_id=call.call_id, name=call.name):
                return event.seq, record
            case StepStarted():
                break
    raise DshError("NO_INNER_CALLS", f"{call.name} is not a running call of this step")
