"""Between turns: the queues, the status and cancellation."""

import logging

import anyio
from typing_extensions import override

from dsh_agent import (
    AGENT_STATUS,
    TURN,
    AgentOptions,
    CancelCause,
    Driver,
    PlannedTurn,
    Status,
    StatusChange,
)
from dsh_agent_loop._inbox import Inbox
from dsh_agent_loop._limits import Budget, LoopConfig
from dsh_agent_loop._model_call import ModelCaller
from dsh_agent_loop._turn import Turn
from dsh_kernel import DshError, Scope, describe
from dsh_llm import Failure, LlmError, Message
from dsh_session import POSITION, InboxTarget, Session, TurnEnded, TurnReason, TurnStarted

_log = logging.getLogger("dsh")


class LoopDriver(Driver):
    def __init__(
        self, scope: Scope, session: Session, options: AgentOptions, config: LoopConfig
    ) -> None:
        super().__init__(scope, session, options)
        self._config = config
        self._inbox = Inbox(session)
        self._model = ModelCaller(self)
        self._woken, self._idle = anyio.Event(), anyio.Event()
        self._idle.set()
        self._turn_scope: anyio.CancelScope | None = None
        self._cancelled_by: CancelCause | None = None
        self._paused = False
        """From a cancellation until new input, so that what is still queued does not run."""
        self._disposed = False

    @property
    @override
    def status(self) -> Status:
        return "idle" if self._idle.is_set() else "running"

    @override
    def followup(self, message: Message) -> None:
        self._queue("next-turn", message)
        self._wake()

    @override
    def steer(self, message: Message) -> None:
        self._queue("next-step", message, steers=True)
        self._wake()

    @override
    def inject(self, message: Message) -> None:
        self._queue("next-step", message)

    @override
    def cancel(self, cause: CancelCause = "user", *, keep_inbox: bool = False) -> None:
        if self._disposed:
            return
        self._paused = True
        self._disposed = cause == "disposed"
        if self._turn_scope and not self._turn_scope.cancel_called:
            self._cancelled_by = cause
            self._turn_scope.cancel()
        if not keep_inbox:
            self._inbox.clear()

    @override
    async def when_idle(self) -> None:
        while not self._idle.is_set():
            await self._idle.wait()

    @override
    async def drive(self) -> None:
        try:
            while True:
                await self._woken.wait()
                while not self._paused and self._inbox.wants_turn:
                    await self._take_turn()
                self._woken = anyio.Event()
                self._idle.set()
                self.events.emit(AGENT_STATUS, StatusChange(self, "idle"))
        finally:
            self._disposed = True
            self._idle.set()

    def _queue(self, target: InboxTarget, message: Message, *, steers: bool = False) -> None:
        if self._disposed:
            raise DshError("AGENT_DISPOSED", f"Agent {self.id} has ended. Resume its session.")
        self._inbox.add(target, message, steers=steers)

    def _wake(self) -> None:
        self._paused = False
        self._woken.set()
        if self._idle.is_set():
            self._idle = anyio.Event()
            self.events.emit(AGENT_STATUS, StatusChange(self, "running"))

    async def _take_turn(self) -> None:
        number = self.session.project(POSITION).turn + 1
        budget = Budget(self, self._config)
        turn = Turn(self, number, self._inbox, self._model, budget)
        reason: TurnReason | None = None
        try:
            with anyio.move_on_after(budget.max_seconds) as self._turn_scope:
                self.session.append(TurnStarted(turn=number))
                reason = await self._through_listeners(turn)
        except Exception as error:
            reason = TurnReason(kind="error", error=_failure(error))
        if not (turn.step or self._cancelled_by):
            self._inbox.claim(new_turn=True)  # Left queued, it would start this turn for ever.
        reason = reason or _why_stopped(self._cancelled_by)
        self._turn_scope = self._cancelled_by = None
        self.session.append(TurnEnded(turn=number, reason=reason))
        try:
            await self.session.flush()
        except DshError as error:
            if reason.error is None or reason.error.code != error.code:
                _log.error("%s", error)

    async def _through_listeners(self, turn: Turn) -> TurnReason:
        reason = await self.events.run(TURN, PlannedTurn(self, turn.number), lambda _: turn.run())
        if not isinstance(reason, TurnReason):
            raise TypeError(f"a listener of {TURN.name} must return a TurnReason")
        return reason


def _why_stopped(cancelled_by: CancelCause | None) -> TurnReason:
    if cancelled_by:
        return TurnReason(kind="aborted", reason=cancelled_by)
    return TurnReason(kind="limit", reason="max-seconds")


def _failure(error: Exception) -> Failure:
    if isinstance(error, LlmError):
        return error.failure
    _log.debug("The turn failed", exc_info=error)
    code = error.code if isinstance(error, DshError) else "PLUGIN_FAILED"
    return Failure(code=code, message=describe(error))
