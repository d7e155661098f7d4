import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
from anyio import to_thread

from dsh_batch import PATCH, TRANSCRIPT, Attempt, Meter, Outcome, Result, Verdict
from dsh_batch_attempt._commands import Commands, ending, succeeded
from dsh_batch_attempt._workspaces import lay_out
from dsh_kernel import DshError, Next, describe, well_formed
from dsh_launch import Launch
from dsh_llm import LLM_STREAM, LlmError, Reply, Streaming
from dsh_profile import Folders, Profile
from dsh_runtime import Blueprint, Harness, dsh_home, open_harness
from dsh_session import SessionPersistence
from dsh_session_export import to_html, to_jsonl
from dsh_shell import Shell

MAX_ANSWER = 4000
"""Characters in a result. The log has the rest."""


async def run_attempt(attempt: Attempt, meter: Meter) -> Outcome | None:
    """A `RunAttempt`: a harness of its own, on a copy of the workspace that is then removed."""
    trial, began = _Trial(attempt, meter), time.monotonic()
    try:
        async with _scratch_directory() as scratch:
            workspace = scratch / "workspace"
            await to_thread.run_sync(lay_out, attempt.task.workspace, workspace)
            blueprint = _blueprint(attempt.profile, workspace, scratch / "sessions")
            async with open_harness(blueprint, trial.notices.append) as harness:
                await trial.run(harness, Commands(harness.get(Shell), workspace))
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

    async def run(self, harness: Harness, commands: Commands) -> None:
        task = self._attempt.task
        if task.setup and not await self._passes(commands, "setup", task.setup):
            raise DshError("SETUP_FAILED", "The setup command failed. See setup.txt.")
        baseline = await commands.baseline()
        await self._take_turn(harness)
        if self.refused:
            return
        self.files[PATCH] = await commands.patch(baseline)
        if self.result.reason != "error":
            self.note(verdict=await self._verdict(commands))

    async def _take_turn(self, harness: Harness) -> None:
        with harness.scope.events.around(LLM_STREAM, self._metered):
            turn = await harness.run(self._attempt.task.prompt, limits=self._attempt.limits)
        self.note(
            reason=turn.reason,
            error=turn.error and turn.error.message,
            answer=turn.text[:MAX_ANSWER],
            steps=turn.steps,
            usage=turn.usage,
        )
        stored = harness.get(SessionPersistence)
        for number, summary in enumerate(await stored.list(), 1):
            log = await stored.inspect(summary.header.id)
            if log.header.id == turn.session_id:
                self.files["log.jsonl"] = to_jsonl(log).encode()
                self.files[TRANSCRIPT] = to_html(log).encode()
            else:
                self.files[f"subagent-{number}.jsonl"] = to_jsonl(log).encode()

    async def _metered(self, call: Streaming, rest: Next[Streaming, Reply]) -> Reply:
        if not await self._meter.admit():
            self.refused = True
            raise LlmError.of("BUDGET_SPENT", "The batch's budget is spent.")
        reply = await rest(call)
        await self._meter.charge(reply.usage.cost if reply.usage else None)
        return reply

    async def _verdict(self, commands: Commands) -> Verdict:
        if not (script := self._attempt.task.verify):
            return "unverified"
        return "passed" if await self._passes(commands, "verify", script) else "failed"

    async def _passes(self, commands: Commands, name: str, script: str) -> bool:
        done = await commands.run(script)
        self.files[f"{name}.txt"] = f"{done.output}\n[{ending(done)}]\n".encode(errors="replace")
        return succeeded(done)


def _blueprint(profile: object, workspace: Path, sessions: Path) -> Blueprint:
    """Logs go to the batch's directory in the end, and never among the user's own sessions."""
    assert isinstance(profile, Profile)
    home, slot = dsh_home(), "session-persistence"
    settings = {f"{slot}.use": f"{slot}-jsonl", f"{slot}.directory": str(sessions)}
    launch = Launch(home, workspace, profile.model, profile.secret_names, str(profile.path))
    folders = Folders(home / "profiles", profile.path.parent)
    return Blueprint(profile.overridden(settings, "dsh batch"), launch, folders)


@asynccontextmanager
async def _scratch_directory() -> AsyncIterator[Path]:
    scratch = TemporaryDirectory(prefix="dsh-batch-", ignore_cleanup_errors=True)
    try:
        yield Path(scratch.name).resolve()
    finally:
        with anyio.CancelScope(shield=True):
            await to_thread.run_sync(scratch.cleanup)
