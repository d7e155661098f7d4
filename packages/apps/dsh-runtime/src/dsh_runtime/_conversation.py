"""An agent as a program talks to it: a task in, a result out."""

import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, overload

import anyio
from anyio.abc import ObjectReceiveStream
from pydantic import BaseModel

from dsh_agent import MODEL_DELTA, Agent, ModelDelta
from dsh_kernel import DshError, task_group
from dsh_llm import Delta, Failure, Image, Message, Usage
from dsh_runtime._queue import queued, withdraw
from dsh_session import (
    SESSION_EVENT,
    SPENDING,
    Appended,
    AssistantMessage,
    SessionEvent,
    StepStarted,
    TurnEnded,
    TurnEnding,
    TurnReason,
)
from dsh_structured_output import StructuredOutput, output_of_model

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

StreamItem = SessionEvent | Delta


@dataclass(frozen=True, slots=True)
class RunResult(Generic[T]):
    text: str
    """The last thing that the model said."""
    reason: TurnEnding
    usage: Usage
    session_id: str
    steps: int
    detail: str | None = None
    """Which limit was reached, who aborted, or why the task was blocked."""
    error: Failure | None = None
    output: T | None = None
    cost: float | None = None
    """In dollars, subagents and summaries included. `None` is unknown."""


class TurnStream:
    """Iterate for events and deltas as they happen. Afterwards `result` holds the outcome."""

    result: RunResult[None]

    def __init__(self, items: ObjectReceiveStream[StreamItem]) -> None:
        self._items = items

    def __aiter__(self) -> AsyncIterator[StreamItem]:
        return self._items


class Conversation:
    """An agent that lives across turns."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self._one_at_a_time = anyio.Lock()
        self._abandoned: set[str] = set()
        """What steered a cancelled turn. A resume gets it, and the next task here does not."""

    @property
    def session_id(self) -> str:
        return self.agent.id

    @overload
    async def run(self, task: str | Message, *, output_type: None = None) -> RunResult[None]: ...
    @overload
    async def run(self, task: str | Message, *, output_type: type[M]) -> RunResult[M]: ...
    @overload
    async def run(
        self, task: str | Message, *, output_type: StructuredOutput[T]
    ) -> RunResult[T]: ...
    async def run(self, task: str | Message, *, output_type: Any = None) -> RunResult[Any]:
        """Take a turn. A failed turn is a result, not an exception. Cancelling aborts the turn."""
        message = Message.from_user(task) if isinstance(task, str) else task
        if not (message.text.strip() or any(type(block) is Image for block in message.content)):
            raise DshError("EMPTY_TASK", "The task is empty. Say what the agent should do.")
        output = output_of_model(output_type) if isinstance(output_type, type) else output_type
        async with self._one_at_a_time:
            start = len(self.agent.session.events)
            with output.expected_of(self.agent) if output else nullcontext():
                await self._take_turn(message)
            result = _summarise(self.agent.id, self.agent.session.events[start:])
        if output and output.problem and result.reason == "completed":
            failure = Failure(code="INVALID_OUTPUT", message=f"No usable output: {output.problem}.")
            return replace(result, reason="error", error=failure)
        return replace(result, output=output.value) if output else result

    @asynccontextmanager
    async def stream(self, task: str | Message) -> AsyncIterator[TurnStream]:
        """Take a turn and watch it. Leaving the block early aborts the turn."""
        send, receive = anyio.create_memory_object_stream[StreamItem](math.inf)
        stream, agent = TurnStream(receive), self.agent

        def on_event(appended: Appended) -> None:
            if appended.session is agent.session:
                send.send_nowait(appended.event)

        def on_delta(streamed: ModelDelta) -> None:
            if streamed.agent is agent:
                send.send_nowait(streamed.delta)

        async def run() -> None:
            events = agent.events
            with send, events.on(SESSION_EVENT, on_event), events.on(MODEL_DELTA, on_delta):
                stream.result = await self.run(task)

        with receive:
            async with task_group() as tasks:
                tasks.start_soon(run)
                yield stream

    def steer(self, text: str) -> None:
        """Say something that the running turn reads at its next step."""
        self.agent.steer(Message.from_user(text))

    def cancel(self) -> None:
        self.agent.cancel("user")

    async def _take_turn(self, message: Message) -> None:
        session = self.agent.session
        withdraw(session, self._abandoned)
        earlier = {each.id for each in queued(session)}
        self.agent.followup(message)
        try:
            await self.agent.when_idle()
        except BaseException:
            # The cancellation may be the program's end, so only the task itself is given up.
            self.agent.cancel("user", keep_inbox=True)
            withdraw(session, {message.id})
            self._abandoned = {each.id for each in queued(session)} - earlier
            with anyio.CancelScope(shield=True):
                await self.agent.when_idle()
            raise


def _summarise(session_id: str, events: Sequence[SessionEvent]) -> RunResult[Any]:
    # A task that was cancelled while it was still queued has no turn at all.
    text, steps, spent, ended = "", 0, SPENDING.initial(), TurnReason(kind="aborted")
    for event in events:
        spent = SPENDING.apply(spent, event)
        match event.record:
            case StepStarted():
                steps += 1
            case AssistantMessage(message=message):
                text = message.text
            case TurnEnded(reason=reason):
                ended = reason
    usage, cost = spent.session.usage, spent.session.cost
    return RunResult(
        text, ended.kind, usage, session_id, steps, ended.reason, ended.error, cost=cost
    )
