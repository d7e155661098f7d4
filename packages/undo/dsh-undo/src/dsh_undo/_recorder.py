"""A checkpoint before a turn's first change, and one at its end to tell later edits apart."""

import os
from collections.abc import Callable
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from dsh_checkpoint import Checkpoints, CheckpointSaved, Workspace
from dsh_kernel import DshError, Next, Scope
from dsh_launch import NOTICE
from dsh_sandbox import SandboxPolicy
from dsh_session import Appended, Record, Session, TurnEnded
from dsh_subprocess import Subprocess
from dsh_tools import Invocation, ToolResult


class UndoStarted(Record):
    """Files are about to be restored. The `history/rewind` that follows says that they were."""

    type = "undo/start"
    checkpoint: str | None = None
    """The files just before, for a redo."""


def new_name() -> str:
    return os.urandom(8).hex()


async def workspace_of(scope: Scope, session: Session) -> Workspace:
    policies = scope.find(SandboxPolicy)
    policy = await policies.resolve(session) if policies else None
    return Workspace.under(policy, session.header.cwd or scope.get(Subprocess).cwd)


class _OpenTurn:
    def __init__(self) -> None:
        self.saved = anyio.Event()
        self.end: tuple[Workspace, str] | None = None


class Recorder:
    def __init__(
        self, checkpoints: Checkpoints, skips: Callable[[Invocation], bool], tasks: TaskGroup
    ) -> None:
        self._checkpoints = checkpoints
        self._skips = skips
        self._tasks = tasks
        self._open: dict[str, _OpenTurn] = {}
        self._ending: dict[str, anyio.Event] = {}
        self._switched_off: set[str | None] = set()

    async def before_call(self, call: Invocation, rest: Next[Invocation, ToolResult]) -> ToolResult:
        session = call.agent.session
        # The call that started a subagent has made the checkpoint.
        if self._skips(call) or session.header.delegation_depth:
            return await rest(call)
        if (turn := self._open.get(session.id)) is None:
            turn = self._open[session.id] = _OpenTurn()
            try:
                await self._save_start(call, turn)
            finally:
                turn.saved.set()
        elif not turn.saved.is_set():
            await turn.saved.wait()
        return await rest(call)

    def watch(self, appended: Appended) -> None:
        session, event = appended
        if type(event.record) is TurnEnded:
            turn = self._open.pop(session.id, None)
            if turn and turn.end:
                self._ending[session.id] = anyio.Event()
                self._tasks.start_soon(self._save_end, session.id, *turn.end)

    async def settled(self, session_id: str) -> None:
        """Wait until the end of the session's last turn is recorded."""
        if ending := self._ending.get(session_id):
            await ending.wait()

    async def _save_start(self, call: Invocation, turn: _OpenTurn) -> None:
        agent, saved = call.agent, CheckpointSaved()
        await self.settled(agent.id)
        if (root := agent.session.header.cwd) not in self._switched_off:
            try:
                workspace = await workspace_of(agent.scope, agent.session)
                await self._checkpoints.save(workspace, name := new_name())
            except DshError as error:
                if lasts := error.code == "CHECKPOINT_UNAVAILABLE":
                    self._switched_off.add(root)
                extent = "" if lasts else " for this turn"
                agent.events.emit(NOTICE, f"Undo of files is off{extent}. {error}")
            else:
                saved = CheckpointSaved(name=name)
                turn.end = workspace, str(saved.name_at_end)
        agent.session.append(saved)
        await agent.session.flush()

    async def _save_end(self, session_id: str, workspace: Workspace, name: str) -> None:
        # Shielded, as `dsh run` leaves at once. If it fails, undo asks about every file.
        with anyio.CancelScope(shield=True), suppress(DshError):
            await self._checkpoints.save(workspace, name)
        self._ending.pop(session_id).set()
