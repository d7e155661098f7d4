"""One step's calls: bodies may overlap, but the log keeps the model's order."""

from collections import deque
from collections.abc import Sequence
from typing import Self

import anyio
from pydantic import ValidationError

from dsh_agent import Agent
from dsh_kernel import task_group
from dsh_llm import Block, Image, Text, ToolCall
from dsh_session import POSITION, ToolCalled, ToolReturned, UserMessage
from dsh_tools import Tool, ToolResult
from dsh_tools_pipeline._call import Call, PipelineConfig, Toolset

_ABORTED = ToolResult.error(
    "ABORTED", "the call was interrupted, and its outcome is unknown. It may have had effects."
)
_NOT_STARTED = ToolResult.error("ABORTED_BEFORE_DISPATCH", "the call was not started.")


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
            self._answer_next(_ABORTED if self._unanswered[0].began else _NOT_STARTED)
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
        block, call.logged = call.block, True
        self._session.append(
            ToolCalled(
                turn=self._turn,
                step=self._step,
                call_id=block.id,
                name=block.name,
                arguments=call.arguments,
                traits=call.traits,
            )
        )

    def _answer_next(self, result: ToolResult) -> None:
        call = self._unanswered[0]
        if not call.logged:
            self._log_call(call)
        try:
            images = (Image(attachment=ref) for ref in result.images)
            content: tuple[Block, ...] = (Text(text=result.text), *images)
            record = ToolReturned.answering(
                call.block, self._turn, self._step, content, result.error_code, result.meta
            )
        except ValidationError:
            self._answer_next(ToolResult.error("INVALID_TOOL_OUTPUT", "the result is not JSON"))
            return
        self._session.append(record)
        self._unanswered.popleft()
        self.results.append(result)
