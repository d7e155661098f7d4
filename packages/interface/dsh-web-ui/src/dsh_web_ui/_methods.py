"""What a page can ask for. A request is `{id, method, params}`, and each gets one reply."""

import base64
import json
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

from pydantic import validate_call

from dsh_agent import Agent, AgentRegistry
from dsh_attachments import Attachments, Upload, image_type, message_with
from dsh_directory_picker import BrowsePicker, DirectoryPicker, NativePicker
from dsh_fs import FileSystem
from dsh_kernel import DshError, Value, describe, well_formed
from dsh_llm import Message
from dsh_session import SessionPersistence
from dsh_slash import SlashCommands
from dsh_transcript import TRANSCRIPT, Transcript
from dsh_web_ui._entries import for_page
from dsh_web_ui._outbox import Update
from dsh_web_ui._panels import seam_graph
from dsh_web_ui._tab import Tab
from dsh_web_ui._workspaces import Workspaces


class _File(Value):
    name: str
    data: str
    """In base64."""


_Picker = TypeVar("_Picker", bound=DirectoryPicker)
_Method = TypeVar("_Method", bound=Callable[..., Awaitable[object]])
_METHODS: dict[str, Callable[..., Awaitable[object]]] = {}


def _method(function: _Method) -> _Method:
    _METHODS[function.__name__] = validate_call(function)
    return function


class Methods:
    def __init__(self, tab: Tab, workspaces: Workspaces, picker: DirectoryPicker | None) -> None:
        self._tab, self._workspaces, self._picker = tab, workspaces, picker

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
        kind = next((name for name in kinds if isinstance(self._picker, kinds[name])), None)
        return {"picker": kind}

    @_method
    async def sessions(self) -> list[Update]:
        return await self._workspaces.sessions()

    @_method
    async def open(self, session: str | None = None, cwd: str | None = None) -> None:
        await self._tab.open(session, cwd)

    @_method
    async def move(self, session: str, cwd: str) -> None:
        """Open a session whose workspace has moved to `cwd`."""
        await self._workspaces.move(session, cwd)
        await self._tab.open(session, None)

    @_method
    async def send(self, text: str, files: tuple[_File, ...] = ()) -> None:
        """Run a slash command, or say something. The reply means that the log holds it."""
        chat, text = self._tab.chat, well_formed(text)
        if not (text.strip() or files):
            raise DshError("EMPTY_TASK", "The message is empty. Say what the agent should do.")
        commands = chat.agent.scope.find(SlashCommands)
        if not files and commands and await commands.dispatch(self._tab, text):
            chat.refresh()
            return
        chat.agent.steer(await _message(chat.agent, text, files))
        await chat.agent.session.flush()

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
    async def graph(self) -> list[Update]:
        return seam_graph(self._tab.chat.harness)

    @_method
    async def pick_directory(self) -> str | None:
        with self._tab.dialog():
            return await self._picker_of(NativePicker).pick()
        return None

    @_method
    async def list_directory(self, path: str | None = None) -> Update:
        listing = await self._picker_of(BrowsePicker).list(path)
        return listing._asdict() | {
            "crumbs": [each._asdict() for each in listing.crumbs],
            "entries": [each._asdict() for each in listing.entries],
        }

    @_method
    async def create_directory(self, path: str, name: str) -> str:
        return await self._picker_of(BrowsePicker).create_directory(path, name)

    def _picker_of(self, kind: Callable[..., _Picker]) -> _Picker:
        if not (isinstance(kind, type) and isinstance(self._picker, kind)):
            raise DshError("NO_PICKER", "This profile has no directory picker of that kind.")
        return cast("_Picker", self._picker)


async def _message(agent: Agent, text: str, files: tuple[_File, ...]) -> Message:
    if not files:
        return Message.from_user(text)
    if (store := agent.scope.find(Attachments)) is None:
        message = "This profile takes no attachments. Remove them, or use the default profile."
        raise DshError("NO_ATTACHMENTS", message)
    uploads = [Upload.from_base64(file.data, well_formed(file.name)) for file in files]
    fs = agent.scope.find(FileSystem)
    return await message_with(text, uploads, store, fs.process_path_from_host_path if fs else None)
