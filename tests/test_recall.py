"""Searching sessions, through the real command and the model's tool."""

import json
import subprocess

import anyio
import pytest

from dsh_compaction import Compaction
from dsh_session_persistence_jsonl import JsonlPersistence
from dsh_testing.model_server import ModelServer, call
from dsh_testing.suites.session_query import store_session

RECALL = {"session-query.use": "session-query-sqlite", "recall.use": "tool-session-search"}


def store(dsh, **sessions):
    """Each session is its prompts, in the workspace unless its name is "elsewhere"."""

    async def write():
        logs = JsonlPersistence(dsh.home / "sessions", fsync=False)
        for name, prompts in sessions.items():
            cwd = "/elsewhere" if name == "elsewhere" else str(dsh.workspace)
            await store_session(logs, name, *prompts, cwd=cwd)

    anyio.run(write)


def test_searching_and_deleting(dsh):
    store(dsh, here=["Hello", "修复连接池 \u202ezebra", "连接 again"], elsewhere=["连接 okapi"])
    shown = dsh("sessions", "search", "连接", "ZEBRA").stdout.splitlines()
    assert shown[0].startswith("here  ")
    assert shown[0].endswith(f"  {dsh.workspace}  Hello")
    assert shown[1:] == [r"  prompt: 修复连接池 \u202ezebra"]
    hits = json.loads(dsh("sessions", "search", "连接", "--here", "--every", "--json").stdout)
    assert sorted((hit["sessionId"], hit["seq"]) for hit in hits) == [("here", 1), ("here", 2)]
    assert b"zebra" in (dsh.home / "sessions/search.index").read_bytes()
    dsh("sessions", "delete", "here")
    assert b"zebra" not in b"".join(path.read_bytes() for path in dsh.home.glob("sessions/*"))


@pytest.mark.slow
def test_several_processes_mend_and_fill_one_index(dsh):
    store(dsh, **{f"s{number}": ["word " * 8000] for number in range(120)})
    (dsh.home / "sessions/search.index").write_text("not an index" * 100)
    searches = [dsh.start("sessions", "search", "word", "--json", "--limit=999") for _ in range(3)]
    for search in searches:
        found, complaint = search.communicate(timeout=100)
        assert (len(json.loads(found or "[]")), complaint) == (120, "")


@pytest.mark.parametrize("persistence", ["jsonl", "sqlite"])
async def test_the_model_recalls_this_workspace_and_what_was_compacted(served, dsh, persistence):
    settings = RECALL | {"session-persistence.use": f"session-persistence-{persistence}"}

    def model(seen):
        if "replaced by your summary" in seen.prompts[-1]:
            return "Notes."
        if (last := seen.messages[-1]).role == "tool":
            return last.text
        asked = [each for each in seen.prompts if each.startswith("Find ")]
        return call("session_search", query=asked[-1][5:]) if asked else "Noted. " * 200

    (other := dsh.workspace.with_name("other")).mkdir()
    async with served(model, "deepseek", cwd=other, set=settings) as (harness, _):
        await harness.run("The port is 1111")
    async with served(model, "deepseek", set=settings) as (harness, _):
        earlier = (await harness.run("The port is 2222")).session_id
        async with harness.agent() as chat:
            await chat.run("The port is 3333")
            await chat.run("Go on")
            assert not list(dsh.home.glob("sessions/search*"))
            await harness.get(Compaction).compact_now(chat.agent)
            lines = (await chat.run("Find port")).text.splitlines()
            assert lines[0].startswith("[this session, prompt, 20")
            assert lines[3].startswith(f"[session {earlier}, prompt, 20")
            assert lines[1::3] == ["The port is 3333", "The port is 2222"]
            assert "These have some" in (await chat.run("Find which 2222?")).text
            assert (await chat.run("Find 1111")).text.startswith("No match")


@pytest.mark.only_on("linux")
def test_the_sandbox_hides_the_index(dsh):
    store(dsh, elsewhere=["zebra"])
    dsh("sessions", "search", "zebra")
    command = ["grep", "-c", "zebra", dsh.home / "sessions/search.index"]
    assert int(subprocess.check_output(command)) > 0
    assert dsh("sandbox", "--", *command, expect=2).stdout == ""


def test_until_a_search_nothing_of_the_index_is_loaded(dsh):
    mounted = [f"--set={key}={value}" for key, value in RECALL.items()]
    with ModelServer(["Done."]) as server:
        imports = dsh("run", "go", *mounted, server=server, env={"PYTHONVERBOSE": "1"}).stderr
    assert "session_search" in server.requests[0].tools
    assert "import 'dsh_session_query_sqlite'" in imports
    assert "import 'sqlite3'" not in imports
