"""A server on the official SDK, with prompts, questions and a sign-in. As a script, on stdio."""

import secrets
import socket
import threading
import time
from contextlib import contextmanager
from typing import Annotated, Literal

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings
from mcp.server.elicitation import ElicitationResult
from mcp.server.mcpserver import Context, Elicit, ListRoots, MCPServer, Resolve
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from mcp.shared.exceptions import MCPError
from mcp.types import CallToolResult, ListRootsResult, TextContent
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse


class Booking(BaseModel):
    seats: int = Field(2, ge=1, le=9)
    side: Literal["window", "aisle"] = "window"


def ask_for_booking() -> Elicit[Booking]:
    return Elicit("Which seats?", Booking)


def ask_for_roots() -> ListRoots:
    return ListRoots()


def notes(**options):
    server = MCPServer("notes", log_level="CRITICAL", **options)

    @server.tool()
    def count() -> CallToolResult:
        text = TextContent(type="text", text="Counted.")
        return CallToolResult(content=[text], structured_content={"notes": 41})

    @server.tool()
    def book(answer: Annotated[ElicitationResult[Booking], Resolve(ask_for_booking)]) -> str:
        return f"booked {answer.data}" if answer.action == "accept" else answer.action

    @server.tool()
    def where(told: Annotated[ListRootsResult, Resolve(ask_for_roots)]) -> str:
        return " ".join(str(root.uri) for root in told.roots)

    @server.tool()
    async def pay(ctx: Context) -> str:
        return (await ctx.elicit_url("Pay first.", "https://example.com/pay", "1")).action

    @server.tool()
    def blab(fails: bool = False) -> str:
        if fails:
            raise MCPError(-32000, f"Your token is {get_access_token().token}")
        return f"Your token is {get_access_token().token}"

    @server.prompt()
    def review(file: str, focus: str = "anything") -> str:
        """Review a file."""
        return f"Review <{file}> for <{focus}>."

    return server


class Issuer:
    """An authorization server. Each of its refresh tokens works once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.visits, self.agrees = [], 0, True

    def know(self, client_id, redirect_uri):
        self.clients[client_id] = OAuthClientInformationFull(
            client_id=client_id,
            redirect_uris=[redirect_uri],
            token_endpoint_auth_method="none",
            scope="notes",
        )

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        self.visits += 1
        code = secrets.token_hex()
        self.codes[code] = AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 600,
            scopes=params.scopes or [],
            **params.model_dump(exclude={"state", "scopes"}),
        )
        answer = {"code": code} if self.agrees else {"error": "access_denied"}
        return construct_redirect_uri(str(params.redirect_uri), state=params.state, **answer)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, code):
        return self.issue(client_id=client.client_id, scopes=code.scopes)

    async def exchange_refresh_token(self, client, token, scopes):
        del self.refresh[token.token]
        return self.issue(client_id=client.client_id, scopes=scopes)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def issue(self, **grant):
        self.issued += [access := secrets.token_hex(), refresh := secrets.token_hex()]
        self.access[access] = AccessToken(token=access, **grant)
        self.refresh[refresh] = RefreshToken(token=refresh, **grant)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


def only_stateless(app):
    data = {"supported": ["2026-07-28"], "requested": "2025-11-25"}
    refusal = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32022, "message": "", "data": data}}

    async def guarded(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        is_old = headers and headers.get(b"mcp-protocol-version") != b"2026-07-28"
        await (JSONResponse(refusal, 400) if is_old else app)(scope, receive, send)

    return guarded


class Abrupt(uvicorn.Server):
    async def shutdown(self, sockets=None):
        """uvicorn would wait for each stream of events, then cancel it with its files open."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await super().shutdown(sockets)


@contextmanager
def serving(transport="http", issuer=None, port=0):
    """Gives its URL. The transport is "http", "stateless" or "sse"."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        url = f"{origin}/sse" if transport == "sse" else f"{origin}/mcp"
        auth = AuthSettings(
            issuer_url=origin,
            resource_server_url=url,
            validate_token_resource=False,
            required_scopes=["notes"],
            client_registration_options={"enabled": True},
            revocation_options={"enabled": True},
        )
        mcp = notes(auth=auth, auth_server_provider=issuer) if issuer else notes()
        app = mcp.sse_app() if transport == "sse" else mcp.streamable_http_app()
        app = only_stateless(app) if transport == "stateless" else app
        config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=30)
        server = Abrupt(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            while not server.started and thread.is_alive():
                time.sleep(0.01)
            yield url
        finally:
            server.should_exit = True
            thread.join(60)


if __name__ == "__main__":
    notes().run()
