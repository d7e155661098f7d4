"""The ASGI application: the page's files, and one socket for everything else."""

import json
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import anyio
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketClose, WebSocketDisconnect

from dsh_directory_picker import DirectoryPicker
from dsh_kernel import task_group
from dsh_web_ui._auth import Authenticator
from dsh_web_ui._methods import Methods
from dsh_web_ui._tab import Tab
from dsh_web_ui._workspaces import Workspaces

_FILES = {file.name: file for file in (Path(__file__).parent / "static").iterdir()}
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    # With no Trusted Types policy, the browser refuses to parse any string as markup or code.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_WRONG_TOKEN = 4401
_TOKEN_SECONDS, _SEND_SECONDS = 30, 60


def create_app(
    auth: Authenticator, workspaces: Workspaces, picker: Callable[[], DirectoryPicker | None]
) -> ASGIApp:
    async def talk(socket: WebSocket) -> None:
        await socket.accept()
        # A page that is dropped connects again, and is told everything anew.
        with suppress(WebSocketDisconnect, TimeoutError):
            with anyio.fail_after(_TOKEN_SECONDS):
                token = await _receive(socket)
            if not auth.admits(token):
                await socket.close(_WRONG_TOKEN)
                return
            with closing(Tab(workspaces)) as tab:
                methods = Methods(tab, picker)
                async with task_group() as tasks:
                    tasks.start_soon(_deliver, tab, socket)
                    while True:
                        # Not the tab's task: closing the page must not undo what it has sent.
                        workspaces.tasks.start_soon(methods.answer, await _receive(socket))

    routes = [WebSocketRoute("/socket", talk), Route("/", _file), Route("/{name}", _file)]
    app = Starlette(routes=routes)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        is_socket = scope["type"] == "websocket"
        if auth.expects(Headers(scope=scope), needs_origin=is_socket):
            await app(scope, receive, send)
        elif is_socket:
            await WebSocketClose()(scope, receive, send)
        else:
            refusal = PlainTextResponse("Open the link that dsh web printed.", 403, _HEADERS)
            await refusal(scope, receive, send)

    return guarded


def _file(request: Request) -> Response:
    if (file := _FILES.get(request.path_params.get("name", "index.html"))) is None:
        return PlainTextResponse("There is no such page.", 404, _HEADERS)
    return Response(file.read_bytes(), headers=_HEADERS, media_type=_TYPES.get(file.suffix))


async def _receive(socket: WebSocket) -> str:
    message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    return message.get("text") or ""


async def _deliver(tab: Tab, socket: WebSocket) -> None:
    while True:
        updates = json.dumps(await tab.outbox.take())
        with anyio.fail_after(_SEND_SECONDS):
            try:
                await socket.send_text(updates)
            except (WebSocketDisconnect, RuntimeError):  # Closed, as the reader is about to learn.
                return
