"""Opens and closes sessions, each in the harness of its workspace."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup, TaskStatus

from dsh_agent import AgentHandle
from dsh_command import limits_from, note, set_planning
from dsh_interactive import forget_if_unused, was_used
from dsh_kernel import DshError, describe
from dsh_llm import CallConfig
from dsh_runtime import Harness, is_local
from dsh_session import SessionHeader, SessionPersistence, Sessions, StoredLog
from dsh_slash import SlashCommand
from dsh_web_ui._carried import FULL_ACCESS, Carried, narrow, narrow_as_if_new
from dsh_web_ui._chat import Chat
from dsh_web_ui._drafts import Drafts
from dsh_web_ui._folder import Folder, Stored
from dsh_web_ui._harnesses import Harnesses
from dsh_web_ui._listing import Listing
from dsh_web_ui._outbox import Outbox
from dsh_web_ui._worktrees import Held, HeldWorktrees


class New(NamedTuple):
    """What a new session starts with."""

    cwd: str | None = None
    after: Carried | None = None
    full_access: bool = False
    """Whether even the mode with no sandbox is carried."""
    worktree: str | bool = False
    """One's name, or `True` for a new one."""


class _Choices(NamedTuple):
    model: CallConfig | None
    permission: str | None
    plan: bool | None
    at_most: str | None = None
    """A mode that holds only if it is the narrower."""


class _LastSeen(Stored):
    session: str


class Workspaces:
    drafts: Drafts
    listing: Listing
    _last_seen: Folder[_LastSeen]

    def __init__(self, options: Namespace, tasks: TaskGroup) -> None:
        self.tasks = tasks
        self.harnesses = Harnesses(options, tasks, self._on_notice, self._closed)
        self.pages: dict[Outbox, str] = {}
        """Each page that shows a session, and which."""
        self.worktrees: dict[Chat, Held] = {}
        self._options = options
        self._chats: dict[str, Chat] = {}
        self._last_models: dict[str, CallConfig | None] = {}
        self._reopening: set[Chat] = set()
        self._reloaded: set[str] = set()
        """Sessions that have not been open since their workspace's settings changed."""
        self._unclosed: set[Chat] = set()
        self._held = HeldWorktrees(tasks)
        self._opening = anyio.Lock()

    async def start(self, commands: Sequence[SlashCommand] = ()) -> Harness:
        self.harnesses.commands = commands
        home = (await self.harnesses.at(self._options.cwd)).blueprint.launch.home / "web"
        self.drafts = Drafts(home / "drafts", self._on_draft)
        self.listing = Listing(home / "states", lambda: self._store, self._chats, self.drafts)
        self._last_seen = Folder(home / "last-seen", _LastSeen)
        await self.listing.clear_up()
        self.tasks.start_soon(self.listing.run)
        return self.first

    @property
    def first(self) -> Harness:
        return self.harnesses.first

    @property
    def are_local(self) -> bool:
        """If not, the profile names the one workspace."""
        return is_local(self.first.scope.mounts)

    @property
    def last_seen(self) -> str | None:
        """The session that was last in view when dsh was started in the same way."""
        return record.session if (record := self._last_seen.records.get(self._launch)) else None

    async def remember(self, session_id: str | None) -> None:
        with suppress(DshError):  # The next launch then starts a new session.
            if session_id is None:
                await self._last_seen.delete(self._launch)
            elif session_id != self.last_seen:
                await self._last_seen.put(_LastSeen(key=self._launch, session=session_id))

    async def chat(self, session: str | New) -> Chat:
        async with self._opening:
            if isinstance(session, New):
                harness = await self._harness(session.cwd)
                choices = self._choices_for(session, harness.cwd)
                return await self._start(harness, None, choices, session.worktree)
            if chat := self._chats.get(session):
                if not chat.closing.cancel_called:
                    return chat
                await chat.closed.wait()
            header = (await self._store.inspect(session)).header
            origin = header.worktree
            harness = await self._harness(origin.workspace if origin else header.cwd)
            choices = self._choices_kept(header)
            chat = await self._start(harness, header, choices, origin.name if origin else False)
            if session in self._reloaded:
                self._reloaded.remove(session)
                if mode := await narrow_as_if_new(harness, chat.agent, self._options.permission):
                    chat.say(f"This session is now in {mode}, as a new one here would be.")
            return chat

    async def exists(self, session_id: str) -> bool:
        if session_id in self._chats or self.drafts.summary(session_id):
            return True
        return any(log.header.id == session_id for log in await self._store.list())

    async def stranded(self, session_id: str) -> StoredLog | None:
        """The log of a session that can only be read, as its workspace has moved."""
        if session_id in self._chats:
            return None
        header = next(
            (s.header for s in await self._store.list() if s.header.id == session_id), None
        )
        if header and header.worktree:  # Which is made again, if that is all that has gone.
            header = header.model_copy(update={"cwd": header.worktree.workspace})
        if header and await self.first.has_moved(header):
            return await self._store.inspect(session_id)
        return None

    async def move(self, session_id: str, cwd: str) -> None:
        """In a world whose workspace the profile names, that is where it goes."""
        async with self._opening:
            if await self.stranded(session_id):
                await (await self._harness(cwd)).adopt(session_id)
        self.listing.refresh()

    def chats_of(self, harness: Harness) -> list[Chat]:
        return [chat for chat in self._chats.values() if chat.harness is harness]

    async def reload(self, harness: Harness) -> None:
        """Start its workspace anew, with the settings that now apply. Its pages follow."""
        async with self._opening:
            stop = await self.harnesses.renew(harness)
            chats = self.chats_of(harness)
            self._reopening = {chat for chat in chats if chat.watchers}
            for chat in chats:
                chat.closing.cancel()
            for chat in chats:
                await chat.closed.wait()
                if not was_used(chat.agent):  # The workspace may name a model.
                    self._last_models[chat.agent.id] = None
                self._reloaded.add(chat.agent.id)
                chat.broadcast({"type": "reopen"})
            self._reopening = set()
            stop()

    @property
    def _store(self) -> SessionPersistence:
        return self.first.get(SessionPersistence)

    @property
    def _launch(self) -> str:
        return f"{self._options.profile} {self.first.cwd}"

    async def _harness(self, cwd: str | None) -> Harness:
        return await self.harnesses.at(cwd) if cwd and self.are_local else self.first

    def _choices_for(self, new: New, workspace: str) -> _Choices:
        after, flag = new.after, self._options.permission
        if after is None:
            return _Choices(None, flag, self._options.plan)
        if after.workspace != workspace:  # Which may have a model and a mode of its own.
            model = after.model if after.is_own_model else None
            return _Choices(model, flag, after.plan, at_most=after.permission)
        is_carried = new.full_access or after.permission != FULL_ACCESS
        return _Choices(after.model, (is_carried and after.permission) or flag, after.plan)

    def _choices_kept(self, header: SessionHeader) -> _Choices:
        """What the person has chosen since launch, in it or its original, outranks the flags."""
        live = {key: chat.agent.options.model for key, chat in self._chats.items()}
        models = self._last_models | live
        for key in (header.id, header.parent_session or ""):
            if key in models:
                return _Choices(models[key], None, None)
        return _Choices(None, self._options.permission, self._options.plan)

    async def _start(
        self,
        harness: Harness,
        stored: SessionHeader | None,
        choices: _Choices,
        worktree: str | bool,
    ) -> Chat:
        chat = Chat(harness, self.harnesses.notices(harness), self.drafts, self._on_state)
        await self.tasks.start(self._keep, chat, stored, choices, worktree)
        return chat

    async def _keep(
        self,
        chat: Chat,
        stored: SessionHeader | None,
        choices: _Choices,
        worktree: str | bool,
        task_status: TaskStatus[None],
    ) -> None:
        async with AsyncExitStack() as stack:
            self._unclosed.add(chat)
            stack.callback(self._unclosed.remove, chat)
            stack.callback(chat.closed.set)
            held = await self._enter(stack, chat, stored, worktree) if worktree else None
            handle = await chat.harness.start_agent(
                resume=stored.id if stored else None,
                model=choices.model,
                permission=choices.permission,
                limits=limits_from(self._options),
                setup=chat.set_up,
                worktree=held.worktree if held else None,
            )
            stack.push_async_callback(self._close, chat, handle)
            self._chats[session := handle.agent.id] = chat
            self.drafts.reread(session)
            chat.is_unread = self.listing.is_unread(session)
            with chat.closing, chat.following(handle.agent):
                narrow(handle.agent, choices.at_most)
                set_planning(handle.agent, on=choices.plan)
                for remark in held.worktree.remarks if held else ():
                    chat.say(remark)
                self._on_state(chat)
                task_status.started()
                await chat.run()

    async def _enter(
        self, stack: AsyncExitStack, chat: Chat, stored: SessionHeader | None, name: str | bool
    ) -> Held:
        using = self._held.using(chat.harness, name if isinstance(name, str) else None)
        held = self.worktrees[chat] = await stack.enter_async_context(using)
        stack.callback(self.worktrees.pop, chat)
        place = held.worktree.path, held.worktree.origin
        if stored and (stored.cwd, stored.worktree) != place:
            await chat.harness.get(Sessions).move(stored.id, *place)
        return held

    async def _close(self, chat: Chat, handle: AgentHandle) -> None:
        chat.closing.cancel()
        agent = handle.agent
        with anyio.CancelScope(shield=True):
            try:
                await handle.dispose()
            except Exception as error:  # The other sessions go on.
                note(describe(error), "red")
            chat.catch_up()
            await self.listing.mark(chat)
            if not (chat in self._reopening or self.drafts.summary(agent.id)):
                await forget_if_unused(chat.harness, agent)
                if not was_used(agent):
                    await self.listing.unmark(agent.id)
        del self._chats[agent.id]
        self._last_models[agent.id] = agent.options.model
        self.listing.refresh()

    async def _closed(self, harness: Harness) -> None:
        """A session needs its harness to the last, as for a look at its worktree."""
        for chat in [each for each in self._unclosed if each.harness is harness]:
            await chat.closed.wait()

    def _on_state(self, chat: Chat) -> None:
        self.tasks.start_soon(self.listing.mark, chat)

    def _on_draft(self, session_id: str, author: object) -> None:
        for page, shown in self.pages.items():
            if shown == session_id and page is not author:
                page.post(self.drafts.as_update(session_id))
        self.listing.on_draft(session_id)

    def _on_notice(self) -> None:
        for chat in self._chats.values():
            chat.refresh()
