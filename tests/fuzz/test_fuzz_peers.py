"""What other programs say: editors, SDK clients, servers, hooks, and a model's tool calls."""

import json
import re
import subprocess
from contextlib import suppress

import pytest
from pydantic import ValidationError

from dsh_hooks._verdict import HookFailedError, verdict_of
from dsh_host.remote.frames import Parser
from dsh_lsp_stdio import _wire
from dsh_mcp._schema import adapt
from dsh_portable.errors import HostError
from dsh_shell import Finished
from dsh_subprocess import Collected
from dsh_testing.model_server import ModelServer, call, raw_call
from dsh_testing.web_server import Served, WebServer
from dsh_web import Web, WebError

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
BLOCKS = [{"type": "text", "text": "Hi"}, {"type": "image", "data": PNG, "mimeType": "image/png"}]


class Client:
    def __init__(self, process):
        self.process = process

    def send(self, method, params):
        """`params` is JSON text. One that breaks the message gets an error with no id."""
        line = b'{"jsonrpc":"2.0","id":1,"method":"%b","params":%b}' % (method.encode(), params)
        self.process.stdin.write(line.replace(b"\n", b" ") + b"\n")
        self.process.stdin.flush()
        while "method" in (message := json.loads(self.process.stdout.readline())):
            pass
        return message

    def ask(self, method, params):
        return self.send(method, json.dumps(params).encode())["result"]

    def pester(self, attempts, requests, require_clear):
        for attempt in attempts:
            with attempt:
                method, params = attempt.random.choice(requests)
                if error := self.send(method, attempt.document(params)).get("error"):
                    require_clear(error["message"])

    def leave(self):
        _, stderr = self.process.communicate(timeout=60)
        assert self.process.returncode == 0
        return stderr.decode()


@pytest.fixture
def connect(dsh):
    with ModelServer(lambda _: "Done") as server:
        options = {"server": server, "stdin": subprocess.PIPE, "encoding": None}
        yield lambda *arguments: Client(dsh.start(*arguments, **options))


def test_an_sdk_client(dsh, connect, fuzz, require_clear):
    client, session = connect("--profile", "sdk"), {"sessionId": "s"}
    client.ask("initialize", {"cwd": str(dsh.workspace), "provider": "openai", "model": "m"})
    requests = [
        *[("session/prompt", session | {"contentBlocks": BLOCKS})] * 2,
        ("session/working-directory/set", session | {"path": "."}),
        *((f"session/{verb}", session) for verb in ("resume", "wait", "cancel", "close")),
    ]
    client.pester(fuzz(80), requests, require_clear)
    assert client.ask("session/prompt", {"sessionId": "last", "contentBlocks": BLOCKS[:1]})
    require_clear(client.leave())


def test_an_editor(dsh, connect, fuzz, require_clear):
    client, place = connect("acp"), {"cwd": str(dsh.workspace), "mcpServers": []}
    session = {"sessionId": client.ask("session/new", place)["sessionId"]}
    link = {"type": "resource_link", "name": "a", "uri": "file:///a#L1"}
    requests = [
        ("initialize", {"protocolVersion": 1, "clientCapabilities": {"fs": {}}}),
        *[("session/prompt", session | {"prompt": [*BLOCKS, link]})] * 2,
        ("session/load", session | place),
        ("session/list", {"cursor": "1:a"}),
        ("session/set_mode", session | {"modeId": "read-only"}),
        ("session/set_config_option", session | {"configId": "model", "value": "openai/m"}),
    ]
    client.pester(fuzz(80), requests, require_clear)
    assert client.ask("session/new", place)
    require_clear(client.leave())


CALLS = {
    "read": {"file_path": "a.txt", "offset": 1, "limit": 5},
    "write": {"file_path": "b/c.txt", "content": "x"},
    "edit": {"file_path": "a.txt", "old_string": "one", "new_string": "one!", "replace_all": True},
    "glob": {"pattern": "**/{a,b}*.t[x]t", "path": "b"},
    "grep": {"pattern": "o(n)e+", "path": "a.txt", "include": "*.txt"},
    "bash": {"command": "true", "timeout_ms": 60_000, "workdir": "b"},
    "read_image": {"file_path": "a.txt"},
    "job_output": {"job_id": "bash-1", "timeout_ms": 1},
    "skill": {"name": "a"},
}


async def test_a_tool_call(served, dsh, fuzz, require_clear):
    """In the sandbox. Whatever the arguments, the model gets a result and the session goes on."""
    (dsh.workspace / "a.txt").write_text("one\n")
    (dsh.workspace / "b").mkdir()

    def model(seen):
        # Not a list: a command that became a job brings one more request when it ends.
        steps = [call("read", **CALLS["read"]), raw_call(name, arguments), "Done"]
        return steps[len(seen.results)]

    async with served(model, "anthropic", profile="default") as (harness, server):
        for attempt in fuzz(15):
            with attempt:
                name = attempt.random.choice(list(CALLS))
                arguments = attempt.document(CALLS[name]).decode(errors="replace")
                if re.search(r'": "(/|~/|~"|\.\.)', arguments):
                    continue  # A search would cross the whole machine.
                result = await harness.run("Go")
                assert result.text == "Done", result.error
                assert name in server.requests[-1].tools
                require_clear(server.requests[-1].results[-1])


def test_a_language_servers_answers(fuzz):
    span = {"start": {"line": 1, "character": 2}}
    place = {"uri": "file:///a%20b", "range": span}
    symbol = {"name": "a", "kind": 5, "selectionRange": span}
    readers = [
        (_wire.locations, [place]),
        (_wire.hover, {"contents": ["a", {"language": "c", "value": "b"}]}),
        (
            lambda r: _wire.diagnostics(r, "a"),
            {"items": [{"range": span, "message": "a", "code": 1}]},
        ),
        (
            lambda r: _wire.symbols(r, "a"),
            [symbol | {"children": [symbol]}, symbol | {"location": place}],
        ),
    ]
    assert all(read(sample) for read, sample in readers)
    for attempt in fuzz(400):
        with attempt, suppress(ValidationError):
            read, sample = attempt.random.choice(readers)
            read(attempt.reshaped(sample))


def test_an_mcp_tools_schema(fuzz):
    sample = {
        "anyOf": [{"required": ["a"], "properties": {"a": {"$ref": "#/$defs/n"}}}],
        "properties": {"b": {"type": ["array"], "items": [{"$ref": "#"}], "default": 1}},
        "$defs": {"n": {"type": "string", "pattern": "a+"}},
    }
    for attempt in fuzz(100):
        with attempt, suppress(ValueError):
            assert adapt(attempt.reshaped(sample))["type"] == "object"


def test_a_helpers_frames(fuzz):
    for attempt in fuzz(300):
        with attempt, suppress(HostError):
            head = attempt.document({"id": 1, "value": {"a": [1]}})[:100_000]
            frame = b"W" + (len(head) + 5).to_bytes(4) + len(head).to_bytes(4) + head + b"!"
            parser = Parser()
            [message] = [each for chunk in attempt.chunks(frame) for each in parser.feed(chunk)]
            assert (type(message.head), message.body) == (dict, b"!")


def test_a_hooks_answer(fuzz):
    """However it is damaged, a refusal that can still be read is never taken for consent."""
    specific = {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "updatedInput": {"a": 1},
    }
    sample = {"continue": True, "systemMessage": "a", "hookSpecificOutput": specific}
    for attempt in fuzz(400):
        with attempt, suppress(HookFailedError):
            text = attempt.document(sample).decode(errors="replace")
            done = Finished(0, None, Collected(text, 0, "", 0), Collected("", 0, "", 0))
            verdict = verdict_of("PreToolUse", done, 1)
            assert verdict.block or not re.search(
                r'"hookSpecificOutput".*"permissionDecision": "deny"', text
            )


async def test_a_search_vendors_answer(served, fuzz):
    source = {"url": "https://a.example/", "title": "A"}
    samples = {
        "exa": {"results": [source | {"highlights": ["a"], "publishedDate": "2026"}]},
        "perplexity": {"id": "a", "results": [source | {"snippet": "a", "date": "2026"}]},
        "deepseek": {
            "content": [
                {"type": "web_search_tool_result", "content": [source]},
                {"type": "text", "citations": [source | {"cited_text": "a"}]},
            ]
        },
    }
    with WebServer() as site:
        for vendor, sample in samples.items():
            settings = {f"web-search-{each}.enabled": each == vendor for each in samples}
            settings |= {
                f"web-search-{vendor}.base_url": site.url,
                f"web-search-{vendor}.api_key": "k" * 9,
            }
            async with served([], "openai", profile="full", set=settings) as (harness, _):
                site.fallback = Served.json(sample)
                assert (await harness.get(Web).search("a", 8)).sources
                for attempt in fuzz(20):
                    with attempt, suppress(WebError):
                        site.fallback = Served(attempt.document(sample))
                        found = await harness.get(Web).search("a", 8)
                        assert len(found.sources) <= 8


async def test_a_call_to_a_terminal(served, fuzz, require_clear):
    """The terminal runs `cat`, so that what is typed is never a command."""
    terminal, script = {"session_id": "pty-1"}, []
    samples = {
        "terminal_send": terminal | {"text": "a", "keys": ["up"], "rows": 9, "timeout_ms": 1},
        "terminal_read": terminal | {"offset": 0, "count": 5, "screen": False},
    }
    settings = {"terminals.silence": 0.05}
    async with (
        served(lambda _: script.pop(), "openai", profile="full", set=settings) as (harness, server),
        harness.agent() as chat,
    ):
        start = call("terminal_send", **terminal, text="exec cat")
        script[:] = ["Done", start, call("terminal_open")]
        await chat.run("Go")
        for attempt in fuzz(8):
            with attempt:
                name = attempt.random.choice(list(samples))
                arguments = attempt.document(samples[name]).decode(errors="replace")
                script[:] = ["Done", raw_call(name, arguments)]
                assert (await chat.run("Go")).text == "Done"
                require_clear(server.requests[-1].last_result)
