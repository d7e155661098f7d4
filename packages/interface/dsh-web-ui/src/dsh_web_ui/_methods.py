"""What a page can ask for. A request is `{id, method, params}`, and each gets one reply."""

import base64
import json
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from typing import TypeVar, cast

import anyio
from pydantic import NonNegativeInt, validate_call

from dsh_agent import Agent, AgentRegistry
from dsh_attachments import Attachments, Upload, image_type, message_with, with_words
from dsh_directory_picker import BrowsePicker, DirectoryPicker, NativePicker
from dsh_fs import FileSystem
from dsh_kernel import DshError, Value, describe, well_formed
from dsh_llm import Message
from dsh_runtime import withdraw
from dsh_session import SessionPersistence
from dsh_session_query import SessionQuery
from dsh_slash import SlashCommands
from dsh_transcript import TRANSCRIPT, Transcript
from dsh_web_ui._drafts import MESSAGE, PASSING
from dsh_web_ui._entries import for_page
from dsh_web_ui._outbox import Update
from dsh_web_ui._review import NO_REVIEW, Extent, review_of
from dsh_web_ui._seams import confinement, seam_graph
from dsh_web_ui._tab import Tab
from dsh_web_ui._workspaces import New


class _File(Value):
    name: str
    data: str
    """In base64."""

    def as_upload(self) -> Upload:
        return Upload.from_base64(self.data, well_formed(self.name))


_SWITCHING = ("/new", "/clear", "/fork", "/resume", "/worktree")
_Picker = TypeVar("_Picker", bound=DirectoryPicker)
_Method = TypeVar("_Method", bound=Callable[..., Awaitable[object]])
_METHODS: dict[str, Callable[..., Awaitable[object]]] = {}


def _method(function: _Method) -> _Method:
    _METHODS[function.__name__] = validate_call(function)
    return function


class Methods:
    def __init__(self, tab: Tab, picker: Callable[[], DirectoryPicker | None]) -> None:
        self._tab, self._workspaces, self._picker = tab, tab.workspaces, picker
        self._drafts, self._sending = tab.workspaces.drafts, anyio.Lock()

    async def answer(self, line: str) -> None:
        reply: dict[str, object] = {"type": "reply"}
        try:
            match json.loads(line):
                case {"id": int(key), "method": str(name), "params": dict(params)}:
                    reply["id"] = key
                    if name not in _METHODS:
                        raise DshError("INVALID_REQUEST", f"There is no method {name!r:.80}.")
                    reply["result"] = await _METHODS[name](self, **params)
                case _:
                    raise DshError("INVALID_REQUEST", "A request has an id, a method and params.")
        except Exception as error:  # No request may end the server, and with it every session.
            reply["error"] = describe(error)
        self._tab.outbox.post(reply)

    @_method
    async def hello(self) -> Update:
        kinds = {"native": NativePicker, "browse": BrowsePicker}
        kind = next((name for name in kinds if isinstance(self._picker(), kinds[name])), None)
        return {"picker": kind, "switching": _SWITCHING}

    @_method
    async def sessions(self) -> list[Update]:
        """From here on the page is also told of each change to them."""
        rows = await self._workspaces.listing.rows()
        if not self._tab.is_closed:
            self._workspaces.listing.readers.add(self._tab.outbox)
        return rows

    @_method
    async def search(self, query: str) -> list[Update]:
        """The best passage of each session that has these words. The last may be unfinished."""
        index = self._workspaces.first.scope.find(SessionQuery)
        hits = (
            await index.search(query, limit=200, one_per_session=True, prefix=True) if index else ()
        )
        return [{"session": e.session_id, "seq": e.seq, "snippet": e.snippet} for e in hits]

    @_method
    async def open(
        self, session: str | None = None, cwd: str | None = None, worktree: bool = False
    ) -> None:
        """A new one keeps the model and the mode in view, unless that mode has no sandbox."""
        await self._tab.open(session or New(cwd, self._tab.carried, worktree=worktree))

    @_method
    async def look(self, watched: bool) -> None:
        """Whether the page is in front of the person."""
        self._tab.outbox.is_watched = watched
        if watched and self._tab.has_chat:
            self._tab.chat.mark_if_seen()
            await self._workspaces.remember(self._tab.agent.id)

    @_method
    async def move(self, session: str, cwd: str) -> None:
        """Open a session whose workspace has moved to `cwd`."""
        await self._workspaces.move(session, cwd)
        await self._tab.open(session)

    @_method
    async def send(
        self, text: str, files: tuple[_File, ...] = (), attached: tuple[str, ...] = ()
    ) -> None:
        """Run a slash command, or say something. The reply means that the log holds it.

        `attached` names files of the draft, which a command leaves there.
        """
        if not ((text := well_formed(text)).strip() or files or attached):
            raise DshError("EMPTY_TASK", "The message is empty. Say what the agent should do.")
        async with AsyncExitStack() as in_order:
            await in_order.enter_async_context(self._sending)
            chat = self._tab.chat
            # A command may take long. Only one that leaves the session holds up what follows.
            if text.startswith("/") and text.split()[0] not in _SWITCHING:
                await in_order.aclose()
            if not files and await self._tab.run_command(text):
                return
            uploads = await self._drafts.uploads(chat.agent.id, attached)
            uploads += [file.as_upload() for file in files]
            chat.agent.steer(await _message(chat.agent, text, uploads))
        await chat.agent.session.flush()
        await self._drafts.detach(chat.agent.id, attached)

    @_method
    async def draft(self, session: str, text: str, field: str = MESSAGE) -> bool:
        """Whether it is kept. If not, the session is gone, as a blank one is after a restart."""
        session, field, text = map(well_formed, (session, field, text))
        if exists := await self._workspaces.exists(session):
            await self._drafts.write(session, field, text, self._tab.outbox)
            if field.startswith(PASSING) and self._tab.has_chat:
                self._tab.chat.refresh()  # Its question or queued message may have just gone.
        return exists

    @_method
    async def attach(self, session: str, file: _File) -> None:
        await self._drafts.attach(well_formed(session), file.as_upload())

    @_method
    async def detach(self, session: str, file: str) -> None:
        await self._drafts.detach(session, [file])

    @_method
    async def requeue(self, message: str, text: str | None = None) -> None:
        """Change a queued message's words, or with no `text` withdraw it."""
        session = self._tab.agent.session
        old = next((e for e in session.project(TRANSCRIPT).waiting if e.id == message), None)
        if old is None:
            raise DshError("ALREADY_READ", "The agent has already read that message.")
        new = None if text is None else with_words(old, well_formed(text) if text.strip() else "")
        withdraw(session, [message], new if new and new.content else None)
        await session.flush()

    @_method
    async def stop(self) -> None:
        """What the agent has not read yet stays queued, and goes with the next message."""
        self._tab.agent.cancel("user", keep_inbox=True)

    @_method
    async def reply(self, prompt: str, choice: str = "", text: str = "") -> None:
        self._tab.chat.prompts.reply(prompt, choice, well_formed(text))

    @_method
    async def picked(self, value: str | None) -> None:
        self._tab.end_dialog(value)

    @_method
    async def completions(self) -> list[Update]:
        if not self._tab.has_chat:
            return []
        agent = self._tab.agent
        commands = agent.scope.find(SlashCommands)
        return [each._asdict() for each in await commands.completions(agent)] if commands else []

    @_method
    async def image(self, attachment: str) -> str:
        data = await self._tab.agent.scope.get(Attachments).read(attachment)
        return f"data:{image_type(data)};base64,{base64.b64encode(data).decode()}"

    @_method
    async def transcript(self, session: str) -> list[Update]:
        """A subagent's, which may still be at work."""
        harness = self._tab.chat.harness
        if agent := harness.get(AgentRegistry).get(session):
            return for_page(agent.session.project(TRANSCRIPT).entries)
        log = await harness.get(SessionPersistence).inspect(session)
        return for_page(Transcript(log.events).entries)

    @_method
    async def follow(self, session: str | None = None) -> None:
        """Send a subagent's entries, and go on sending them until the next call."""
        outbox = self._tab.outbox
        entries = await self.transcript(session) if session else []
        outbox.subagent = session
        outbox.post({"type": "subagent", "session": session, "entries": entries})

    @_method
    async def changes(self, extent: Extent | None = None) -> Update:
        self._tab.review = await review_of(self._tab.agent, extent)
        return self._tab.review.as_update()

    @_method
    async def changed_lines(self, file: NonNegativeInt, start: NonNegativeInt = 0) -> Update:
        """Of the file with this index in the last `changes`."""
        return await (self._tab.review or NO_REVIEW).page(file, start)

    @_method
    async def graph(self) -> list[Update]:
        return seam_graph(self._tab.chat.harness)

    @_method
    async def confinement(self) -> Update:
        return await confinement(self._tab.chat.harness, self._tab.agent)

    @_method
    async def pick_directory(self) -> str | None:
        with self._tab.dialog():
            return await self._picker_of(NativePicker).pick()
        return None

    @_method
    async def list_directory(self, path: str | None = None) -> Update:
        listing = await self._picker_of(BrowsePicker).list(path and os.path.expanduser(path))
        return listing._asdict() | {
            "crumbs": [each._asdict() for each in listing.crumbs],
            "entries": [each._asdict() for each in listing.entries],
        }

    @_method
    async def create_directory(self, path: str, name: str) -> str:
        return await self._picker_of(BrowsePicker).create_directory(os.path.expanduser(path), name)

    def _picker_of(self, kind: Callable[..., _Picker]) -> _Picker:
        if not (isinstance(kind, type) and isinstance(self._picker(), kind)):
            raise DshError("NO_PICKER", "This profile has no directory picker of that kind.")
        return cast("_Picker", self._picker())


async def _message(agent: Agent, text: str, uploads: Sequence[Upload]) -> Message:
    if not uploads:
        return Message.from_user(text)
    if (store := agent.scope.find(Attachments)) is None:
        message = "This profile takes no attachments. Remove them, or use the default profile."
        raise DshError("NO_ATTACHMENTS", message)
    fs = agent.scope.find(FileSystem)
    return await message_with(text, uploads, store, fs.process_path_from_host_path if fs else None)
