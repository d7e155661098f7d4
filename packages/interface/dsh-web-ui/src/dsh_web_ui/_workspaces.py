"""A harness for each workspace in use, and a chat for each open session."""

from argparse import Namespace
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup, TaskStatus

from dsh_agent import Agent, AgentHandle
from dsh_command import blueprint_from, limits_from, note, set_planning
from dsh_interactive import Notices, carried_permission, interactive, is_planning
from dsh_kernel import DshError, describe
from dsh_llm import CallConfig
from dsh_runtime import Blueprint, Harness, is_local, open_harness
from dsh_session import SessionPersistence, StoredLog
from dsh_web_ui._chat import Chat
from dsh_web_ui._outbox import Update


class Workspaces:
    first: Harness
    """That of the folder where dsh was started."""

    def __init__(self, options: Namespace, tasks: TaskGroup) -> None:
        self.tasks = tasks
        self._options = options
        self._harnesses: dict[str, Harness] = {}
        self._notices: dict[str, list[str]] = {}
        self._chats: dict[str, Chat] = {}
        self._last_models: dict[str, CallConfig] = {}
        self._opening = anyio.Lock()

    async def start(self) -> Harness:
        self.first = await self._harness(self._options.cwd)
        return self.first

    @property
    def are_local(self) -> bool:
        """If not, the profile names the one workspace."""
        return is_local(self.first.scope.mounts)

    async def chat(
        self, session_id: str | None, cwd: str | None = None, after: Agent | None = None
    ) -> Chat:
        """A session in its own workspace, or with `None` a new one in `cwd`.

        A new one takes the model and the permission mode of the agent that it comes `after`.
        """
        async with self._opening:
            if session_id and (chat := self._chats.get(session_id)):
                if not chat.closing.cancel_called:
                    return chat
                await chat.closed.wait()
            model, permission, plan = None, self._options.permission, self._options.plan
            if session_id:
                header = (await self.first.get(SessionPersistence).inspect(session_id)).header
                cwd = header.worktree.workspace if header.worktree else header.cwd
                model = self._model_of(header.id, header.parent_session)
                # What the person has chosen since launch outranks the command line.
                permission, plan = (None, None) if model else (permission, plan)
            elif after:
                model, permission = after.options.model, carried_permission(after, permission)
                plan = is_planning(after)
            harness = await self._harness(cwd) if cwd and self.are_local else self.first
            chat = Chat(harness, Notices(self._notices[str(harness.blueprint.launch.cwd)]))
            await self.tasks.start(self._keep_chat, chat, session_id, model, permission, plan)
            return chat

    async def stranded(self, session_id: str) -> StoredLog | None:
        """The log of a session that can only be read, as its workspace has moved."""
        if session_id in self._chats:
            return None
        store = self.first.get(SessionPersistence)
        header = next((s.header for s in await store.list() if s.header.id == session_id), None)
        if header and await self.first.has_moved(header):
            return await store.inspect(session_id)
        return None

    async def move(self, session_id: str, cwd: str) -> None:
        """In a world whose workspace the profile names, that is where it goes."""
        async with self._opening:
            if await self.stranded(session_id):
                harness = await self._harness(cwd) if self.are_local else self.first
                await harness.adopt(session_id)

    async def sessions(self) -> list[Update]:
        """Those that a person has spoken in, newest first."""
        chats = list(self._chats.values())
        for chat in chats:
            with suppress(DshError):  # That session reports it, and the others are still listed.
                await chat.agent.session.flush()
        running = {chat.agent.id for chat in chats if chat.agent.status == "running"}
        return [
            {
                "id": log.header.id,
                "title": log.title,
                "cwd": log.header.cwd or "",
                "time": log.updated_at,
                "running": log.header.id in running,
            }
            for log in await self.first.get(SessionPersistence).list()
            if log.title and not log.header.delegation_depth
        ]

    def _model_of(self, session_id: str, forked_from: str | None) -> CallConfig | None:
        """`None` unless the session, or its original, has been open since launch."""
        live = {key: chat.agent.options.model for key, chat in self._chats.items()}
        models = self._last_models | live
        return models.get(session_id) or models.get(forked_from or "")

    async def _harness(self, cwd: str) -> Harness:
        blueprint = blueprint_from(Namespace(**vars(self._options) | {"cwd": cwd}))
        if (key := str(blueprint.launch.cwd)) not in self._harnesses:
            self._notices[key] = []
            self._harnesses[key] = await self.tasks.start(self._keep_harness, blueprint)
        return self._harnesses[key]

    async def _keep_harness(self, blueprint: Blueprint, task_status: TaskStatus[Harness]) -> None:
        key = str(blueprint.launch.cwd)
        async with open_harness(interactive(blueprint), partial(self._report, key)) as harness:
            task_status.started(harness)
            await anyio.sleep_forever()

    async def _keep_chat(
        self,
        chat: Chat,
        resume: str | None,
        model: CallConfig | None,
        permission: str | None,
        plan: bool | None,
        task_status: TaskStatus[None],
    ) -> None:
        handle = await chat.harness.start_agent(
            resume=resume,
            model=model,
            permission=permission,
            limits=limits_from(self._options),
            setup=chat.set_up,
        )
        self._chats[handle.agent.id] = chat
        try:
            set_planning(handle.agent, on=plan)
            with chat.closing, chat.following(handle.agent):
                task_status.started()
                await chat.run()
        finally:
            chat.closing.cancel()
            with anyio.CancelScope(shield=True):
                await self._dispose(handle)
            del self._chats[handle.agent.id]
            self._last_models[handle.agent.id] = handle.agent.options.model
            chat.closed.set()

    async def _dispose(self, handle: AgentHandle) -> None:
        try:
            await handle.dispose()
        except Exception as error:  # The other sessions go on.
            note(describe(error), "red")

    def _report(self, key: str, notice: str) -> None:
        note(notice, "yellow")
        self._notices[key].append(notice)
        for chat in self._chats.values():
            chat.refresh()
