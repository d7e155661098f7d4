"""One step's calls: bodies may overlap, but the log keeps the model's order."""

from collections import deque
from collections.abc import Sequence
from typing import Self

import anyio

from dsh_agent import Agent
from dsh_kernel import task_group
from dsh_llm import ToolCall
from dsh_session import POSITION, UserMessage
from dsh_tools import Tool, ToolResult
from dsh_tools_pipeline._call import Call, PipelineConfig, Toolset


class BatchRun:
    """Leaving its `with` block answers whichever calls are still open."""

    def __init__(self, agent: Agent, blocks: Sequence[ToolCall], config: PipelineConfig) -> None:
        self.results: list[ToolResult] = []
        self._session = agent.session
        self._turn, self._step, *_ = agent.session.project(POSITION)
        self._unanswered = deque(Call(agent, block, config) for block in blocks)
        self._pool = anyio.Semaphore(config.max_parallel, fast_acquire=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._unanswered:
            self._answer_next(self._unanswered[0].interrupted)
        for result in self.results:
            for message in result.context:
                self._session.append(UserMessage(message=message))

    async def run(self, toolset: Toolset, refusal: ToolResult | None) -> None:
        async with task_group() as bodies:
            for call in list(self._unanswered):
                alone = not call.may_overlap(toolset)
                while alone and self._unanswered[0] is not call:
                    await self._finish_next()
                await self._pool.acquire()
                call.identify(toolset)
                self._log_call(call)
                call.result = refusal
                tool = None if refusal else await call.admit(toolset)
                if tool:
                    await self._session.flush()
                bodies.start_soon(self._run_body, call, tool)
                if alone:
                    await self._finish_next()
            while self._unanswered:
                await self._finish_next()

    async def _run_body(self, call: Call, tool: Tool | None) -> None:
        if tool:
            await anyio.lowlevel.checkpoint_if_cancelled()
            await call.run(tool)
        self._pool.release()
        call.finished.set()

    async def _finish_next(self) -> None:
        await self._unanswered[0].finished.wait()
        self._answer_next(await self._unanswered[0].review())

    def _log_call(self, call: Call) -> None:
        call.logged = True
        self._session.append(call.record(self._turn, self._step))

    def _answer_next(self, result: ToolResult) -> None:
        call = self._unanswered[0]
        if not call.logged:
            self._log_call(call)
        result, record = call.answer(result, self._turn, self._step)
        self._session.append(record)
        self._unanswered.popleft()
        self.results.append(result)
