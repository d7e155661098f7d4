"""The calls that a server is working on, so that its question reaches the right person."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import anyio

from dsh_agent import Agent
from dsh_kernel import PausableDeadline
from dsh_question import Respondent


class Caller(NamedTuple):
    agent: Agent
    call_id: str


class _Call:
    def __init__(self, caller: Caller | None, timeout: float) -> None:
        self.caller = caller
        self.person = caller.agent.scope.find(Respondent) if caller else None
        self.clock = PausableDeadline(timeout)


_CURRENT = ContextVar[_Call | None]("mcp call", default=None)


class Calls:
    def __init__(self) -> None:
        self._running: list[_Call] = []
        self._questions: dict[anyio.CancelScope, list[_Call]] = {}

    @contextmanager
    def making(self, caller: Caller | None, timeout: float) -> Iterator[None]:
        """The block is left in silence once the server has had `timeout` seconds."""
        self._running.append(call := _Call(caller, timeout))
        token = _CURRENT.set(call)
        try:
            with call.clock.scope:
                yield
        finally:
            _CURRENT.reset(token)
            self._running.remove(call)
            for question, calls in self._questions.items():
                if not any(each in self._running for each in calls):
                    question.cancel()

    def audience(self) -> tuple[Respondent, Caller] | None:
        """Who is to answer a question that arrives now. dsh does not guess between two people."""
        calls = self._concerned()
        if len({id(call.person) for call in calls}) != 1:
            return None
        person, caller = calls[-1].person, calls[-1].caller
        return (person, caller) if person and caller else None

    @contextmanager
    def waiting_for_a_person(self) -> Iterator[None]:
        """The calls' clocks stand still. If the calls end, the block is left in silence."""
        calls = self._concerned()
        with ExitStack() as held, anyio.CancelScope() as question:
            for call in calls:
                held.enter_context(call.clock.paused())
            self._questions[question] = calls
            held.callback(self._questions.pop, question)
            yield

    def _concerned(self) -> list[_Call]:
        """Under the older revisions, a question on stdio does not say which call it is for."""
        current = _CURRENT.get()
        return [current] if current and current in self._running else list(self._running)
