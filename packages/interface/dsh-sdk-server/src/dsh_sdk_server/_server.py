"""The protocol's methods."""

from argparse import Namespace
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple

import anyio
from pydantic import JsonValue

from dsh_agent import Agent, AgentHandle, AgentRegistry
from dsh_fs import FileSystem
from dsh_kernel import DshError
from dsh_llm import CallConfig, Llm
from dsh_runtime import Harness
from dsh_sdk_server._notifications import Notifications
from dsh_sdk_server._params import Initialize, InSession, Nothing, Prompt, SetDirectory
from dsh_session import DirectoryChanged
from dsh_stdio_server import (
    Connection,
    Method,
    blueprint_for,
    invalid,
    start_agent,
    user_message,
    version,
    with_effort,
)

_SERVER_NAME = "deepseek-harness-sdk-runtime"  # The protocol fixes it.

Result = dict[str, JsonValue]


class _Ready(NamedTuple):
    harness: Harness
    model: CallConfig


class SdkServer:
    def __init__(self, connection: Connection, options: Namespace) -> None:
        self._connection = connection
        self._options = options
        self._ready: _Ready | None = None
        self._sessions: dict[str, AgentHandle] = {}
        # Requests take effect in the order of their arrival, though they are served concurrently.
        self._in_order = anyio.Lock()

    def methods(self) -> Mapping[str, Method]:
        return {
            "initialize": Method(Initialize, self._initialize),
            "session/prompt": Method(Prompt, self._prompt),
            "session/resume": Method(InSession, self._resume),
            "session/working-directory/get": Method(InSession, self._get_directory),
            "session/working-directory/set": Method(SetDirectory, self._set_directory),
            "session/wait": Method(InSession, self._wait),
            "session/cancel": Method(InSession, self._cancel),
            "session/close": Method(InSession, self._close),
            "shutdown": Method(Nothing, self._shutdown),
        }

    async def _initialize(self, params: Initialize) -> Result:
        async with self._in_order:
            if self._ready:
                raise DshError("ALREADY_INITIALIZED", "Send initialize only once.")
            route = f"{params.provider}/{params.model}"

            def choose_model(harness: Harness) -> CallConfig:
                model = with_effort(harness.get(Llm), harness.model(), params.reasoning_effort)
                return model.model_copy(update={"max_tokens": params.max_tokens})

            def watch(harness: Harness) -> AbstractContextManager[None]:
                choose_model(harness)  # A refusal here stops the harness again.
                return Notifications(self._connection).watch(harness)

            blueprint = blueprint_for(self._options, params.cwd, route)
            harness = await self._connection.open(blueprint, watch=watch)
            self._ready = _Ready(harness, choose_model(harness))
        return {"serverInfo": {"name": _SERVER_NAME, "version": version()}}

    async def _prompt(self, params: Prompt) -> Result:
        parts = params.parts()
        async with self._in_order:
            agent = await self._agent_for(params.session_id)
            message = await user_message(agent, parts)
            await _recover_directory(agent)
            agent.followup(message)
        return {"messageId": message.id}

    async def _resume(self, params: InSession) -> None:
        async with self._in_order:
            harness, model = self._require_ready()
            if params.session_id in self._sessions:
                raise DshError("SESSION_LOCKED", f"{params.session_id} is already open here.")
            self._sessions[params.session_id] = await start_agent(
                harness, self._options, model=model, resume=params.session_id
            )

    async def _get_directory(self, params: InSession) -> Result:
        async with self._in_order:
            agent = await self._agent_for(params.session_id)
            await _recover_directory(agent)
            return {"cwd": agent.session.cwd}

    async def _set_directory(self, params: SetDirectory) -> Result:
        async with self._in_order:
            agent = await self._agent_for(params.session_id)
            await _recover_directory(agent)
            files = agent.scope.get(FileSystem)
            entry = await files.stat(files.absolute(params.path, agent.session.cwd))
            if entry.type != "directory":
                raise invalid(f"{params.path!r:.200} is not a directory that the agent can enter.")
            if entry.path != agent.session.cwd:
                agent.session.append(DirectoryChanged(cwd=entry.path))
            return {"cwd": entry.path}

    async def _wait(self, params: InSession) -> None:
        async with self._in_order:
            root = self._open_session(params.session_id).agent
        agents = root.scope.get(AgentRegistry)
        while busy := [agent for agent in _family(root, agents) if agent.status == "running"]:
            await busy[0].when_idle()

    async def _cancel(self, params: InSession) -> None:
        async with self._in_order:
            if handle := self._sessions.get(params.session_id):
                handle.agent.cancel("user")

    async def _close(self, params: InSession) -> None:
        async with self._in_order:
            handle = self._open_session(params.session_id)
            del self._sessions[params.session_id]  # It is closed even if that goes badly.
            await handle.dispose()

    async def _shutdown(self, _: Nothing) -> None:
        """The logs are closed before the reply, as the client soon follows it with a signal."""
        async with self._in_order:
            self._ready = None
            for handle in self._sessions.values():
                handle.agent.cancel("user", keep_inbox=True)
            try:
                while self._sessions:
                    await self._sessions.popitem()[1].dispose()
            finally:
                self._connection.end()

    def _require_ready(self) -> _Ready:
        if self._ready is None:
            raise DshError("NOT_INITIALIZED", "Send initialize first.")
        return self._ready

    def _open_session(self, session_id: str) -> AgentHandle:
        if session_id not in self._sessions:
            raise DshError("SESSION_NOT_FOUND", f"The session {session_id} is not open.")
        return self._sessions[session_id]

    async def _agent_for(self, session_id: str) -> Agent:
        """An unknown id starts a session. A stored one is never resumed unasked."""
        harness, model = self._require_ready()
        if session_id not in self._sessions:
            self._sessions[session_id] = await start_agent(
                harness, self._options, model=model, session_id=session_id
            )
        return self._sessions[session_id].agent


async def _recover_directory(agent: Agent) -> None:
    """Go back to the workspace if the session's directory has vanished."""
    session, files = agent.session, agent.scope.find(FileSystem)
    cwd, workspace = session.cwd, session.header.cwd
    if not (files and cwd and workspace) or cwd == workspace:
        return
    if (await files.stat(cwd)).type != "directory":
        session.append(DirectoryChanged(cwd=workspace))


def _family(root: Agent, agents: AgentRegistry) -> list[Agent]:
    family = [root]
    for parent in family:
        headers = ((agent, agent.session.header) for agent in agents.list())
        family += [a for a, h in headers if h.delegation_depth and h.parent_session == parent.id]
    return family
