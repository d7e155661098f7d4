import pytest
from acp import schema

from dsh_acp_server import _mcp
from dsh_jsonrpc import RpcError
from dsh_kernel import Config, Secret, plugin

SERVERS = schema.NewSessionRequest.model_validate(
    {
        "cwd": "/",
        "mcpServers": [
            {"name": "a", "command": "serve", "args": ["-v"], "env": [{"name": "K", "value": "V"}]},
            {"name": "b", "type": "http", "url": "u", "headers": [{"name": "H", "value": "W"}]},
            {"name": "c", "type": "sse", "url": "u", "headers": []},
        ],
    }
).mcp_servers


class Settings(Config):
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, Secret] | None = None
    url: str | None = None
    headers: dict[str, Secret] | None = None


@plugin
async def mcp(config: Settings):
    yield


def test_each_server_becomes_a_slot_of_its_name(monkeypatch):
    monkeypatch.setattr(_mcp, "installed", lambda group: {"mcp"})
    monkeypatch.setattr(_mcp, "load_plugin", lambda use, base: mcp)
    assert {mount.slot: mount.config for mount in _mcp.mounts_for(SERVERS[:2])} == {
        "a": Settings(command="serve", args=("-v",), env={"K": "V"}),
        "b": Settings(url="u", headers={"H": "W"}),
    }
    with pytest.raises(RpcError, match="stdio or streamable HTTP"):
        _mcp.mounts_for(SERVERS)


def test_servers_are_refused_without_the_plugin(monkeypatch):
    monkeypatch.setattr(_mcp, "installed", lambda group: {})
    assert _mcp.mounts_for([]) == []
    with pytest.raises(RpcError, match="extra `mcp`"):
        _mcp.mounts_for(SERVERS)
