"""One attempt, as the batch runner hosts it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
from typing_extensions import override

from dsh_agent import Agent, AgentOptions, AgentRegistry
from dsh_batch import BUDGET_SPENT, TRAJECTORY, TRANSCRIPT, CustomAttempt, Meter, Outcome, Result
from dsh_checkpoint import Checkpoints, Workspace
from dsh_kernel import DshError, Scope, Value, describe, well_formed
from dsh_llm import LLM_STREAM, CallConfig, Message
from dsh_race._copy import Copy
from dsh_race._records import AttemptEnded
from dsh_race._rules import is_external
from dsh_runtime import Blueprint, Conversation, Harness, open_harness, withdraw
from dsh_sandbox import SandboxPolicy
from dsh_session import (
    INBOX,
    SPENDING,
    DirectoryChanged,
    Session,
    SessionEvent,
    SessionHeader,
    StepStarted,
    StoredLog,
    WorktreeOrigin,
)
from dsh_session_export import read_logs, to_atif, to_html
from dsh_shell import Shell
from dsh_subagent import Subagents, Task
from dsh_tools import Tools
from dsh_verifier import verify

REPORT = "attempt.json"
_MOST_UNRECORDED = 100
_IN_A_COPY = (
    "You now work in {copy}, a copy of {original}. Use paths in the copy. Only your changes to "
    "files go back, and none to ignored files or to git. Installed dependencies are read-only. "
    "Nobody can answer questions or approve anything."
)
_CHECKED = " When you stop, this command checks your work:\n\n{verify}"


class Report(Value):
    """It goes through a file, so that an attempt that is interrupted leaves one too."""

    ended: AttemptEnded
    notices: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Start:
    """What all attempts begin with."""

    blueprint: Blueprint
    header: SessionHeader
    events: Sequence[SessionEvent]
    cwd: str
    model: CallConfig
    messages: Sequence[Message]
    """The turn's input. The task is the last."""
    workspace: Workspace
    checkpoint: str


@dataclass(frozen=True, slots=True, kw_only=True)
class RaceAttempt(CustomAttempt):
    """Its task's prompt is the whole conversation as text, for an external subagent."""

    start: Start
    copy: Copy
    folder: Path

    @override
    async def run(self, meter: Meter) -> Outcome:
        await _Run(self).run(meter)
        return Outcome(Result(verdict="unverified"))

    def unfinished(self, failure: str | None = None) -> AttemptEnded:
        return AttemptEnded(
            number=self.number,
            entrant=str(self.model),
            verdict="error" if failure else "interrupted",
            detail=failure or "",
            workspace=self.copy.fork.root,
            folder=str(self.folder),
        )


class _Run:
    def __init__(self, attempt: RaceAttempt) -> None:
        self._attempt, self._start, self._copy = attempt, attempt.start, attempt.copy
        self._ended = attempt.unfinished()

    async def run(self, meter: Meter) -> None:
        began, folder, notices = time.monotonic(), self._attempt.folder, list[str]()
        try:
            blueprint = self._copy.blueprint(self._start.blueprint, folder)
            async with open_harness(blueprint, notices.append) as harness:
                notices[:] = [each for each in notices if each not in blueprint.notices()]
                with harness.scope.events.around(LLM_STREAM, meter.around_call):
                    await self._work_and_verify(harness)
        except Exception as error:
            self._note(verdict="error", detail=describe(error))
        finally:
            self._note(seconds=round(time.monotonic() - began, 3))
            report = Report(ended=self._ended, notices=tuple(map(well_formed, notices)))
            with suppress(OSError):  # The race then says that it left no report.
                (folder / REPORT).write_text(report.model_dump_json(), encoding="utf-8")

    def _note(self, **facts: object) -> None:
        clean = {k: well_formed(v) if isinstance(v, str) else v for k, v in facts.items()}
        self._ended = self._ended.model_copy(update=clean)

    async def _work_and_verify(self, harness: Harness) -> None:
        try:
            session_id = await self._work(harness)
        finally:
            # Its processes have ended, so what is recorded is what `verify` judges.
            with anyio.CancelScope(shield=True):
                await self._record(harness.get(Checkpoints))
        if self._ended.verdict == "error":
            return
        if not (script := self._attempt.task.verify):
            self._note(verdict="unverified")
            return
        # In the attempt's session, which knows the hosts that the user allows for the project.
        options = AgentOptions(self._start.model)
        handle = await harness.get(AgentRegistry).resume(options, session_id)
        try:
            verdict = await verify(harness.get(Shell), script, session=handle.agent.session)
        finally:
            await handle.dispose()
        (self._attempt.folder / "verify.txt").write_bytes(verdict.report.encode(errors="replace"))
        if not verdict.judged:
            self._note(verdict="error", detail=f"the check could not run: {verdict.ending}")
            return
        details = filter(None, ["" if verdict.passed else verdict.ending, self._ended.detail])
        self._note(verdict="passed" if verdict.passed else "failed", detail="; ".join(details))

    async def _work(self, harness: Harness) -> str:
        start, entrant = self._start, self._ended.entrant
        is_own = is_external(entrant) or entrant == start.model.route
        model = start.model if is_own else CallConfig.parse(entrant)
        handle = await harness.get(AgentRegistry).create(
            AgentOptions(model, self._attempt.limits),
            self._header(),
            seed=start.events,
            setup=self._move_in,
        )
        try:
            await (self._delegate if is_external(entrant) else self._take_turn)(handle.agent)
        finally:
            await handle.dispose()
            self._keep_the_log(handle.agent.session)
        return handle.agent.id

    def _header(self) -> SessionHeader:
        start, original = self._start, self._copy.original
        # As for a worktree, so that what the user allowed for the project holds in the copy.
        project = start.header.worktree.workspace if start.header.worktree else original
        return SessionHeader(
            cwd=self._copy.fork.root,
            parent_session=start.header.id,
            seed_length=len(start.events),
            origin="race",
            worktree=WorktreeOrigin(name=start.checkpoint, checkout=original, workspace=project),
        )

    async def _move_in(self, scope: Scope) -> None:
        session, copy = scope.get(Session), self._copy
        # They are the racing session's own, of which `Start.messages` are this turn's.
        withdraw(session, {each.id for queue in session.project(INBOX).values() for each in queue})
        session.append(DirectoryChanged(cwd=copy.counterpart(self._start.cwd) or copy.fork.root))
        if copy.policy and (policies := scope.find(SandboxPolicy)):
            policies.set_mode(session, copy.policy.mode)
        scope.hold(scope.get(Tools).guard(copy.refuse_the_original))

    def _briefing(self) -> str:
        text = _IN_A_COPY.format(copy=self._copy.fork.root, original=self._copy.original)
        script = self._attempt.task.verify
        return text + _CHECKED.format(verify=script) if script else text

    async def _take_turn(self, agent: Agent) -> None:
        *context, task = self._start.messages
        for message in (*context, Message.from_plugin("race", self._briefing())):
            agent.inject(message)
        turn = await Conversation(agent).run(task)
        self._note(answer=turn.text)
        if turn.error and turn.error.code == BUDGET_SPENT:
            self._note(detail="stopped at max-cost")
        elif turn.error or turn.reason == "blocked":
            self._note(verdict="error", detail=turn.error.message if turn.error else turn.detail)
        elif turn.reason != "completed":
            self._note(detail=f"stopped at {turn.detail or turn.reason}")

    async def _delegate(self, agent: Agent) -> None:
        task = Task(agent, f"{self._attempt.task.prompt}\n\n{self._briefing()}", "race")
        with anyio.move_on_after(self._attempt.limits.max_seconds):
            _, result = await agent.scope.get(Subagents).run(self._ended.entrant, task)
            self._note(answer=result.output)
            if result.stop_reason not in ("completed", "max-tokens"):
                self._note(verdict="error", detail=result.diagnostic or result.stop_reason)
            return
        self._note(detail="stopped at max-seconds")

    def _keep_the_log(self, session: Session) -> None:
        own, spent = session.events[len(self._start.events) :], SPENDING.initial()
        for event in own:
            spent = SPENDING.apply(spent, event)
        steps = sum(isinstance(event.record, StepStarted) for event in own)
        self._note(steps=steps, usage=spent.session.usage)
        log, folder = StoredLog(session.header, session.events), self._attempt.folder
        (folder / TRANSCRIPT).write_bytes(to_html(log).encode())
        (folder / TRAJECTORY).write_bytes(to_atif(log, read_logs(folder).values()).encode())

    async def _record(self, checkpoints: Checkpoints) -> None:
        workspace, base = self._start.workspace, self._start.checkpoint
        name = f"{base}-{self._attempt.number}"
        try:
            unrecorded = await checkpoints.save_fork(workspace, base, self._copy.fork, name)
            changes = (await checkpoints.compare(workspace, base, name)).changes
        except DshError as error:
            self._note(verdict="error", detail=f"Its files were not recorded. {error}")
            return
        shown = tuple(map(well_formed, unrecorded[:_MOST_UNRECORDED]))
        self._note(checkpoint=name, changed=len(changes), unrecorded=shown)
