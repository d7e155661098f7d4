"""One live agent, and the pages that watch it."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from dsh_agent import AGENT_STATUS, MODEL_DELTA, Agent, ModelDelta, StatusChange
from dsh_approval import APPROVAL_REQUEST
from dsh_interactive import Notices, answered_by
from dsh_jobs import Jobs
from dsh_kernel import DshError, Scope
from dsh_llm import ReasoningDelta, TextDelta
from dsh_runtime import Harness
from dsh_session import SESSION_EVENT, Appended
from dsh_transcript import TRANSCRIPT, Answer, Notice, TurnEnd, entry_of
from dsh_web_ui._entries import for_page, remark
from dsh_web_ui._outbox import Outbox, Update
from dsh_web_ui._panels import panels_of
from dsh_web_ui._prompts import Prompts

_REFRESH_SECONDS = 0.1
_ABANDONED_SECONDS = 300


class Chat:
    agent: Agent

    def __init__(self, harness: Harness, notices: Notices) -> None:
        self.harness = harness
        self.prompts = Prompts(self.broadcast)
        self.watchers: set[Outbox] = set()
        self.closing = anyio.CancelScope()
        self.closed = anyio.Event()
        self._notices = notices
        self._remarks: list[Update] = []
        self._draft: dict[str, list[str]] = {"reasoning": [], "text": []}
        """The answer that is arriving, which the log does not hold yet."""
        self._stale = anyio.Event()

    async def set_up(self, scope: Scope) -> None:
        await self._notices.follow(scope)
        await answered_by(self.prompts)(scope)

    @contextmanager
    def following(self, agent: Agent) -> Iterator[None]:
        self.agent, events = agent, agent.events
        with (
            events.on(SESSION_EVENT, self._on_event),
            events.on(MODEL_DELTA, self._on_delta),
            events.on(AGENT_STATUS, self._on_status),
            events.around(APPROVAL_REQUEST, self.prompts.approve),
        ):
            yield

    def add_watcher(self, outbox: Outbox) -> None:
        """Nothing waits here, so no event can fall between the past and what follows."""
        session = self.agent.session
        self._show_notices()
        entries = [*self._remarks, *for_page(session.project(TRANSCRIPT).entries)]
        outbox.post({"type": "opened", "id": session.id, "cwd": session.cwd, "entries": entries})
        for part, pieces in self._draft.items():
            if pieces:
                outbox.post({"type": "delta", "part": part, "text": "".join(pieces)})
        outbox.post({"type": "status", "status": self.agent.status})
        outbox.post(self.prompts.as_update())
        self.watchers.add(outbox)
        self.refresh()

    def remove_watcher(self, outbox: Outbox) -> None:
        self.watchers.discard(outbox)
        self.refresh()

    def broadcast(self, update: Update) -> None:
        for outbox in self.watchers:
            outbox.post(update)

    def refresh(self) -> None:
        self._stale.set()

    async def run(self) -> None:
        """Keep the panels fresh. Return once nobody has needed the session for some minutes."""
        while True:
            with anyio.move_on_after(_ABANDONED_SECONDS) as quiet:
                await self._stale.wait()
            if quiet.cancelled_caught and not self._is_needed():
                return
            self._stale = anyio.Event()
            self._show_notices()
            try:
                self.broadcast(await panels_of(self.harness, self.agent))
            except DshError as error:
                self.broadcast({"type": "entries", "entries": [remark(str(error), failed=True)]})
            await anyio.sleep(_REFRESH_SECONDS)

    def _show_notices(self) -> None:
        if remarks := list(map(remark, self._notices.unread())):
            self._remarks += remarks
            self.broadcast({"type": "entries", "entries": remarks})

    def _is_needed(self) -> bool:
        jobs = self.agent.scope.find(Jobs)
        has_jobs = jobs is not None and any(not job.over for job in jobs.list(self.agent))
        return bool(self.watchers) or self.agent.status == "running" or has_jobs

    def _on_event(self, appended: Appended) -> None:
        self.refresh()
        if appended.session is not self.agent.session or not (entry := entry_of(appended)):
            return
        match entry:
            case Answer() | Notice(kind="attempt") | TurnEnd() if any(self._draft.values()):
                self._draft = {part: [] for part in self._draft}
                self.broadcast({"type": "settled"})
        if entries := for_page([entry]):
            self.broadcast({"type": "entries", "entries": entries})

    def _on_delta(self, streamed: ModelDelta) -> None:
        agent, delta = streamed
        if agent is self.agent and isinstance(delta, TextDelta | ReasoningDelta):
            part = "text" if isinstance(delta, TextDelta) else "reasoning"
            self._draft[part].append(delta.text)
            self.broadcast({"type": "delta", "part": part, "text": delta.text})

    def _on_status(self, change: StatusChange) -> None:
        self.refresh()
        if change.agent is self.agent:
            self.broadcast({"type": "status", "status": change.status})
