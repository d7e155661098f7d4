import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from dsh_kernel import Config, DshError, Secret, reveal

_LOOPBACK = re.compile(r"http://(?:127\.0\.0\.1|localhost|\[::1\]):([0-9]{1,5})(?:/\S*)?")


class CommonConfig(Config):
    timeout: float = Field(default=60, gt=0)
    """Seconds for one call."""
    startup_timeout: float = Field(default=30, gt=0)
    """Seconds to connect and to list the tools."""
    tool_budget: int = Field(default=20_000, ge=0)
    """Bytes of MCP tool definitions in a request. Past it, this server's load on demand."""
    read_only_tools: tuple[str, ...] = ()
    """Patterns for tools that change nothing, though their server does not say so."""
    accept_defaults: bool = False
    """With nobody to ask, answer a server's form with its own defaults instead of declining."""
    roots: bool | None = None
    """Tell the server where the workspace is. By default yes, unless `args` name another folder."""


class OAuthConfig(Config):
    scopes: tuple[str, ...] | None = None
    """Ask for these, in place of those that the server suggests."""
    client_id: str | None = None
    """A client that you registered. Without one, dsh registers itself."""
    client_secret: Secret | None = None
    """For `client_id`. It needs `issuer`, and goes nowhere else."""
    private_key: Secret | None = None
    """A key in PEM format that signs for `client_id`, in place of a secret."""
    algorithm: Literal["RS256", "PS256", "ES256", "ES384", "EdDSA"] = "RS256"
    """For `private_key`."""
    issuer: str | None = None
    """The address of the authorization server."""
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    """With `client_credentials` the client acts for itself, and nobody signs in."""
    client_metadata_url: str | None = None
    """Your client ID metadata document, for servers that take one in place of a registration."""
    redirect_uri: str | None = None
    """The loopback address that your client is registered with. Port 0 means any free port."""
    allow_issuer_mismatch: bool = False
    """Accept an authorization server whose metadata names another issuer, as some old ones do."""

    @model_validator(mode="after")
    def _one_client(self) -> Self:
        has_proof = bool(self.client_secret or self.private_key)
        if self.client_secret and self.private_key:
            raise ValueError("set either client_secret or private_key")
        if self.client_id and self.client_metadata_url:
            raise ValueError("set either client_id or client_metadata_url")
        # Otherwise the MCP server would choose who gets the secret.
        if has_proof and not (self.client_id and self.issuer):
            raise ValueError("client_secret and private_key need client_id and issuer")
        if self.grant == "client_credentials" and not has_proof:
            raise ValueError("client_credentials needs client_secret or private_key")
        return self

    @model_validator(mode="after")
    def _a_callback_on_loopback(self) -> Self:
        found = _LOOPBACK.fullmatch(self.redirect_uri or "")
        if self.redirect_uri is not None and not (found and int(found[1]) < 1 << 16):
            raise ValueError("the callback needs a port, as in http://localhost:8080/callback")
        return self


class McpConfig(CommonConfig):
    command: str | None = None
    """Starts a server on stdio. Give this or `url`."""
    args: tuple[Secret, ...] = ()
    """For `command`."""
    env: dict[str, Secret] = Field(default_factory=dict)
    """For `command`, which otherwise gets only what any program needs to start."""
    cwd: Path | None = None
    """Where `command` starts. Defaults to the local workspace."""
    url: Secret | None = None
    """A server on HTTP."""
    headers: dict[str, Secret] = Field(default_factory=dict)
    """For `url`."""
    tools: tuple[str, ...] = ("*",)
    """Patterns for the server's own names of the tools to offer."""
    deny_tools: tuple[str, ...] = ()
    """Patterns, such as `delete_*`, for those to leave out."""
    transport: Literal["http", "sse"] = "http"
    """For `url`: streamable HTTP, or the older transport with server-sent events."""
    bearer_token: Secret | None = None
    """For `url`. It is sent in the Authorization header, in place of a sign-in."""
    oauth: OAuthConfig | None = None
    """For `url`, if `dsh mcp login` needs more than the server's address."""

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("set either command or url")
        if self.url and (self.args or self.env or self.cwd):
            raise ValueError("args, env and cwd go with command, not with url")
        if self.command and self.headers:
            raise ValueError("headers go with url, not with command")
        if self.command and (self.transport == "sse" or self.bearer_token or self.oauth):
            raise ValueError("transport, bearer_token and oauth go with url, not with command")
        if sum(map(bool, (self.oauth, self.bearer_token, self._has_authorization_header))) > 1:
            raise ValueError("set only one of oauth, bearer_token and an Authorization header")
        return self

    @property
    def has_own_token(self) -> bool:
        return bool(self.bearer_token) or self._has_authorization_header

    @property
    def _has_authorization_header(self) -> bool:
        return "authorization" in map(str.lower, self.headers)

    def offers(self, tool: str) -> bool:
        return _among(tool, self.tools) and not _among(tool, self.deny_tools)

    def vouches_for(self, tool: str) -> bool:
        return _among(tool, self.read_only_tools)


class McpFileConfig(CommonConfig):
    file: Path
    """A JSON file with an `mcpServers` object."""
    servers: tuple[str, ...] | None = None
    """Start only these."""
    text: str | None = None
    """The file's contents, if they were already read and approved. It is then not opened."""


def address_of(config: McpConfig) -> str:
    url = reveal(config.url or "").strip()
    if not url.lower().startswith(("http://", "https://")):
        raise DshError("INVALID_URL", "its url must start with http:// or https://")
    return url


def _among(tool: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in patterns)
