from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from dsh_kernel import Config, Secret


class CommonConfig(Config):
    timeout: float = Field(default=60, gt=0)
    """Seconds for one call."""
    startup_timeout: float = Field(default=30, gt=0)
    """Seconds to connect and to list the tools."""
    tool_budget: int = Field(default=20_000, ge=0)
    """Bytes of MCP tool definitions in a request. Past it, this server's load on demand."""
    read_only_tools: tuple[str, ...] = ()
    """Patterns for tools that change nothing, though their server does not say so."""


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
    """A server on streamable HTTP."""
    headers: dict[str, Secret] = Field(default_factory=dict)
    """For `url`."""
    tools: tuple[str, ...] = ("*",)
    """Patterns for the server's own names of the tools to offer."""
    deny_tools: tuple[str, ...] = ()
    """Patterns, such as `delete_*`, for those to leave out."""

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("set either command or url")
        if self.url and (self.args or self.env or self.cwd):
            raise ValueError("args, env and cwd go with command, not with url")
        if self.command and self.headers:
            raise ValueError("headers go with url, not with command")
        return self

    def offers(self, tool: str) -> bool:
        return _among(tool, self.tools) and not _among(tool, self.deny_tools)

    def vouches_for(self, tool: str) -> bool:
        return _among(tool, self.read_only_tools)


class McpFileConfig(CommonConfig):
    file: Path
    """A JSON file with an `mcpServers` object."""
    servers: tuple[str, ...] | None = None
    """Start only these."""


def _among(tool: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in patterns)
