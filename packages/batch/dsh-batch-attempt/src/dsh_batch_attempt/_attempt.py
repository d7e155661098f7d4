import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import anyio
from anyio import to_thread

from dsh_batch import BUDGET_SPENT, PATCH, TRAJECTORY, TRANSCRIPT, Attempt, Meter, Outcome, Result
from dsh_batch_attempt._blueprints import Planned, planned
from dsh_batch_attempt._commands import Commands
from dsh_batch_attempt._enclosure import Enclosure
from dsh_batch_attempt._guard import Guard
from dsh_batch_attempt._scratch import REMOTE_PARENT, Scratch
from dsh_batch_attempt._shipping import shipping
from dsh_batch_attempt._workspaces import lay_out, packed
from dsh_kernel import DshError, Next, describe, well_formed
from dsh_llm import LLM_STREAM, LlmError, Reply, Streaming
from dsh_runtime import Harness, open_harness
from dsh_session import StoredLog
from dsh_session_export import read_logs, to_atif, to_html
from dsh_shell import Shell
from dsh_verifier import Verdict

MAX_ANSWER = 4000
"""Characters in a result. The log has the rest."""


async def run_attempt(attempt: Attempt, meter: Meter) -> Outcome | None:
    """A harness of its own, on a copy of the workspace that is then removed."""
    trial, began = _Trial(attempt, meter), time.monotonic()
    try:
        async with _scratch_directory() as scratch:
            blueprint = await _furnished(attempt, scratch)
            async with open_harness(blueprint, trial.notices.append) as harness:
                await trial.run(harness, blueprint, scratch / "logs")
    except Exception as error:
        trial.note(verdict="error", error=well_formed(describe(error)))
    trial.note(seconds=round(time.monotonic() - began, 3))
    if trial.notices:
        trial.files["notices.txt"] = "\n".join([*trial.notices, ""]).encode(errors="replace")
    return None if trial.refused else Outcome(trial.result, trial.files)


class _Trial:
    """Gathers as it goes, so that an attempt that breaks still leaves what it had."""

    def __init__(self, attempt: Attempt, meter: Meter) -> None:
        self._attempt = attempt
        self._meter = meter
        self.result = Result(verdict="error")
        self.files: dict[str, bytes] = {}
        self.notices: list[str] = []
        self.refused = False

    def note(self, **facts: object) -> None:
        self.result = self.result.model_copy(update=facts)

    async def run(self, harness: Harness, blueprint: Planned, logs: Path) -> None:
        task, enclosure = self._attempt.task, harness.get(Enclosure)
        local = None if blueprint.is_remote else blueprint.launch.cwd
        commands = Commands(harness.get(Shell), local, await enclosure.profiles_policy())
        if task.setup and not (await self._command(commands, "setup", task.setup)).passed:
            raise DshError("SETUP_FAILED", "The setup command failed. See setup.txt.")
        baseline = await commands.baseline()
        guard = Guard(task, harness, commands, blueprint.remote) if task.is_guarded else None
        if guard:
            self.note(unmatched=await guard.prepare() or None)
        async with enclosure.ending_processes():
            await self._take_turn(harness, logs)
        if self.refused:
            return
        self.files[PATCH] = await commands.patch(baseline)
        if self.result.reason == "error":
            return
        if guard:
            self.note(restored=await guard.restore())
        await self._grade(guard.grader() if guard else commands)

    async def _take_turn(self, harness: Harness, logs: Path) -> None:
        with harness.scope.events.around(LLM_STREAM, self._metered):
            async with harness.agent(limits=self._attempt.limits) as conversation:
                turn = await conversation.run(self._attempt.task.prompt)
        self.note(
            reason=turn.reason,
            error=turn.error and turn.error.message,
            answer=turn.text[:MAX_ANSWER],
            steps=turn.steps,
            usage=turn.usage,
        )
        session = conversation.agent.session
        log = StoredLog(session.header, session.events)
        self.files |= await to_thread.run_sync(_log_files, logs, log)

    async def _metered(self, call: Streaming, rest: Next[Streaming, Reply]) -> Reply:
        try:
            return await self._meter.around_call(call, rest)
        except LlmError as error:  # Also that of a subagent's call, which the turn outlives.
            self.refused |= error.code == BUDGET_SPENT
            raise

    async def _grade(self, commands: Commands) -> None:
        if not (script := self._attempt.task.verify):
            self.note(verdict="unverified")
        elif (verdict := await self._command(commands, "verify", script)).judged:
            self.note(verdict="passed" if verdict.passed else "failed")
        else:
            self.note(verdict="error", ungraded=verdict.ending, error=_why_ungraded(verdict))

    async def _command(self, commands: Commands, name: str, script: str) -> Verdict:
        verdict = await commands.run(script)
        self.files[f"{name}.txt"] = verdict.report.encode(errors="replace")
        return verdict


def _why_ungraded(verdict: Verdict) -> str:
    if verdict.done.timed_out:
        return (
            "verify timed out. See verify.txt. If the work does not hang, give it longer with "
            "--set shell.max_timeout=SECONDS and --retry-errors."
        )
    return f"verify could not find or start a program ({verdict.ending}). See verify.txt."


async def _furnished(attempt: Attempt, scratch: Path) -> Planned:
    """The attempt's plugins, with its files in their world."""
    source, workspace = attempt.task.workspace, scratch / "workspace"
    remote = f"{REMOTE_PARENT}/{scratch.name}/workspace"
    blueprint = planned(attempt.profile, workspace, scratch / "logs", remote)
    if source and not blueprint.is_remote:
        await to_thread.run_sync(lay_out, source, workspace)
    else:
        workspace.mkdir()
    plan = [*blueprint.plan, *Enclosure(attempt, blueprint).mounts()]
    if blueprint.is_remote:
        archive = source and await to_thread.run_sync(packed, source)
        plan.insert(0, shipping(archive, in_scratch=True))
    return replace(blueprint, plan=plan)


def _log_files(logs: Path, own: StoredLog) -> dict[str, bytes]:
    files = {
        "log.jsonl" if path.stem == own.header.id else path.name: path.read_bytes()
        for path in logs.glob("*.jsonl")
    }
    subagents = read_logs(logs).values() if len(files) > 1 else ()
    views = {TRANSCRIPT: to_html(own), TRAJECTORY: to_atif(own, subagents)}
    return files | {name: text.encode() for name, text in views.items()}


@asynccontextmanager
async def _scratch_directory() -> AsyncIterator[Path]:
    scratch = Scratch()
    try:
        yield scratch.path
    finally:
        with anyio.CancelScope(shield=True):
            await to_thread.run_sync(scratch.close)
