"""One live agent, and the pages that watch it."""

import heapq
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import cast

import anyio

from dsh_agent import AGENT_STATUS, MODEL_DELTA, Agent, AgentRegistry, ModelDelta, StatusChange
from dsh_approval import APPROVAL_REQUEST
from dsh_interactive import Notices, answered_by
from dsh_jobs import Jobs
from dsh_kernel import DshError, Scope, task_group
from dsh_llm import ReasoningDelta, TextDelta
from dsh_runtime import Harness
from dsh_session import SESSION_EVENT, Appended
from dsh_shell import COMMAND_STARTED, CommandStarted
from dsh_subagent import SubagentEnded
from dsh_transcript import (
    TRANSCRIPT,
    Answer,
    Entry,
    Notice,
    Other,
    Result,
    Rewind,
    TurnEnd,
    entry_of,
)
from dsh_web_ui._answer import ArrivingAnswer
from dsh_web_ui._bell import Bell
from dsh_web_ui._carried import Carried
from dsh_web_ui._drafts import Drafts
from dsh_web_ui._entries import for_page, remark, undone
from dsh_web_ui._outbox import Outbox, Update
from dsh_web_ui._outputs import Outputs
from dsh_web_ui._panels import panels_of
from dsh_web_ui._prompts import Prompts

_REFRESH_SECONDS, _DRAW_SECONDS = 0.1, 0.05
_QUICKEST_READ, _SLOWEST_READ = 0.2, 1.0
_ABANDONED_SECONDS = 300
_OUTCOMES = {"completed": "finished", "aborted": "stopped"}


class Chat:
    agent: Agent

    def __init__(
        self, harness: Harness, notices: Notices, drafts: Drafts, on_state: Callable[["Chat"], None]
    ) -> None:
        self.harness = harness
        self.prompts = Prompts(self._on_prompts)
        self.watchers: set[Outbox] = set()
        self.is_unread = False
        self.closing = anyio.CancelScope()
        self.closed = anyio.Event()
        self._notices, self._drafts, self._on_state = notices, drafts, on_state
        self._outcome: str | None = None
        self._last_carried: Carried | None = None
        self._remarks: list[Update] = []
        self._subagent_ends: dict[str, str] = {}
        self._answer = ArrivingAnswer()
        self._outputs = Outputs(self.broadcast)
        self._stale, self._streamed, self._started = Bell(), Bell(), Bell()

    @property
    def state(self) -> str | None:
        """`None` before its first turn."""
        if self.prompts.ids:
            return "waiting"
        return "running" if self.agent.status == "running" else self._outcome

    @property
    def is_busy(self) -> bool:
        jobs = self.agent.scope.find(Jobs)
        has_jobs = jobs is not None and any(not job.over for job in jobs.list(self.agent))
        return self.agent.status == "running" or has_jobs

    @property
    def carried(self) -> Carried:
        """Also once it has closed."""
        return self._last_carried or Carried.of(self.harness, self.agent)

    async def set_up(self, scope: Scope) -> None:
        await self._notices.follow(scope)
        await answered_by(self.prompts)(scope)

    @contextmanager
    def following(self, agent: Agent) -> Iterator[None]:
        self.agent, events = agent, agent.events
        self.catch_up()
        with (
            events.on(SESSION_EVENT, self._on_event),
            events.on(MODEL_DELTA, self._on_delta),
            events.on(AGENT_STATUS, self._on_status),
            events.on(COMMAND_STARTED, self._on_command),
            events.around(APPROVAL_REQUEST, self.prompts.approve),
        ):
            try:
                yield
            finally:
                with suppress(DshError):  # The agent may have ended by itself.
                    self._last_carried = self.carried

    def catch_up(self) -> None:
        """With what the log gained while this was not listening."""
        for entry in self.agent.session.project(TRANSCRIPT).entries:
            self._note(entry, is_own=True)

    def add_watcher(self, outbox: Outbox) -> None:
        """Nothing waits here, so no event can fall between the past and what follows."""
        session, transcript = self.agent.session, self.agent.session.project(TRANSCRIPT)
        self._show_notices()
        entries = heapq.merge(for_page(transcript.entries), self._remarks, key=_position)
        origin = session.header.worktree
        place = {"cwd": session.cwd, "workspace": origin.workspace if origin else self.harness.cwd}
        for update in (
            {"type": "opened", "id": session.id, **place, "entries": list(entries)},
            undone(transcript),
            *self._answer.so_far(),
            *self._outputs.so_far(),
            self._status(),
            self.prompts.as_update(),
        ):
            outbox.post(update)
        self.watchers.add(outbox)
        self.mark_if_seen()
        self.refresh()

    def remove_watcher(self, outbox: Outbox) -> None:
        self.watchers.discard(outbox)
        self.refresh()

    def mark_if_seen(self) -> None:
        if self.is_unread and self._is_in_view:
            self.is_unread = False
            self._on_state(self)

    def close(self) -> None:
        """In every page. The server goes on for the other sessions."""
        self.broadcast({"type": "closed"})
        self.closing.cancel()

    def broadcast(self, update: Update) -> None:
        for outbox in self.watchers:
            outbox.post(update)

    def refresh(self) -> None:
        self._stale.ring()

    def say(self, text: str) -> None:
        """A remark for every page. A reload shows it in the same place."""
        shown = {**remark(text), "after": len(self.agent.session.events) - 1}
        self._remarks.append(shown)
        self.broadcast({"type": "entries", "entries": [shown]})

    async def run(self) -> None:
        """Keep the pages fresh. Return once nobody has needed the session for some minutes."""
        async with task_group() as tasks:
            tasks.start_soon(self._draw_the_answer)
            tasks.start_soon(self._read_outputs)
            while True:
                with anyio.move_on_after(_ABANDONED_SECONDS) as quiet:
                    await self._stale.wait()
                if quiet.cancelled_caught and not (self.watchers or self.is_busy):
                    return
                await self._refresh()
                await anyio.sleep(_REFRESH_SECONDS)

    async def _refresh(self) -> None:
        self._show_notices()
        waiting = self.agent.session.project(TRANSCRIPT).waiting
        standing = [
            *(f"prompt:{e}" for e in self.prompts.ids),
            *(f"queued:{e.id}" for e in waiting),
        ]
        with suppress(DshError):  # The next key reports a disk that cannot be written.
            await self._drafts.rescue(self.agent.id, standing)
        try:
            panels = panels_of(self.harness, self.agent, self._outputs, self._subagent_ends)
            self.broadcast(await panels)
        except DshError as error:
            self.broadcast({"type": "entries", "entries": [remark(str(error), failed=True)]})

    async def _draw_the_answer(self) -> None:
        while True:
            await self._streamed.wait()
            self._send_deltas()
            await anyio.sleep(_DRAW_SECONDS)

    def _send_deltas(self) -> None:
        for update in self._answer.news():
            self.broadcast(update)

    async def _read_outputs(self) -> None:
        """A remote world is asked over the network, so a quiet command is asked less often."""
        while True:
            await self._started.wait()
            pause = _QUICKEST_READ
            while self._outputs.are_live:
                with anyio.move_on_after(pause):
                    await self._started.wait()
                    await anyio.sleep(_QUICKEST_READ)
                has_news = await self._outputs.read(is_wanted=bool(self.watchers))
                pause = _QUICKEST_READ if has_news else min(2 * pause, _SLOWEST_READ)

    @property
    def _is_in_view(self) -> bool:
        return any(each.is_watched for each in self.watchers)

    def _show_notices(self) -> None:
        for notice in self._notices.unread():
            self.say(notice)

    def _status(self) -> Update:
        return {"type": "status", "status": self.agent.status}

    def _note(self, entry: Entry, *, is_own: bool) -> None:
        match entry:
            case TurnEnd(reason=reason) if is_own:
                self._outcome = _OUTCOMES.get(reason.kind, "failed")
            case Other(record=SubagentEnded(child_id=child, stop_reason=why)):
                self._subagent_ends[child] = why

    def _on_event(self, appended: Appended) -> None:
        self.refresh()
        if not (entry := entry_of(appended)):
            return
        session = appended.session
        self._note(entry, is_own=session is self.agent.session)
        if isinstance(entry, Result) and (agent := self.harness.get(AgentRegistry).get(session.id)):
            self._outputs.on_result(agent, entry)
        if session is self.agent.session:
            self._on_own_entry(entry)
        for outbox in self.watchers:
            if outbox.subagent == session.id:
                outbox.post(
                    {"type": "subagent", "session": session.id, "entries": for_page([entry])}
                )

    def _on_own_entry(self, entry: Entry) -> None:
        match entry:
            case Answer() | Notice(kind="attempt") | TurnEnd() if self._answer:
                self._send_deltas()
                self._answer = ArrivingAnswer()
                self.broadcast({"type": "settled"})
        if self.watchers and (entries := for_page([entry])):
            self.broadcast({"type": "entries", "entries": entries})
        if isinstance(entry, Rewind):
            self.broadcast(undone(self.agent.session.project(TRANSCRIPT)))

    def _on_delta(self, streamed: ModelDelta) -> None:
        agent, delta = streamed
        if agent is self.agent and isinstance(delta, TextDelta | ReasoningDelta):
            self._answer.add("text" if isinstance(delta, TextDelta) else "reasoning", delta.text)
            self._streamed.ring()

    def _on_command(self, started: CommandStarted) -> None:
        self._outputs.on_start(started)
        self._started.ring()

    def _on_status(self, change: StatusChange) -> None:
        self.refresh()
        if change.agent is self.agent:
            self.is_unread = change.status == "idle" and not self._is_in_view
            self.broadcast(self._status())
            self._on_state(self)

    def _on_prompts(self) -> None:
        self.broadcast(self.prompts.as_update())
        self.refresh()
        self._on_state(self)


def _position(entry: Update) -> int:
    return cast("int", entry.get("seq", entry.get("after")))
