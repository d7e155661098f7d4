"""Existing `mcpServers` files."""

import json
import os

import pytest

from dsh_kernel import Mount
from dsh_launch import Launch
from dsh_mcp import McpFileConfig, mcp_file
from dsh_mcp._file import read_servers

CLEAN = '{\n"mcpServers": {"s": {"command": "é", "args": ["http://x/*,]", 80]}}\n}'


def read(tmp_path, data, **config):
    (path := tmp_path / "mcp.json").write_bytes(data)
    return read_servers(McpFileConfig(file=path, **config), str)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", [CLEAN, CLEAN.replace("}}\n", "}}, // mine\r\n/* too */")])
def test_a_file_is_read_however_it_was_saved(tmp_path, text, encoding):
    servers, problems = read(tmp_path, text.encode(encoding))
    assert (servers["s"].command, servers["s"].args, problems) == ("é", ("http://x/*,]", "80"), [])


@pytest.mark.parametrize(
    ("data", "reason"),
    [(b"{\n\nx", "line 3"), (b"[]", '"mcpServers"'), (b"[" * 99_999, "recursion")],
    ids=["syntax", "shape", "depth"],
)
def test_a_broken_file_is_named(tmp_path, data, reason):
    servers, [problem] = read(tmp_path, data)
    assert not servers
    assert "mcp.json" in problem
    assert reason in problem


def test_a_misspelt_choice_is_named(tmp_path):
    servers, [problem] = read(tmp_path, CLEAN.encode(), servers=("ss",))
    assert not servers
    assert 'Did you mean "s"?' in problem


@pytest.mark.parametrize("port", ["abc", 70_000])
def test_a_callback_port_must_be_one(tmp_path, port):
    entry = {"url": "https://example.com", "oauth": {"clientId": "me", "callbackPort": port}}
    servers, [problem] = read(tmp_path, json.dumps({"mcpServers": {"s": entry}}).encode())
    assert not servers
    assert "the callback needs a port" in problem


async def test_good_entries_start_and_their_variables_are_secret(
    bench, stub, tmp_path, notices, monkeypatch
):
    monkeypatch.setenv("DATABASE_URL", "private")
    config = stub("s", "env").config
    env = {"DB": "${DATABASE_URL}", "MODE": "${NOT_SET:-fast}", "WHERE": "${PATH}"}
    entries = {
        "my db": {"command": config.command, "args": config.args, "env": env},
        "off": {"command": "x", "disabled": True},
        "old": {"type": "ws", "url": "http://127.0.0.1"},
        "unset": {"command": "${NOT_SET}"},
        "empty": {},
    }
    (path := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": entries}))
    async with bench(notices.mount, Mount("mine", mcp_file, McpFileConfig(file=path))) as b:
        await b.say("hello", "hi")
        [tool] = b.model.requests[-1].tools
        seen = json.loads((await b.call(tool.name)).text)
        assert b.scope.get(Launch).secret_names == {"DATABASE_URL"}
        assert os.environ["DATABASE_URL"] == "private"
        assert (seen["DB"], seen["MODE"], seen["WHERE"]) == ("private", "fast", os.environ["PATH"])
    assert [line.split('"')[1] for line in notices] == ["old", "unset", "empty"]
