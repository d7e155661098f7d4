"""One spell of a child's work, from its start event to its end event."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

import anyio

from dsh_agent import Agent
from dsh_kernel import DshError, Mount, describe, plugin
from dsh_launch import NOTICE
from dsh_llm import Message
from dsh_subagent import (
    SUBAGENT_END,
    SUBAGENT_START,
    Child,
    ChildEnded,
    ChildStarted,
    Result,
    SubagentEnded,
    SubagentStarted,
)

MAX_DIAGNOSTIC_BYTES = 4096
_DISPOSED_WHILE_STARTING = ("SCOPE_CLOSED", "AGENT_DISPOSED")

Work = Callable[["Activation"], Awaitable[Result]]

_log = logging.getLogger("dsh")


class Activation:
    def __init__(self, parent: Agent, child: Child, *, background: bool) -> None:
        self.parent = parent
        self.child = child
        self.scope = parent.scope.child()
        """Owns the child's agent. It closes with the parent, while the parent's log is open."""
        self.agent: Agent | None = None
        """Set for as long as the child can take messages."""
        self.result = Result("aborted")
        """Work that may be cancelled keeps what it has so far here."""
        self.interrupted = self.stopped = False
        self.ready, self.done = anyio.Event(), anyio.Event()
        self._background = background
        self._life = anyio.CancelScope()

    def announce(self) -> None:
        self.parent.session.append(SubagentStarted(child=self.child))
        self.parent.events.emit(SUBAGENT_START, ChildStarted(self.parent, self.child))

    def stop(self) -> None:
        self.stopped = True
        self._life.cancel()

    def interrupt(self) -> None:
        self.interrupted = True
        if self.agent:
            self.agent.cancel("parent", keep_inbox=True)
        else:
            self._life.cancel()

    async def live(self, work: Work, release: Callable[[], None]) -> None:
        """Never raises: a crash here would stop every tool of every agent."""
        try:
            with self._life:
                await self.scope.mount(self._tether())
                self.result = await work(self)
        except Exception as error:
            _log.debug("The subagent %s failed", self.child.id, exc_info=error)
            if not (isinstance(error, DshError) and error.code in _DISPOSED_WHILE_STARTING):
                self.result = self.result._replace(stop_reason="error", diagnostic=describe(error))
        finally:
            release()
            self._report()
            self.ready.set()
            self.done.set()
            await self.scope.aclose()

    def _tether(self) -> Mount:
        @plugin
        async def tether() -> AsyncIterator[None]:
            yield
            self.stop()
            await self.done.wait()

        return Mount("subagent", tether)

    def _report(self) -> None:
        parent, child = self.parent, self.child
        if diagnostic := self.result.diagnostic:
            cut = diagnostic.encode(errors="replace")[:MAX_DIAGNOSTIC_BYTES]
            self.result = self.result._replace(diagnostic=cut.decode(errors="ignore"))
        result = self.result
        # The parent may be on its way out, with its queues or its log already closed.
        with suppress(DshError):
            parent.session.append(
                SubagentEnded(
                    child_id=child.id, stop_reason=result.stop_reason, diagnostic=result.diagnostic
                )
            )
            if self._background:
                cut_short = self.stopped or result.stop_reason == "aborted"
                (parent.inject if cut_short else parent.steer)(_news(child, result))
        parent.events.emit(SUBAGENT_END, ChildEnded(parent, child, result))
        if self._background and result.stop_reason == "aborted" and not self.interrupted:
            log = f" `dsh sessions show {child.id}` has its work." if child.in_process else ""
            parent.events.emit(NOTICE, f"The subagent {child.label!r} was stopped unfinished.{log}")


def _news(child: Child, result: Result) -> Message:
    heading = f"Subagent {child.id} ({child.label}) ended: {result.stop_reason}."
    parts = (heading, result.diagnostic, result.answer and f"It said:\n{result.answer}")
    return Message.from_plugin("subagent", "\n".join(filter(None, parts)))
