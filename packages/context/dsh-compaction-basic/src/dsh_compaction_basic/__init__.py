"""Keeps a conversation inside the model's window: prunes old tool output, then summarises."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack
from weakref import WeakKeyDictionary

import anyio
from typing_extensions import override

from dsh_agent import PRE_STEP, REQUEST_ERROR, Agent, FailedRequest, PreStep, Rejected, StepInput
from dsh_compaction import (
    Compacted,
    Compaction,
    CompactionEnded,
    CompactionStarted,
    ContextUse,
    Trigger,
)
from dsh_compaction_basic._settings import SMALLEST_WINDOW, CompactionConfig, Room
from dsh_compaction_basic._tokens import TokenCounter
from dsh_kernel import DshError, Events, Next, provider
from dsh_launch import NOTICE
from dsh_llm import CallConfig, Failure, Llm, Message, ModelInfo, Request, fixed_tokens
from dsh_session import HISTORY, Session, UserMessage
from dsh_system_prompt import SystemPrompt
from dsh_tools import Tools

__all__ = ["CompactionConfig", "compaction_basic"]

_OVERFLOW = "CONTEXT_WINDOW_EXCEEDED"
_MOST_RECOVERIES = 3
_STATED_WINDOW = r"(?:context (?:length|size|window)\D{0,12}|tokens > )(\d{4,9})"


class _Watch:
    """What is known about one open session."""

    def __init__(self) -> None:
        self.counter = TokenCounter()
        self.lock = anyio.Lock(fast_acquire=True)
        self.windows: dict[str, int] = {}
        """By route, what a refused request showed the window to be at most."""
        self.failed_at = (0, 0)
        """The history's stamp and size when an automatic compaction last failed."""
        self.prompt: object = None


class BasicCompaction(Compaction):
    def __init__(self, config: CompactionConfig) -> None:
        self._config = config
        self._watches = WeakKeyDictionary[Session, _Watch]()

    @override
    async def compact_now(self, agent: Agent, instructions: str = "") -> Compacted:
        watch, model = self._watch(agent), agent.options.model
        if agent.status != "idle" or watch.lock.locked():
            raise DshError("COMPACTION_BUSY", "The agent is working. Compact when it is idle.")
        async with watch.lock:
            await agent.scope.get(Llm).discover(model)
            tokens, window = await self.context_use(agent)
            window = window or max(tokens * 2, 32_768)
            return await self._compact(agent, model, window, "demand", (), instructions)

    @override
    async def context_use(self, agent: Agent) -> ContextUse:
        return ContextUse(await self._count(agent), self._window(agent, agent.options.model))

    async def before_step(self, step: PreStep, rest: Next[PreStep, StepInput]) -> StepInput:
        entered, agent = await rest(step), step.agent
        watch, model = self._watch(agent), agent.options.model
        async with watch.lock:
            if not isinstance(entered, Rejected):
                await agent.scope.get(Llm).discover(model)
            window = self._window(agent, model)
            if isinstance(entered, Rejected) or not (window and self._config.automatic):
                return entered
            tokens = await self._count(agent, entered)
            stamp = agent.session.project(HISTORY).rewritten_at
            # After a failure, wait for the history to grow rather than pay again at every step.
            failed_stamp, failed_tokens = watch.failed_at
            resting = failed_stamp == stamp and tokens < failed_tokens + window // 20
            due = tokens >= self._room(agent, model, window).trigger and not resting
            if due and not await self._try(agent, model, window, "threshold", entered):
                watch.failed_at = stamp, tokens
        return entered

    async def after_failure(self, failed: FailedRequest, rest: Next[FailedRequest, bool]) -> bool:
        agent, model, watch = failed.agent, failed.config, self._watch(failed.agent)
        overflows = sum(failure.code == _OVERFLOW for failure in failed.failures)
        if failed.failures[-1].code != _OVERFLOW or overflows > _MOST_RECOVERIES:
            return await rest(failed)
        async with watch.lock:
            stated = re.search(_STATED_WINDOW, failed.failures[-1].message)
            bounds = [
                await self._count(agent),
                self._window(agent, model),
                stated and int(stated[1]),
            ]
            window = max(min(filter(None, bounds), default=0), SMALLEST_WINDOW)
            shrank = await self._try(agent, model, window, "overflow", ())
        if not shrank:
            return await rest(failed)
        watch.windows[model.route] = window
        if prompt := agent.scope.find(SystemPrompt):
            # Standing context, such as project instructions, must not miss even this request.
            for message in (await prompt.assemble(agent)).context:
                agent.session.append(UserMessage(message=message))
        return True

    async def _try(
        self,
        agent: Agent,
        model: CallConfig,
        window: int,
        trigger: Trigger,
        pending: Sequence[Message],
    ) -> bool:
        try:
            before, after = await self._compact(agent, model, window, trigger, pending)
        except DshError as error:
            if error.code == "SESSION_WRITE_FAILED":
                raise
            if error.code != "COMPACTION_EMPTY":
                agent.events.emit(NOTICE, f"The history could not be compacted: {error}")
            return False
        agent.events.emit(NOTICE, f"Compacted the history from {before:,} to {after:,} tokens.")
        return True

    async def _compact(
        self,
        agent: Agent,
        model: CallConfig,
        window: int,
        trigger: Trigger,
        pending: Sequence[Message],
        instructions: str = "",
    ) -> Compacted:
        # Most sessions never get here, so launch does not pay for these.
        from dsh_compaction_basic._shrinking import Shrinking
        from dsh_compaction_basic._summary import Summariser

        session, counter, room = (
            agent.session,
            self._watch(agent).counter,
            self._room(agent, model, window),
        )
        system, tools = session.project(HISTORY).system, await agent.scope.get(Tools).schemas()
        before = counter.read(session)
        summariser = Summariser(
            agent.scope.get(Llm),
            session,
            Request(model, (), system, tools, session.id, "compaction"),
            int(room.prompt / counter.scale),
            f"{self._config.instructions}\n{instructions}".strip(),
        )
        session.append(CompactionStarted(trigger=trigger, tokens=before))
        failure: Failure | None = Failure(code="ABORTED", message="It was interrupted.")
        try:
            await Shrinking(summariser, counter, room, trigger, pending, agent.events).run()
            failure = None
        except DshError as error:
            failure = Failure(code=error.code, message=str(error))
            raise
        finally:
            session.append(CompactionEnded(tokens=counter.read(session), error=failure))
        await session.flush()
        return Compacted(before, counter.read(session))

    async def _count(self, agent: Agent, pending: Sequence[Message] = ()) -> int:
        watch = self._watch(agent)
        prompt = agent.session.project(HISTORY).system, await agent.scope.get(Tools).schemas()
        if prompt != watch.prompt:
            watch.prompt, watch.counter.fixed = prompt, fixed_tokens(*prompt)
        return watch.counter.read(agent.session, pending)

    def _watch(self, agent: Agent) -> _Watch:
        if agent.session not in self._watches:
            self._watches[agent.session] = _Watch()
        return self._watches[agent.session]

    def _window(self, agent: Agent, model: CallConfig) -> int | None:
        learned = self._watch(agent).windows.get(model.route)
        return learned or _info(agent, model).window or self._config.window

    def _room(self, agent: Agent, model: CallConfig, window: int) -> Room:
        info = _info(agent, model)
        cap = model.max_tokens or info.reserved_tokens or info.max_output_tokens
        # Under a smaller window than the adapter expects, its cap on answers means little.
        return Room.of(window, cap if window == info.window else None, self._config)


def _info(agent: Agent, model: CallConfig) -> ModelInfo:
    return agent.scope.get(Llm).model_info(model)


@provider(Compaction)
async def compaction_basic(
    config: CompactionConfig, events: Events, _llm: Llm, _tools: Tools
) -> AsyncIterator[Compaction]:
    """The last two are taken from each agent's own scope. Naming them has the plan check them."""
    compaction = BasicCompaction(config)
    with ExitStack() as listening:
        listening.enter_context(events.around(PRE_STEP, compaction.before_step))
        if config.automatic:
            listening.enter_context(events.around(REQUEST_ERROR, compaction.after_failure))
        yield compaction
