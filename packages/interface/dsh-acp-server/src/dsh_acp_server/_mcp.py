"""The editor's MCP servers, as plugins of one agent."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from acp import schema
from pydantic import ValidationError

from dsh_kernel import Config, Mount
from dsh_profile import installed, load_plugin
from dsh_stdio_server import invalid

Server = schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer | schema.McpServerStdio


def mcp_is_installed() -> bool:
    return "mcp" in installed("dsh.plugins")


def mounts_for(servers: Sequence[Server]) -> list[Mount]:
    if servers and not mcp_is_installed():
        raise invalid(
            "The editor passed MCP servers. "
            "Add the extra `mcp` with `dsh plugins add mcp`, or turn them off."
        )
    for name, count in Counter(server.name for server in servers).items():
        if count > 1:
            raise invalid(f"{count} MCP servers are named {name!r:.80}. Rename or remove one.")
    return [_mount(server) for server in servers]


def _mount(server: Server) -> Mount:
    plugin = load_plugin("mcp", Path())
    settings = json.dumps(_settings(server))
    try:
        config = (plugin.config or Config).model_validate_json(settings)
    except ValidationError as error:
        raise invalid(f"The MCP server {server.name!r:.80}: {error.errors()[0]['msg']}") from None
    return Mount(server.name, plugin, config)


def _settings(server: Server) -> dict[str, object]:
    match server:
        case schema.McpServerStdio(command=command, args=args, env=env):
            return {"command": command, "args": args, "env": {v.name: v.value for v in env}}
        case schema.HttpMcpServer(url=url, headers=headers):
            return {"url": url, "headers": {header.name: header.value for header in headers}}
    raise invalid(f"The MCP server {server.name!r:.80} must use stdio or streamable HTTP.")
