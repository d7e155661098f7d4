"""The `mcpServers` JSON file of Claude Code, Claude Desktop and Cursor."""

import json
import os
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from dsh_kernel import DshError, decode_text, parse_loose_json
from dsh_mcp._config import McpConfig, McpFileConfig
from dsh_profile import suggestion

_MAX_BYTES = 16 << 20
_KEYS = ("command", "args", "env", "cwd", "url", "headers")
_TYPES = ("stdio", "http", "streamable-http", "streamablehttp", "sse")


def read_servers(
    config: McpFileConfig, expand: Callable[[str], str]
) -> tuple[dict[str, McpConfig], list[str]]:
    """The usable servers, and what is wrong with the others."""
    try:
        entries = _entries(config)
    except (OSError, ValueError, RecursionError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        return {}, [f"No MCP server of {config.file} starts: {reason}. Correct the file."]
    servers, problems = {}, []
    for name in entries if config.servers is None else config.servers:
        try:
            if name not in entries:
                raise ValueError(f"the file has no such server. {suggestion(name, entries)}")
            if server := _server(entries[name], config, expand):
                servers[name] = server
        except (DshError, ValueError) as error:
            problems.append(f'MCP server "{name}" of {config.file} is left out: {_reason(error)}')
    return servers, problems


def _contents(config: McpFileConfig) -> bytes:
    if config.text is not None:
        return config.text.encode()
    with config.file.open("rb") as file:
        return file.read(_MAX_BYTES + 1)


def _entries(config: McpFileConfig) -> dict[str, object]:
    data = _contents(config)
    if len(data) > _MAX_BYTES:
        raise ValueError(f"it is over {_MAX_BYTES >> 20} MiB")
    match parse_loose_json(decode_text(data)):
        case {"mcpServers": dict(entries)} | {"servers": dict(entries)}:
            return entries
    raise ValueError('it has no "mcpServers" object')


def _server(entry: object, config: McpFileConfig, expand: Callable[[str], str]) -> McpConfig | None:
    if not isinstance(entry, dict):
        raise ValueError("it must be an object with a command or a url")
    if str(entry.get("disabled")).lower() == "true" or str(entry.get("enabled")).lower() == "false":
        return None
    if (kind := str(entry.get("type") or "stdio")).strip().lower() not in _TYPES:
        raise ValueError(f'the type "{kind}" is not supported. Use "stdio", "http" or "sse"')
    settings = {key: _expanded(entry[key], expand) for key in _KEYS if entry.get(key)}
    if isinstance(cwd := settings.get("cwd"), str):
        settings["cwd"] = str(config.file.parent / os.path.expanduser(cwd))
    settings |= config.model_dump(exclude={"file", "servers", "text"})
    if kind.strip().lower() == "sse":
        settings["transport"] = "sse"
    if entry.get("url") and isinstance(oauth := entry.get("oauth"), dict):
        settings["oauth"] = _oauth(oauth, expand) or None
    settings["deny_tools"] = entry.get("disabledTools") or ()
    return McpConfig.model_validate_json(json.dumps(settings))


def _oauth(entry: dict[str, object], expand: Callable[[str], str]) -> dict[str, object]:
    """Claude Code's keys for a client that was registered in advance."""
    settings: dict[str, object] = {}
    if client := entry.get("clientId"):
        settings["client_id"] = _expanded(client, expand)
    if port := entry.get("callbackPort"):
        settings["redirect_uri"] = f"http://localhost:{port}/callback"
    if scopes := entry.get("scopes"):
        settings["scopes"] = scopes.split() if isinstance(scopes, str) else scopes
    return settings


def _expanded(value: object, expand: Callable[[str], str]) -> Any:
    def text(member: object) -> str:
        if isinstance(member, list | dict):
            raise ValueError("an argument, variable or header must be text")
        return expand(member) if isinstance(member, str) else json.dumps(member)

    if isinstance(value, dict):
        return {key: text(member) for key, member in value.items() if member is not None}
    return list(map(text, value)) if isinstance(value, list) else text(value)


def _reason(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return ": ".join([*map(str, first["loc"][:1]), first["msg"].removeprefix("Value error, ")])
