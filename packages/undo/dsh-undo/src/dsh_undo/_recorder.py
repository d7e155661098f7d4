"""A checkpoint before a turn's first change, and one at its end to tell later edits apart."""

import os
from collections.abc import Callable
from contextlib import suppress

import anyio

from dsh_agent import Agent, PlannedTurn
from dsh_checkpoint import (
    Checkpoints,
    CheckpointSaved,
    Losses,
    Workspace,
    root_of,
    some,
    workspace_of,
)
from dsh_kernel import DshError, Next
from dsh_launch import NOTICE
from dsh_llm import Message
from dsh_session import TurnReason
from dsh_tools import Invocation, ToolResult
from dsh_undo._records import CheckpointWarned
from dsh_undo._timeline import TIMELINE


def new_name() -> str:
    return os.urandom(8).hex()


async def revert(checkpoints: Checkpoints, workspace: Workspace, own: str | None) -> list[str]:
    """Revert any session's interrupted undo, and the plan named `own`. Returns notices."""
    notices = []
    for name in dict.fromkeys([None, own]):
        if outcome := await checkpoints.resume(workspace, name, forward=False):
            left = [f"Changed since, and left: {some(outcome.left)}."] if outcome.left else []
            said = ["An interrupted undo or redo was reverted first.", *left, *outcome.problems]
            notices.append(" ".join(said))
    if own and not notices:
        return ["An undo or redo was interrupted. Check that the files are as you want them."]
    return notices


class _OpenTurn:
    def __init__(self) -> None:
        self.saved = anyio.Event()
        self.start: tuple[Workspace, CheckpointSaved] | None = None
        self.edited: set[str] = set()


class Recorder:
    def __init__(self, checkpoints: Checkpoints, skips: Callable[[Invocation], bool]) -> None:
        self._checkpoints = checkpoints
        self._skips = skips
        self._open: dict[str, _OpenTurn] = {}
        self._switched_off: set[str] = set()

    async def around_turn(
        self, planned: PlannedTurn, rest: Next[PlannedTurn, TurnReason]
    ) -> TurnReason:
        agent = planned.agent
        if agent.session.header.delegation_depth:
            return await rest(planned)
        await self._prepare(agent)
        try:
            return await rest(planned)
        finally:
            turn = self._open.pop(agent.id, None)
            # Also when it is stopped: that is when one most wants to hear what it destroyed.
            with anyio.CancelScope(shield=True):
                if turn and turn.start:
                    await self._save_end(agent, *turn.start, turn.edited)

    async def before_call(self, call: Invocation, rest: Next[Invocation, ToolResult]) -> ToolResult:
        session = call.agent.session
        # The call that started a subagent has made the checkpoint.
        if self._skips(call) or session.header.delegation_depth:
            return await rest(call)
        turn = await self._begun(call.agent)
        result = await rest(call)
        if call.traits.kind == "edit" and not result.error_code:
            turn.edited.update(call.traits.subjects(call.arguments))
        return result

    async def before_change(self, agent: Agent, rest: Next[Agent, None]) -> None:
        if not agent.session.header.delegation_depth:
            await self._begun(agent)
        await rest(agent)

    async def _begun(self, agent: Agent) -> _OpenTurn:
        if (turn := self._open.get(agent.id)) is None:
            turn = self._open[agent.id] = _OpenTurn()
            try:
                await self._save_start(agent, turn)
            finally:
                turn.saved.set()
        elif not turn.saved.is_set():
            await turn.saved.wait()
        return turn

    async def _prepare(self, agent: Agent) -> None:
        timeline = agent.session.project(TIMELINE)
        if number := timeline.files_rewound_to:
            said = f"The user put the files back as they were before turn {number}."
            agent.inject(Message.from_plugin("undo", f"{said} Read them again before you edit."))
        own = timeline.abandoned.record.checkpoint if timeline.abandoned else None
        root = agent.session.header.cwd
        if own or (root and await self._checkpoints.may_be_half_restored(root)):
            # The conversation was not rewound, so it is reverting that makes the two agree.
            with anyio.CancelScope(shield=True):
                try:
                    workspace = await workspace_of(agent.scope, agent.session)
                    notices = await revert(self._checkpoints, workspace, own)
                except DshError as error:
                    notices = [f"An interrupted undo has left the files half restored. {error}"]
            for notice in notices:
                agent.events.emit(NOTICE, notice)

    async def _save_start(self, agent: Agent, turn: _OpenTurn) -> None:
        saved = CheckpointSaved()
        if (root := root_of(agent.scope, agent.session)) not in self._switched_off:
            try:
                workspace = await workspace_of(agent.scope, agent.session)
                notices = await self._checkpoints.begin_turn(workspace, name := new_name())
            except DshError as error:
                if lasts := error.code == "CHECKPOINT_UNAVAILABLE":
                    self._switched_off.add(root)
                notices = [f"Undo of files is off{'' if lasts else ' for this turn'}. {error}"]
            else:
                saved = CheckpointSaved(name=name)
                turn.start = workspace, saved
            for notice in notices:
                agent.events.emit(NOTICE, notice)
        agent.session.append(saved)
        await agent.session.flush()

    async def _save_end(
        self, agent: Agent, workspace: Workspace, saved: CheckpointSaved, edited: set[str]
    ) -> None:
        names = str(saved.name), str(saved.name_at_end)
        try:
            losses = await self._checkpoints.end_turn(workspace, *names, edited)
        except DshError as error:
            said = "The turn's end was not recorded, so undo will ask about every change."
            losses = Losses(notices=[f"{said} {error}"])
        for warning in _warnings(losses):
            with suppress(DshError):  # A log that has closed must not silence it.
                agent.session.append(CheckpointWarned(text=warning))
            agent.events.emit(NOTICE, warning)
        for notice in losses.notices:
            agent.events.emit(NOTICE, notice)


def _warnings(losses: Losses) -> list[str]:
    said = []
    if losses.history:
        said.append(
            f"This turn destroyed or rewrote git history: {some(losses.history)}. "
            "`dsh undo --git` or /undo brings it back."
        )
    if losses.unrecorded:
        said.append(
            "This turn changed or removed what is ignored or oversized, so undo cannot bring it "
            f"back: {some(losses.unrecorded)}. checkpoint.copy_ignored records ignored files."
        )
    return said
