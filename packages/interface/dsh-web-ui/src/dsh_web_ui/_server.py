"""From the command line to a listening server, and back down again."""

import os
import socket
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    nullcontext,
    suppress,
)

import anyio
import uvicorn
from starlette.types import ASGIApp
from typing_extensions import override

from dsh_command import DONE, note, session_to_resume
from dsh_directory_picker import DirectoryPicker
from dsh_kernel import DshError, Scope, open_scope, task_group
from dsh_web_ui._app import create_app
from dsh_web_ui._auth import LOOPBACK, Authenticator
from dsh_web_ui._carried import narrow_as_if_new
from dsh_web_ui._commands import COMMANDS
from dsh_web_ui._workspaces import Workspaces

_MAX_MESSAGE_BYTES = 48 << 20


async def serve(options: Namespace) -> int:
    with _listen(options.port) as listener:
        async with task_group() as tasks:
            workspaces = Workspaces(options, tasks)
            harness = await workspaces.start(COMMANDS)
            harness.model()  # A wrong model is reported here, not in the page.
            resume = await session_to_resume(harness, options)
            if resume and not await workspaces.stranded(resume):
                await workspaces.chat(resume)
            resume = resume or await _last_seen(workspaces, options.permission)
            auth = Authenticator(listener.getsockname()[1], resume)
            async with _picker(workspaces) as picker:
                print(auth.link, flush=True)
                note("Anyone with this link can run commands as you. Ctrl-C stops dsh.", "dim")
                opens = not options.no_open and _has_desktop()
                with auth.opened_in_browser(harness.blueprint.launch) if opens else nullcontext():
                    await _run(create_app(auth, workspaces, picker), listener)
    return DONE


async def _last_seen(workspaces: Workspaces, permission: str | None) -> str | None:
    """Unless it has been deleted or moved, or is open elsewhere."""
    with suppress(DshError):
        if (session := workspaces.last_seen) and not await workspaces.stranded(session):
            chat = await workspaces.chat(session)
            # Nobody asked for this session, so it gets no more than a new one would.
            if mode := await narrow_as_if_new(chat.harness, chat.agent, permission):
                chat.say(f"This session is back in {mode}, as dsh has started again.")
            return session
    return None


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        why = os.strerror(error.errno or 0)
        message = f"Port {port} cannot be used: {why}. Leave out --port to get a free one."
        raise DshError("INVALID_PORT", message) from None


def _has_desktop() -> bool:
    """Whether a window opened here would be in front of the person."""
    if os.environ.get("SSH_CONNECTION") or os.environ.get("SSH_TTY"):
        return False
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return bool(has_display) or sys.platform in ("darwin", "win32")


@asynccontextmanager
async def _picker(workspaces: Workspaces) -> AsyncIterator[Callable[[], DirectoryPicker | None]]:
    """The profile's; or else the desktop's dialog if there is one; or else the page's own."""
    scope, blueprint = None, workspaces.first.blueprint

    def started(bundle: str) -> AbstractAsyncContextManager[Scope]:
        return open_scope(*blueprint.bundle(bundle).mounts())

    async with AsyncExitStack() as stack:
        if "directory-picker" not in blueprint.profile.slots:
            try:
                first = "picker-desktop" if _has_desktop() else "picker"
                scope = await stack.enter_async_context(started(first))
            except DshError:
                scope = await stack.enter_async_context(started("picker"))
        # Looked up each time, as the first harness starts anew once its workspace is trusted.
        is_local = workspaces.are_local
        yield lambda: (scope or workspaces.first.scope).find(DirectoryPicker) if is_local else None


class _Server(uvicorn.Server):
    @override
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """A signal cancels the whole command instead."""
        return nullcontext()


async def _run(app: ASGIApp, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        ws="websockets-sansio",
        ws_max_size=_MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        log_level="error",
        timeout_graceful_shutdown=5,
    )
    server = _Server(config)

    async def run_to_the_end() -> None:
        with anyio.CancelScope(shield=True):
            await server.serve([listener])

    async with task_group() as tasks:
        tasks.start_soon(run_to_the_end)
        try:
            await anyio.sleep_forever()
        finally:
            server.should_exit = True
