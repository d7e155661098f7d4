"""Servers on stdio, well-behaved and not."""

import base64
import io
import json
import os
import re
import sys

import anyio
import pytest
from PIL import Image

from dsh_agent import AgentRegistry
from dsh_attachments_local import attachments_local
from dsh_kernel import FromEnv, Mount
from dsh_launch import CHECKUP
from dsh_mcp import McpConfig, _server, mcp
from dsh_session import SessionHeader
from dsh_tools import Tools


def program(name, code, **config):
    return Mount(name, mcp, McpConfig(command=sys.executable, args=("-Sc", code), **config))


async def until(condition):
    with anyio.fail_after(60):
        while not await condition():  # noqa: ASYNC110 - no event tells of a change
            await anyio.sleep(0.02)


async def names(scope):
    return [spec.name for spec in await scope.get(Tools).schemas()]


async def test_every_legal_name_is_callable(bench, stub, offered):
    raw = ["a.b", "a_b", "a/b", "x" * 79 + "1", "x" * 79 + "2"]
    async with bench(stub("s", *raw)) as b:
        tools = await offered(b)
        assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in tools)
        assert "mcp__s__a_b" in tools
        assert sorted([(await b.call(name)).text for name in tools]) == sorted(raw)


async def test_only_a_hopeless_schema_is_left_out(bench, stub, offered, notices):
    schemas = {
        "bare": {"type": "object"},
        "either": {"anyOf": [{"required": ["p"]}, {"required": ["q"]}]},
        "tree": {"type": "object", "properties": {"child": {"$ref": "#"}}},
        "bad": {"properties": {"p": {"type": "text"}}},
    }
    tools = [{"name": name, "inputSchema": schema} for name, schema in schemas.items()]
    async with bench(notices.mount, stub("s", *tools, "plain", "twice", "twice", 7)) as b:
        specs = await offered(b)
    assert set(specs) == {f"mcp__s__{name}" for name in ("bare", "either", "tree", "plain")}
    assert specs["mcp__s__either"].parameters == {
        "type": "object",
        "description": "Give one of: p; q.",
        "properties": {"p": {}, "q": {}},
    }
    assert notices == [
        'MCP server "s": the tool "bad" is left out: its schema is invalid at $.properties.p.type.',
        'MCP server "s": a tool without a name is left out.',
        'MCP server "s": the tool "twice" is left out: it is listed twice.',
    ]


async def test_servers_that_do_not_start_are_named(bench, stub, notices, monkeypatch):
    monkeypatch.setenv("CREDENTIAL", "hunter2")
    complain = "import os, sys; sys.exit('need a setting, not ' + os.environ['C'])"
    mounts = [
        program("needy", complain, env={"C": FromEnv(env="CREDENTIAL")}),
        program("mute", "import sys; sys.stdin.read()", startup_timeout=0.2),
        program("keyless", "", env={"C": FromEnv(env="NOT_SET")}),
        Mount("absent", mcp, McpConfig(command="no-such-program")),
        stub("wordy", "t", settings={"instructions": "x" * 40_000}),
    ]

    async def nothing(_):
        return []

    async with bench(notices.mount, *mounts, stub("good", "t")) as b:
        assert (await b.call("mcp__good__t")).text == "t"
        findings = await b.scope.events.run(CHECKUP, None, nothing)
    assert [each.status for each in findings] == [*["failed"] * 5, "ok"]
    assert {line.split('"')[1]: line.partition("did not start: ")[2] for line in notices} == {
        "needy": "it exited with code 1. It said: need a setting, not [hidden]",
        "mute": "no answer in 0.2 s",
        "keyless": "NOT_SET is not set. Set it: export NOT_SET=...",
        "absent": "no-such-program was not found. Install it, or put it on PATH.",
        "wordy": "its instructions are over 32,768 bytes",
    }


async def test_a_lost_call_fails_at_once_and_is_not_replayed(bench, stub, tmp_path, monkeypatch):
    monkeypatch.setattr(_server, "RETRY_DELAYS", (600,))
    async with bench(stub("s", "die", "next", timeout=600)) as b:
        lost = await b.call("mcp__s__die")
        assert lost.error_code == "MCP_DISCONNECTED"
        assert "exited with code 1. It said: out of cheese" in lost.text
        assert (await b.call("mcp__s__next")).text == "next"
    assert (tmp_path / "s.calls").read_text().split() == ["die", "next"]


async def test_a_call_has_a_deadline(bench, stub):
    async with bench(stub("s", "hang", timeout=0.1)) as b:
        assert (await b.call("mcp__s__hang")).error_code == "MCP_TIMEOUT"


async def test_a_large_reply_is_read_and_an_endless_one_refused(bench, stub):
    async with bench(stub("s", "big", "small", "flood")) as b:
        assert "characters left out" in (await b.call("mcp__s__big")).text
        assert (await b.call("mcp__s__small")).text == "small"
        assert "over 64 MiB" in (await b.call("mcp__s__flood")).text


async def test_tools_go_when_reconnecting_is_given_up(bench, stub, tmp_path, notices, monkeypatch):
    monkeypatch.setattr(_server, "RETRY_DELAYS", (600, 0))
    async with bench(notices.mount, stub("s", "die")) as b:
        await b.call("mcp__s__die")
        (tmp_path / "s.json").unlink()
        assert (await b.call("mcp__s__die")).error_code == "MCP_UNAVAILABLE"

        async def gone():
            return not await names(b.scope)

        await until(gone)
    assert "gave up after 2 more tries" in notices[-1]


async def test_servers_start_side_by_side(bench, stub, offered):
    first = stub("a", "t", settings={"wait_for": "b"})
    async with bench(first, stub("b", "t", settings={"wait_for": "a"})) as b:
        assert list(await offered(b)) == ["mcp__a__t", "mcp__b__t"]


async def test_a_server_gets_only_its_own_environment(bench, stub, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "private")
    monkeypatch.setenv("FILES_TOKEN", "given")
    async with bench(stub("s", "env", env={"TOKEN": FromEnv(env="FILES_TOKEN")})) as b:
        seen = json.loads((await b.call("mcp__s__env")).text)
    assert (seen["TOKEN"], seen["PATH"]) == ("given", os.environ["PATH"])
    assert not seen.keys() & {"DATABASE_URL", "FILES_TOKEN", "DSH_HOME"}


async def test_a_changed_list_is_swapped_and_a_broken_one_ignored(bench, stub, tmp_path, notices):
    async with bench(notices.mount, stub("s", "change", "old")) as b:

        async def swapped():
            return await names(b.scope) == ["mcp__s__change", "mcp__s__new"]

        async def warned():
            return bool(notices)

        await b.call("mcp__s__old")
        stub("s", "change", "new")
        await b.call("mcp__s__change")
        await until(swapped)
        (tmp_path / "s.json").write_text('{"tools": null}')
        await b.call("mcp__s__change")
        await until(warned)
        assert await swapped()
    assert "its tools stay as they were" in notices[0]


async def test_filters_and_instructions(bench, stub, offered):
    filters = {"tools": ("get_*",), "deny_tools": ("*_secret",)}
    slot = stub("s", "get_a", "get_secret", "put", settings={"instructions": "{{x}}"}, **filters)
    async with bench(slot) as b:
        assert list(await offered(b)) == ["mcp__s__get_a"]
        assert 'The MCP server "s" says:\n{{x}}' in b.model.requests[-1].system
        assert (await b.call("mcp__s__put")).error_code == "UNKNOWN_TOOL"


async def test_every_kind_of_block_is_shown_or_noted(bench, stub):
    Image.new("RGB", (3, 2)).save(png := io.BytesIO(), "png")
    blocks = [
        {
            "type": "image",
            "mimeType": "image/png",
            "data": base64.b64encode(png.getvalue()).decode(),
        },
        {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
        {"type": "hologram"},
        {"type": "resource", "resource": {"uri": "note:1", "text": "Hello"}},
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
    ]
    async with bench(Mount("attachments", attachments_local), stub("s", "reply")) as b:
        result = await b.call("mcp__s__reply", content=blocks)
        data = await b.call("mcp__s__reply", content=[], structuredContent={"n": 1})
        failed = await b.call(
            "mcp__s__reply", content=[{"type": "text", "text": "no"}], isError=True
        )
    assert (len(result.images), result.error_code) == (1, None)
    assert re.search(r"(?s)audio.*hologram.*Hello.*An image cannot be shown", result.text)
    assert data.text == '{"n": 1}'
    assert (failed.text, failed.error_code) == ("Error: no", "MCP_TOOL_ERROR")


async def test_past_the_budget_one_search_tool_loads_the_rest(bench, stub, offered):
    def wordy(name):
        return {"name": name, "description": f"About {name}. " + "word " * 600, "inputSchema": {}}

    big = [stub(name, *(wordy(f"{name}{n}") for n in range(8))) for name in ("cat", "dog")]
    async with bench(*big, stub("small", "t")) as b:
        assert list(await offered(b)) == ["mcp__small__t", "search_mcp_tools"]
        assert "mcp__cat__cat7" in (await b.call("search_mcp_tools", query="zebra")).text
        assert (await b.call("search_mcp_tools", query="dog3")).text == "Loaded: mcp__dog__dog3"
        assert (await b.call("mcp__dog__dog3")).text == "dog3"
        assert len(await offered(b)) == 3


async def test_a_server_in_an_agents_scope_is_its_own_and_ends_with_it(bench, stub, offered):
    async with bench() as b:
        await b.agent.scope.mount(stub("s", "pid"))
        pid = int((await b.call("mcp__s__pid")).text)
        header = SessionHeader(cwd=b.agent.session.cwd)
        other = await b.scope.get(AgentRegistry).create(b.agent.options, header)
        assert await names(other.agent.scope) == []
        await b.handle.dispose()
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
