"""Getting one answer from the model. Every request is built from the log, and only from it."""

from functools import lru_cache
from itertools import groupby

import anyio

from dsh_agent import (
    MODEL_DELTA,
    REQUEST,
    REQUEST_ERROR,
    Agent,
    FailedRequest,
    ModelDelta,
    PlannedRequest,
)
from dsh_agent_loop._pairing import PairingCheck
from dsh_agent_loop._window import window_warning
from dsh_launch import NOTICE
from dsh_llm import (
    Block,
    CallConfig,
    Delta,
    Failure,
    Llm,
    LlmError,
    Message,
    Reasoning,
    ReasoningDelta,
    Request,
    Source,
    Text,
    TextDelta,
)
from dsh_session import (
    HISTORY,
    AssistantAttempt,
    AssistantMessage,
    RequestHeader,
    RequestHeaderChanged,
    UsageCharged,
)
from dsh_tools import Tools


class ModelCaller:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._header: RequestHeader | None = None
        self._pairing = PairingCheck(agent.session)

    async def ask(self, turn: int, step: int) -> tuple[Request, AssistantMessage]:
        """Log the answer and return it. Raises the last `LlmError` if no listener wants a retry."""
        agent = self._agent
        failures: tuple[Failure, ...] = ()
        while True:
            request = await self._build_request()
            await agent.session.flush()
            try:
                return request, await self._attempt(request, turn, step)
            except LlmError as error:
                failures += (error.failure,)
                failed = FailedRequest(agent, request.config, failures)
                if not await agent.events.run(REQUEST_ERROR, failed, _give_up):
                    raise

    async def _build_request(self) -> Request:
        agent, session = self._agent, self._agent.session
        planned = PlannedRequest(agent, agent.options.model)
        config = await agent.events.run(REQUEST, planned, _as_planned)
        tools = await agent.scope.get(Tools).schemas()
        self._pairing.require()
        history = session.project(HISTORY)
        request = Request(config, tuple(history.messages), history.system, tools, session.id)
        if not self._header or config.route != self._header.config.route:
            info = await agent.scope.get(Llm).discover(config)
            if warning := window_warning(request, info.window):
                agent.events.emit(NOTICE, warning)
        if not self._header or (config, tools) != (self._header.config, self._header.tools):
            resumed = any(message.role == "assistant" for message in history.messages)
            header = RequestHeader(config=config, tools=tools)
            session.append(
                RequestHeaderChanged(
                    header=header,
                    reason="change" if self._header else "resume" if resumed else "initial",
                )
            )
            self._header = header
        return request

    async def _attempt(self, request: Request, turn: int, step: int) -> AssistantMessage:
        agent, session = self._agent, self._agent.session
        deltas: list[Delta] = []

        def on_delta(delta: Delta) -> None:
            deltas.append(delta)
            agent.events.emit(MODEL_DELTA, ModelDelta(agent, delta))

        try:
            reply = await agent.scope.get(Llm).stream(request, on_delta)
        except LlmError as error:
            content = _delivered(deltas)
            session.append(
                AssistantAttempt(turn=turn, step=step, failure=error.failure, content=content)
            )
            if error.usage:
                session.append(UsageCharged.of("failure", request.config, error.usage))
            raise
        except anyio.get_cancelled_exc_class():
            if content := _delivered(deltas):
                message = _message(request.config, content)
                session.append(
                    AssistantMessage(turn=turn, step=step, message=message, interrupted=True)
                )
            raise
        message = _message(request.config, reply.content)
        answer = AssistantMessage(
            turn=turn, step=step, message=message, usage=reply.usage, finish=reply.finish
        )
        session.append(answer)
        return answer


def _message(config: CallConfig, content: tuple[Block, ...]) -> Message:
    return Message(role="assistant", content=content, source=_source(config.provider, config.model))


@lru_cache
def _source(provider: str, model: str) -> Source:
    """Shared, since each would be a large part of a short message's memory."""
    return Source(kind="model", provider=provider, model=model)


def _delivered(deltas: list[Delta]) -> tuple[Block, ...]:
    """The text and reasoning of an unfinished answer. Half a tool call is worth nothing."""
    blocks: list[Block] = []
    for kind, run in groupby(deltas, type):
        text = "".join(delta.text for delta in run)
        if kind is TextDelta:
            blocks.append(Text(text=text))
        elif kind is ReasoningDelta:
            blocks.append(Reasoning(text=text))
    return tuple(blocks)


async def _as_planned(planned: PlannedRequest) -> CallConfig:
    return planned.config


async def _give_up(_: FailedRequest) -> bool:
    return False
