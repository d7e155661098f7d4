"""What the client hears of every session, children's included."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import JsonValue
from pydantic_core import from_json

from dsh_agent import AGENT_DISPOSED, AGENT_STATUS, Agent, StatusChange
from dsh_runtime import Harness
from dsh_session import SESSION_EVENT, Appended
from dsh_stdio_server import Connection
from dsh_subagent import SUBAGENT_END, SUBAGENT_START, ChildEnded, ChildStarted


class Notifications:
    def __init__(self, connection: Connection) -> None:
        self._notify = connection.notify
        self._running: set[str] = set()

    @contextmanager
    def watch(self, harness: Harness) -> Iterator[None]:
        events = harness.scope.events
        with (
            events.on(SESSION_EVENT, self._on_event),
            events.on(AGENT_STATUS, self._on_status),
            events.on(AGENT_DISPOSED, self._on_disposed),
            events.on(SUBAGENT_START, self._on_child_start),
            events.on(SUBAGENT_END, self._on_child_end),
        ):
            yield

    def _on_event(self, appended: Appended) -> None:
        event = from_json(appended.event.to_json())
        self._notify("session.event", {"sessionId": appended.session.id, "event": event})

    def _on_status(self, change: StatusChange) -> None:
        session_id = change.agent.id
        (self._running.add if change.status == "running" else self._running.discard)(session_id)
        self._notify("session.status", {"sessionId": session_id, "status": change.status})

    def _on_disposed(self, agent: Agent) -> None:
        # A client waits for `idle` with no deadline, even if the session is closed under it.
        if agent.id in self._running:
            self._on_status(StatusChange(agent, "idle"))

    def _on_child_start(self, started: ChildStarted) -> None:
        if started.child.in_process:
            self._notify("subagent.started", _pair(started))

    def _on_child_end(self, ended: ChildEnded) -> None:
        child, result = ended.child, ended.result
        if not child.in_process:
            return
        params = _pair(ended) | {
            "provider": child.provider,
            "agentId": child.id,
            "status": "ok" if result.stop_reason == "completed" else "error",
            "stopReason": result.stop_reason,
        }
        if result.output:
            params["lastAssistantMessage"] = [{"type": "text", "text": result.output}]
        self._notify("subagent.finished", params)


def _pair(event: ChildStarted | ChildEnded) -> dict[str, JsonValue]:
    return {"parentSessionId": event.parent.id, "childSessionId": event.child.id}
