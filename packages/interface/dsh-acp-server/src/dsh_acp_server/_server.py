"""The protocol's methods."""

import os
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import anyio
from acp import PROTOCOL_VERSION, schema

from dsh_acp_server._listing import page_of
from dsh_acp_server._mcp import mcp_is_installed, mounts_for
from dsh_acp_server._prompts import parts_of
from dsh_acp_server._thread import Thread
from dsh_attachments import Attachments
from dsh_command import note
from dsh_interactive import Notices
from dsh_jsonrpc import RpcError
from dsh_kernel import DshError, Mount, Scope
from dsh_launch import current_directory
from dsh_runtime import Harness
from dsh_session import SessionPersistence
from dsh_stdio_server import Connection, Method, blueprint_for, start_agent, version

_RESOURCE_NOT_FOUND = -32002


class _Workspace(NamedTuple):
    harness: Harness
    notices: list[str]


class AcpServer:
    def __init__(self, connection: Connection, options: Namespace) -> None:
        self._connection = connection
        self._options = options
        self._workspaces: dict[Path, _Workspace] = {}
        self._opening = anyio.Lock()
        self._threads: dict[str, Thread] = {}

    def methods(self) -> Mapping[str, Method]:
        return {
            "initialize": Method(schema.InitializeRequest, self._initialize),
            "authenticate": Method(schema.AuthenticateRequest, _authenticate),
            "session/new": Method(schema.NewSessionRequest, self._new),
            "session/load": Method(schema.LoadSessionRequest, self._load),
            "session/resume": Method(schema.ResumeSessionRequest, self._resume),
            "session/list": Method(schema.ListSessionsRequest, self._list),
            "session/close": Method(schema.CloseSessionRequest, self._close),
            "session/set_mode": Method(schema.SetSessionModeRequest, self._set_mode),
            "session/set_config_option": Method(
                schema.SetSessionConfigOptionSelectRequest, self._set_option
            ),
            "session/prompt": Method(schema.PromptRequest, self._prompt),
            "session/cancel": Method(schema.CancelNotification, self._cancel),
        }

    async def _initialize(self, _: schema.InitializeRequest) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="dsh", version=version()),
            auth_methods=[],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(
                    embedded_context=True, image=self._takes_images()
                ),
                mcp_capabilities=schema.McpCapabilities(http=mcp_is_installed()),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(),
                    resume=schema.SessionResumeCapabilities(),
                    close=schema.SessionCloseCapabilities(),
                ),
            ),
        )

    async def _new(self, request: schema.NewSessionRequest) -> schema.NewSessionResponse:
        thread = await self._start(request.cwd, mounts_for(request.mcp_servers))
        choices = thread.choices
        return schema.NewSessionResponse(
            session_id=thread.agent.id, modes=choices.modes(), config_options=choices.menus()
        )

    async def _load(self, request: schema.LoadSessionRequest) -> schema.LoadSessionResponse:
        thread = await self._reopen(request)
        thread.updates.replay()
        choices = thread.choices
        return schema.LoadSessionResponse(modes=choices.modes(), config_options=choices.menus())

    async def _resume(self, request: schema.ResumeSessionRequest) -> schema.ResumeSessionResponse:
        choices = (await self._reopen(request)).choices
        return schema.ResumeSessionResponse(modes=choices.modes(), config_options=choices.menus())

    async def _list(self, request: schema.ListSessionsRequest) -> schema.ListSessionsResponse:
        # Every workspace has the same store, so without a `cwd` any will do.
        cwd = request.cwd or str(next(iter(self._workspaces), current_directory() or os.sep))
        harness = (await self._workspace(cwd)).harness
        only = harness.cwd if request.cwd else None
        return await page_of(harness.get(SessionPersistence), only, request.cursor)

    async def _close(self, request: schema.CloseSessionRequest) -> None:
        thread = self._thread(request.session_id)
        del self._threads[request.session_id]
        await thread.close()

    async def _set_mode(self, request: schema.SetSessionModeRequest) -> None:
        thread = self._thread(request.session_id)
        thread.choices.choose("mode", request.mode_id)
        thread.update(schema.ConfigOptionUpdate(config_options=thread.choices.menus()))

    async def _set_option(
        self, request: schema.SetSessionConfigOptionSelectRequest
    ) -> schema.SetSessionConfigOptionResponse:
        thread = self._thread(request.session_id)
        thread.choices.choose(request.config_id, request.value)
        if request.config_id == "mode":
            thread.update(schema.CurrentModeUpdate(current_mode_id=request.value))
        return schema.SetSessionConfigOptionResponse(config_options=thread.choices.menus())

    async def _prompt(self, request: schema.PromptRequest) -> schema.PromptResponse:
        thread = self._thread(request.session_id)
        is_plain = all(isinstance(block, schema.TextContentBlock) for block in request.prompt)
        ending = await thread.prompt(parts_of(request), is_plain=is_plain)
        return schema.PromptResponse(stop_reason=ending)

    async def _cancel(self, request: schema.CancelNotification) -> None:
        if thread := self._threads.get(request.session_id):
            thread.cancel()

    def _takes_images(self) -> bool:
        """No workspace is known yet, but which plugins a profile has does not depend on one."""
        blueprint = blueprint_for(self._options, os.path.abspath(os.sep), self._options.model)
        return any(mount.plugin.provides is Attachments for mount in blueprint.mounts())

    def _thread(self, session_id: str) -> Thread:
        if session_id not in self._threads:
            raise RpcError(_RESOURCE_NOT_FOUND, f"The session {session_id!r:.80} is not open.")
        return self._threads[session_id]

    async def _reopen(
        self, request: schema.LoadSessionRequest | schema.ResumeSessionRequest
    ) -> Thread:
        """An editor may load a session that it never closed, and with other MCP servers."""
        # These come first, so that a request that they refuse leaves the session open.
        mounts = mounts_for(request.mcp_servers or ())
        await self._workspace(request.cwd)
        if thread := self._threads.get(request.session_id):
            thread.require_idle()
            await self._threads.pop(request.session_id).close()
        try:
            return await self._start(request.cwd, mounts, request.session_id)
        except DshError as error:
            if error.code == "SESSION_NOT_FOUND":
                raise RpcError(_RESOURCE_NOT_FOUND, str(error)) from None
            raise

    async def _start(self, cwd: str, mounts: Sequence[Mount], resume: str | None = None) -> Thread:
        harness, general = await self._workspace(cwd)
        notices = Notices(general)

        async def setup(scope: Scope) -> None:
            await notices.follow(scope)
            if mounts:
                await scope.mount(*mounts)

        handle = await start_agent(harness, self._options, resume=resume, setup=setup)
        thread = self._threads[handle.agent.id] = Thread(handle, self._connection, notices)
        await thread.list_commands()
        return thread

    async def _workspace(self, cwd: str) -> _Workspace:
        blueprint = blueprint_for(self._options, cwd, self._options.model).with_defaults("editor")
        notices: list[str] = []

        def on_notice(text: str) -> None:
            note(text)
            notices.append(text)

        async with self._opening:
            if blueprint.launch.cwd not in self._workspaces:
                harness = await self._connection.open(blueprint, on_notice=on_notice)
                self._workspaces[blueprint.launch.cwd] = _Workspace(harness, notices)
        return self._workspaces[blueprint.launch.cwd]


async def _authenticate(_: schema.AuthenticateRequest) -> None:
    """Keys come from the environment or from `dsh login`, so there is nothing to do."""
