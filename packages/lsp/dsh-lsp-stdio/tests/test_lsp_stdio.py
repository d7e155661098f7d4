import json
import os
import tracemalloc

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from dsh_lsp_stdio import ServerConfig, _tree, _wire
from dsh_sandbox import SandboxPolicy

HOVER = "textDocument/hover"
RANGE = {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": 1}}


def ask(b, operation="hover", file_path="a.x"):
    return b.call("lsp", operation=operation, file_path=file_path, line=1, character=1)


def heard(workspace, method=None):
    path = workspace / ".heard"
    messages = map(json.loads, path.read_text().splitlines() if path.exists() else ())
    return [message for message in messages if message.get("method") == method]


async def until_gone(workspace):
    with anyio.fail_after(60), pytest.raises(ProcessLookupError):  # noqa: PT012
        while True:
            os.kill(heard(workspace, "initialize")[-1]["pid"], 0)
            await anyio.sleep(0.01)


async def test_diagnostics_are_never_stale(stubbed, workspace):
    source = workspace / "a.x"
    source.write_text("BAD\n")
    async with stubbed({"delay": 0.5}) as b:
        assert (await ask(b, "diagnostics")).text == "a.x:1:1 error: bad"
        await b.call("edit", file_path="a.x", old_string="BAD", new_string="good")
        assert (await ask(b, "diagnostics")).text == "No diagnostics."
        source.write_text("good\nBAD\n")
        assert (await ask(b, "diagnostics")).text == "a.x:2:1 error: bad"
        await anyio.run_process(["sed", "-i.old", "s/BAD/fine/", source])
        assert (await ask(b, "diagnostics")).text == "No diagnostics."


@pytest.mark.parametrize("unversioned", [False, True])
async def test_silence_is_neither_old_nor_clean(stubbed, workspace, unversioned):
    async with stubbed({"unversioned": unversioned}, diagnostics_wait=2) as b:
        await ask(b)
        (workspace / "a.x").write_text("SILENT\n")
        result = await ask(b, "diagnostics")
    assert result.error_code == "LSP_NOT_READY"
    assert "not ready" in result.text


async def test_an_answer_says_why_it_may_be_wrong(stubbed, monkeypatch, workspace):
    monkeypatch.setattr(_tree, "MAX_DIRECTORIES", 1)
    (workspace / "more").mkdir()
    indexing = {"method": "$/progress", "params": {"token": 1, "value": {"kind": "begin"}}}
    async with stubbed({"unversioned": True, "says": [indexing]}) as b:
        text = (await ask(b, "diagnostics")).text
        assert (await ask(b)).error_code is None
    assert all(words in text for words in ("which text it checked", "indexing", "too large"))


@pytest.mark.parametrize(
    ("method", "fault", "words"),
    [
        ("initialize", "die", "exited with 3"),
        (HOVER, "die", "out of cheese"),
        (HOVER, "orphan", "exited with 3"),
        (HOVER, "babble", "broke the protocol"),
        (HOVER, "huge", "more than 16,000,000 bytes"),
        ("textDocument/didOpen", "die", "exited with 3"),
    ],
)
async def test_a_broken_server_costs_one_error(stubbed, workspace, method, fault, words):
    async with stubbed({"faults": {method: fault}}) as b:
        result = await ask(b, "diagnostics" if "didOpen" in method else "hover")
        await until_gone(workspace)
    assert result.error_code == "LSP_SERVER_FAILED"
    assert words in result.text
    assert len(heard(workspace, "initialize")) == 1


@pytest.mark.parametrize(
    ("method", "fault"),
    [("initialize", "hang"), (HOVER, "hang"), (HOVER, "chatter"), (HOVER, "nag")],
)
async def test_a_server_that_never_answers_is_ended(stubbed, workspace, method, fault):
    async with stubbed({"faults": {method: fault}}, timeout=1.5, grace=0.2) as b:
        result = await ask(b)
        if heard(workspace, "initialize"):
            await until_gone(workspace)
    assert result.error_code == "LSP_TIMEOUT"
    assert "stopped" in result.text


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["chatter", "nag"])
async def test_a_flood_leaves_memory_flat(stubbed, fault):
    async with stubbed({"faults": {HOVER: fault}}, timeout=10, grace=0.2) as b:
        await ask(b, "symbols")
        tracemalloc.start()
        try:
            assert (await ask(b)).error_code == "LSP_TIMEOUT"
            assert tracemalloc.get_traced_memory()[1] < 5_000_000
        finally:
            tracemalloc.stop()


async def test_a_slow_server_is_told_to_cancel_and_kept(stubbed, workspace):
    async with stubbed({"ignores": [HOVER]}, timeout=3, grace=20) as b:
        assert "busy" in (await ask(b)).text
        assert (await ask(b, "definition")).text == "No results."
    assert len(heard(workspace, "initialize")) == len(heard(workspace, "$/cancelRequest")) == 1


async def test_a_running_server_that_dies_gets_one_retry(stubbed, workspace):
    async with stubbed() as b:
        await ask(b)
        (workspace / ".die-once").touch()
        assert (await ask(b)).text == "0 0 False"
    assert len(heard(workspace, "initialize")) == 2


@pytest.mark.parametrize(
    ("method", "reply", "code"),
    [
        (HOVER, {"result": {"contents": 3}}, "LSP_MALFORMED_RESPONSE"),
        (HOVER, {"error": {"code": 1, "message": "no"}}, "LSP_REQUEST_FAILED"),
        (HOVER, {"error": {"code": -32801, "message": "no"}}, "LSP_NOT_READY"),
        ("initialize", {"result": {"capabilities": {}}}, "LSP_UNSUPPORTED_OPERATION"),
        ("initialize", {"error": {"code": 1, "message": "no"}}, "LSP_REQUEST_FAILED"),
        (
            "initialize",
            {"result": {"capabilities": {"positionEncoding": "utf-8"}}},
            "LSP_MALFORMED_RESPONSE",
        ),
    ],
)
async def test_a_bad_reply_has_its_code(stubbed, method, reply, code):
    async with stubbed({"replies": {method: reply}}) as b:
        result = await ask(b)
    assert result.error_code == code
    assert "server stub" in result.text


async def test_nothing_starts_for_a_bad_source(stubbed, workspace):
    (workspace / "binary.x").write_bytes(b"\0\1\2")
    (workspace / "big.x").write_text("x" * 4_000_001)
    (workspace.parent / "outside.x").touch()
    (workspace / "link.x").symlink_to("../outside.x")
    async with stubbed() as b:
        codes = [
            (await ask(b, "symbols", f"{name}.x")).error_code
            for name in ("missing", "binary", "big", "link")
        ]
    assert codes == ["FS_NOT_FOUND", "FS_NOT_TEXT", "FS_TOO_LARGE", "LSP_OUTSIDE_WORKSPACE"]
    assert not (workspace / ".heard").exists()


async def test_a_missing_program_names_its_setting(harness):
    absent = ServerConfig(command="no-such-server", extension_to_language={".x": "x"})
    async with harness(servers={"mine": absent}) as b:
        assert "[lsp.servers.mine] no-such-server was not found" in (await ask(b)).text


async def test_a_server_gets_its_configuration_and_may_not_edit(stubbed, workspace):
    items = [{"section": "a.b"}, {"section": "c"}, {}]
    says = [
        {"id": "settings", "method": "workspace/configuration", "params": {"items": items}},
        {"id": "edit", "method": "workspace/applyEdit", "params": {}},
    ]
    async with stubbed({"says": says}, configuration={"a": {"b": 1}}) as b:
        await ask(b)
    replies = {message["id"]: message["result"] for message in heard(workspace)}
    assert replies["settings"] == [1, None, {"a": {"b": 1}}]
    assert replies["edit"]["applied"] is False


async def test_a_server_leaves_when_idle_and_with_its_agent(stubbed, workspace):
    async with stubbed(idle_timeout=0.1) as b:
        await ask(b)
        await until_gone(workspace)
        assert (await ask(b)).error_code is None
    async with stubbed() as b:
        await ask(b)
        await b.handle.dispose()
        await until_gone(workspace)
    assert len(heard(workspace, "exit")) == 3


async def test_a_servers_sandbox_follows_the_session(stubbed, workspace):
    (workspace / "secret").mkdir()
    (workspace / "secret/key.x").write_text("hunter2")
    async with stubbed({"peek": "secret/key.x"}, policy={"deny_read": ["secret"]}) as b:
        policies = b.scope.get(SandboxPolicy)
        policies.set_mode(b.agent.session, "danger-full-access")
        assert (await ask(b)).text == "0 0 True"
        policies.set_mode(b.agent.session, "read-only")
        assert (await ask(b)).text == "0 0 False"
        await until_gone(workspace)
        assert len(heard(workspace, "initialize")) == 1, "the second server could write"


async def test_deny_read_binds_what_is_shown(stubbed, workspace):
    (workspace / "key.x").write_text("hunter2")
    (workspace / "link.x").symlink_to("key.x")
    places = [
        {"uri": (workspace / f"{n}.x").as_uri(), "range": RANGE} for n in ("key", "link", "a")
    ]
    symbols = [{"name": "n", "kind": 12, "location": place} for place in places]
    replies = {
        "textDocument/references": {"result": places},
        "workspace/symbol": {"result": symbols},
    }
    async with stubbed({"replies": replies}, policy={"deny_read": ["key.x"]}) as b:
        assert (await ask(b, "references")).text == "a.x:1:1 one two"
        found = await b.call("lsp", operation="symbols", file_path="a.x", symbol="n")
        assert found.text == "a.x:1:1 function n"
        assert (await ask(b, "symbols", "link.x")).error_code == "FS_SANDBOX_DENIED"


def test_reads_links_odd_uris_and_every_hover():
    link = {"targetUri": "file:///c%3A/a%20b", "targetRange": {}, "targetSelectionRange": RANGE}
    found = _wire.locations([link, link, {"uri": "jar:x", "range": RANGE}])
    assert [each.path for each in found] == ["C:\\a b", "jar:x"]
    contents = ["a", {"language": "c", "value": "b"}, {"kind": "markdown", "value": "c"}, ""]
    assert _wire.hover({"contents": contents}) == ["a", "```c\nb\n```", "c"]


KEYS = st.sampled_from(["uri", "range", "name", "kind", "location", "contents", "items", "message"])


@given(
    st.recursive(
        st.none() | st.integers() | st.text(max_size=3) | st.just(RANGE),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
        max_leaves=8,
    )
)
def test_any_answer_is_read_or_refused(answer):
    for read, *path in [
        (_wire.locations,),
        (_wire.hover,),
        (_wire.symbols, "/a"),
        (_wire.diagnostics, "/a"),
    ]:
        try:
            found = read(answer, *path)
        except ValidationError:
            continue
        assert isinstance(found, list)
