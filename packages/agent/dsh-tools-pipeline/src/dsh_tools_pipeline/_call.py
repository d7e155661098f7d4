"""The three stages of one call. None raises: a failure is the call's result."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import anyio
from pydantic import Field, ValidationError
from pydantic_core import from_json, to_json

from dsh_agent import Agent
from dsh_approval import Approval, ApprovalRequest, require_approval
from dsh_kernel import Config, DshError, describe
from dsh_llm import Block, Image, Text, ToolCall
from dsh_session import ToolCalled, ToolReturned
from dsh_spill import Spill
from dsh_tools import (
    EXECUTE,
    POST_EXECUTE,
    PRE_EXECUTE,
    TOOL_RESULT,
    Allow,
    Ask,
    Decision,
    Deny,
    Guard,
    Invocation,
    Outcome,
    Tool,
    ToolResult,
    ToolTraits,
)

_log = logging.getLogger("dsh")

_ABORTED = ToolResult.error(
    "ABORTED", "the call was interrupted, and its outcome is unknown. It may have had effects."
)
_NOT_STARTED = ToolResult.error("ABORTED_BEFORE_DISPATCH", "the call was not started.")


class PipelineConfig(Config):
    timeout: float = Field(default=600, gt=0)
    """Seconds, for a tool that states none."""
    max_parallel: int = Field(default=10, ge=1)
    """Safe calls that run at once."""
    max_result_chars: int = Field(default=400_000, ge=1000)
    """A longer result keeps its head and tail."""


class Toolset(NamedTuple):
    """Read afresh for each call, as an earlier one may have changed what is allowed."""

    tools: Callable[[], Mapping[str, Tool]]
    guards: Callable[[], Sequence[Guard]]


class Call:
    def __init__(
        self,
        agent: Agent,
        block: ToolCall,
        config: PipelineConfig,
        parent: Invocation | None = None,
    ) -> None:
        self.block = block
        self.arguments = block.arguments
        """For the log: as the model wrote them, unless they had to be respelt."""
        self.result: ToolResult | None = None
        self.traits: ToolTraits | None = None
        self.logged = self.began = False
        self.finished = anyio.Event()
        self._config = config
        self._invocation = Invocation(agent, block.id, block.name, {}, parent=parent)
        self._unreadable: Exception | None = None
        try:
            arguments = from_json(block.arguments.strip() or "{}", allow_inf_nan=False)
        except (TypeError, ValueError) as error:
            self._unreadable = _unreadable(f"are not valid JSON ({error})")
        else:
            if isinstance(arguments, dict):
                self._invocation = replace(self._invocation, arguments=arguments)
            else:
                self._unreadable = _unreadable("must be a JSON object")

    def identify(self, toolset: Toolset) -> None:
        if (tool := toolset.tools().get(self.block.name)) is None:
            return
        self.traits = tool.traits
        given = own = self._invocation.arguments
        try:
            own = tool.respell(given) if tool.respell else given
        except Exception as error:
            self._unreadable = error
        if own != given:
            self.arguments = to_json(own).decode()
        self._invocation = replace(
            self._invocation, arguments=own, traits=tool.traits, split=tool.split
        )

    def may_overlap(self, toolset: Toolset) -> bool:
        tool = toolset.tools().get(self.block.name)
        concurrent = tool and tool.concurrent
        try:
            return (concurrent(self._invocation) if callable(concurrent) else concurrent) is True
        except Exception:
            return False

    async def admit(self, toolset: Toolset) -> Tool | None:
        """The tool, if the call may run. Otherwise `result` says why not."""
        try:
            tool = self._find(toolset.tools())
            await self._consult_policy(tool, toolset)
            for call in (self._invocation, *self._parts(toolset)):
                for guard in toolset.guards():
                    if (reason := guard(call)) is not None:
                        if not isinstance(reason, str):
                            raise _wrong_answer("a guard", "a reason or None", reason)
                        raise DshError("DENIED", reason)
        except Exception as error:
            self.result = _failure(error)
            return None
        return tool

    async def run(self, tool: Tool) -> None:
        async def body(invocation: Invocation) -> ToolResult:
            if invocation != self._invocation:
                raise DshError("DENIED", "the call was changed after the guards had seen it")
            seconds = tool.timeout or self._config.timeout
            with anyio.move_on_after(seconds):
                self.began = True
                return _checked(await tool.execute(invocation))
            raise DshError("TOOL_TIMEOUT", f"{invocation.name} was stopped after {seconds:g} s")

        try:
            self.result = await self._invocation.agent.events.run(EXECUTE, self._invocation, body)
        except Exception as error:
            self.result = _failure(error)

    async def review(self) -> ToolResult:
        async def accept(outcome: Outcome) -> ToolResult:
            return outcome.result

        assert self.result is not None
        events = self._invocation.agent.events
        try:
            outcome = Outcome(self._invocation, self.result)
            result = await self._fitted(_checked(await events.run(POST_EXECUTE, outcome, accept)))
        except Exception as error:
            result = _failure(error)
        result = shortened(result, self._config.max_result_chars)
        events.emit(TOOL_RESULT, Outcome(self._invocation, result))
        return result

    @property
    def interrupted(self) -> ToolResult:
        """Its result, if it is cancelled now."""
        return _ABORTED if self.began else _NOT_STARTED

    def record(self, turn: int, step: int) -> ToolCalled:
        return ToolCalled(
            turn=turn,
            step=step,
            call_id=self.block.id,
            name=self.block.name,
            arguments=self.arguments,
            traits=self.traits,
        )

    def answer(self, result: ToolResult, turn: int, step: int) -> tuple[ToolResult, ToolReturned]:
        """The result with its record, or an error in place of one that cannot be logged."""
        try:
            images = (Image(attachment=ref) for ref in result.images)
            content: tuple[Block, ...] = (Text(text=result.text), *images)
            return result, ToolReturned.answering(
                self.block, turn, step, content, result.error_code, result.meta
            )
        except ValidationError:
            failure = ToolResult.error("INVALID_TOOL_OUTPUT", "the result is not JSON")
            return self.answer(failure, turn, step)

    async def _fitted(self, result: ToolResult) -> ToolResult:
        """Last of all, so that what a hook withholds is not saved either."""
        if self._invocation.parent:  # The budget is the model's, and a program reads this.
            return result
        call, result = self._invocation, await result.fit(result) if result.fit else result
        if (spill := call.agent.scope.find(Spill)) is None:
            return result
        verbatim = call.traits.kind not in ("execute", "other")
        text = await spill.fit(call.agent.session, result.text, verbatim=verbatim)
        return replace(result, text=text)

    def _parts(self, toolset: Toolset) -> list[Invocation]:
        if not (parts := self._invocation.parts):
            return parts
        tools = toolset.tools()
        if lacking := sorted({part.name for part in parts} - tools.keys()):
            message = f"this call does the work of {' and '.join(lacking)}, which you do not have"
            raise DshError("DENIED", message)
        return [replace(part, traits=tools[part.name].traits) for part in parts]

    def _find(self, tools: Mapping[str, Tool]) -> Tool:
        if self.block.name not in tools:
            known = ", ".join(sorted(tools)) or "none"
            raise DshError("UNKNOWN_TOOL", f'there is no tool "{self.block.name}". Tools: {known}')
        if self._unreadable:
            raise self._unreadable
        return tools[self.block.name]

    async def _consult_policy(self, tool: Tool, toolset: Toolset) -> None:
        decisions = [await _decide(self._invocation)]
        if (arguments := decisions[0].arguments) is not None:
            arguments = tool.respell(arguments) if tool.respell else arguments
            self._invocation = replace(self._invocation, arguments=arguments)
        call = self._invocation
        for part in self._parts(toolset):
            decisions.append(await _decide(part))
            if decisions[-1].arguments not in (None, part.arguments):
                message = f"a policy would change this {part.name}. Call {part.name} itself"
                raise DshError("DENIED", message)
        if reasons := dict.fromkeys(each.reason for each in decisions if isinstance(each, Ask)):
            # Looked up now, so that swapping the approver does not restart every agent.
            await require_approval(
                call.agent.scope.find(Approval),
                ApprovalRequest(
                    call.agent, call.name, call.call_id, call.arguments, " ".join(reasons)
                ),
            )


def shortened(result: ToolResult, cap: int) -> ToolResult:
    if (excess := len(result.text) - cap) <= 0:
        return result
    head, tail = result.text[: cap // 2], result.text[-(cap - cap // 2) :]
    return replace(result, text=f"{head}\n[{excess} characters left out]\n{tail}")


async def _decide(call: Invocation) -> Allow | Ask:
    async def allow(_: Invocation) -> Decision:
        return Allow()

    match decision := await call.agent.events.run(PRE_EXECUTE, call, allow):
        case Deny(reason):
            raise DshError("DENIED", reason)
        case Allow() | Ask():
            return decision
    raise _wrong_answer("a listener of PRE_EXECUTE", "Allow, Deny or Ask", decision)


def _unreadable(why: str) -> DshError:
    return DshError("INVALID_ARGS", f"the arguments {why}. Nothing ran; send the call again")


def _wrong_answer(who: str, wanted: str, answer: object) -> DshError:
    return DshError("DENIED", f"{who} must return {wanted}, not {answer!r:.80}. Fix its plugin")


def _checked(output: object) -> ToolResult:
    result = ToolResult(output) if isinstance(output, str) else output
    if not (isinstance(result, ToolResult) and isinstance(result.text, str)):
        message = f"the tool returned {type(output).__name__}, not text or a ToolResult"
        raise DshError("INVALID_TOOL_OUTPUT", message)
    return result


def _failure(error: Exception) -> ToolResult:
    if isinstance(error, DshError):
        return ToolResult.error(error.code, str(error))
    _log.debug("A tool call failed", exc_info=error)
    return ToolResult.error("TOOL_FAILED", describe(error))
