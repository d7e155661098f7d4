"""The limits in docs/limits.md, met by the real command under a cap on memory and CPU time.

Each flood is endless, or larger than the cap, so a reader with no limit dies instead of passing.
"""

import gzip
import json
import os
import resource
import subprocess
import sys
from functools import partial

import pytest

from dsh_testing.model_server import ModelServer, Raw, call, chat_chunk, raw_sse
from dsh_testing.web_server import Served, WebServer

pytestmark = pytest.mark.only_on("linux")

MEMORY, CPU_SECONDS = 1 << 30, 30
MEGABYTE = "x" * 2**20
# glibc would reserve 64 MiB of addresses for each thread.
FEW_ARENAS = {"MALLOC_ARENA_MAX": "2"}


def apply_caps():
    for kind, most in (("AS", MEMORY), ("CPU", CPU_SECONDS), ("CORE", 0)):
        resource.setrlimit(getattr(resource, f"RLIMIT_{kind}"), (most, most))


@pytest.fixture
def capped(dsh):
    return partial(dsh, preexec_fn=apply_caps, env=FEW_ARENAS)


@pytest.fixture
def results(capped):
    """`results(*calls, options=...)` gives what the model is told of each call."""

    def run(*calls, options=()):
        with ModelServer([*calls, "Done"]) as server:
            assert capped("run", "Go", *options, server=server).stdout == "Done\n"
        return server.requests[-1].results

    return run


def slow_for(cases, *names):
    return [pytest.param(name, marks=[pytest.mark.slow] * (name in names)) for name in cases]


def huge(path, start=b""):
    """Twice the cap, and sparse."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(start)
    os.truncate(path, 2 * MEMORY)
    return path


def opening(index, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


class Flood(list):
    """2,000 events, each made only when the client has taken the last."""

    def __init__(self, event_for):
        super().__init__(range(2000))
        self.event_for = event_for

    def __iter__(self):
        return (raw_sse(self.event_for(number)).pieces[0] for number in range(len(self)))


STREAMS = {
    "one-event": ("openai", lambda _: MEGABYTE.encode(), "larger than 8 MiB"),
    "text": ("openai", lambda _: chat_chunk(content=MEGABYTE), "16,000,000 characters"),
    "calls": ("openai", lambda n: chat_chunk(tool_calls=[{"id": f"c{n}"}]), "1024 blocks"),
    "ids": ("openai", lambda n: chat_chunk(tool_calls=[{"id": f"{n}{MEGABYTE}"}]), "16,000,000"),
    "inputs": ("anthropic", lambda n: opening(n, type="tool_use", input=[MEGABYTE]), "16,000,000"),
    "unknown-blocks": ("anthropic", lambda n: opening(n, type="new"), "1024 blocks"),
}


@pytest.mark.parametrize("name", slow_for(STREAMS, "text", "calls", "inputs"))
def test_a_models_stream(capped, name):
    wire, event_for, words = STREAMS[name]
    options = ("--profile", "minimal", "--model", f"{wire}/m", "--set", "llm-retry.retries=0")
    with ModelServer([Raw(Flood(event_for))]) as server:
        assert words in capped("run", "Go", *options, server=server, expect=1).stderr


def test_a_models_refusal(capped):
    with ModelServer([Raw(Flood(lambda _: MEGABYTE.encode()), 400)]) as server:
        stderr = capped("run", "Go", "--profile", "minimal", server=server, expect=1).stderr
    assert "answered 400" in stderr
    assert len(stderr) < 2000


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--profile", "{}"], 2, "at most 1,048,576 bytes"),
        (["--set", "hooks-codex.file={}"], 2, "larger than 1 MiB"),
        (["--set", "mcp-file.file={}"], 0, "over 16 MiB"),
        (["--output-schema", "{}"], 2, "over 16 MiB"),
        (["--model", "replay/{}"], 1, "at most 256 MiB"),
        (["--attach", "{}"], 2, "20 MiB"),
    ],
    ids=["profile", "hooks", "mcp", "schema", "replay", "attachment"],
)
def test_a_file_that_an_option_names(capped, tmp_path, options, code, words):
    options = [each.format(huge(tmp_path / "huge.toml", b"{}")) for each in options]
    with ModelServer(["Done"]) as server:
        assert words in capped("run", "Go", *options, server=server, expect=code).stderr


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [(["run", "-"], 2, "over 16 MiB"), (["--profile", "sdk"], 1, "33,554,432 bytes")],
    ids=["task", "sdk"],
)
def test_endless_input(capped, arguments, code, words):
    with open("/dev/zero") as zeros:
        assert words in capped(*arguments, stdin=zeros, expect=code).stderr


def test_the_files_of_a_cloned_repository(capped, dsh):
    skills, text = dsh.workspace / ".agents/skills", b"word " * 300_000
    huge(dsh.workspace / "AGENTS.md", text)
    huge(skills / "large/SKILL.md", b"---\ndescription: a\n---\n" + text)
    (skills / "long.md").write_text(f"---\ndescription: {'a' * 20_000}\n---\n")
    (dsh.workspace / "CLAUDE.md").write_text("word " * 100_000)
    for number in range(100):
        (skills / f"deep-{number}.md").write_text(f"---\ndescription: a\nx: {'[' * 16_000}\n---\n")
    for number in range(501):
        (dsh.workspace / f".claude/skills/{number}").mkdir(parents=True)
    with ModelServer(["Done"]) as server:
        stderr = capped("run", "Go", server=server).stderr
    assert "more than 500 entries" in stderr
    for words in ("AGENTS.md was left out", "large/SKILL.md", "over 16384 characters"):
        assert words in stderr
    assert "deep-99: a" in server.requests[0].text
    assert len(server.requests[0].raw) < 100_000


@pytest.mark.slow
def test_the_file_tools(results, dsh):
    huge(dsh.workspace / "huge", b"one line " * 300_000)
    huge(dsh.workspace / ".gitignore", b"*a" * 20 + b"b\nhuge\n" + b"# a comment\n" * 100_000)
    (dsh.workspace / ("a" * 100)).write_text("match\n" * 1000)
    read, edit, found, matched, device, image = results(
        call("read", file_path="huge", limit=1),
        call("edit", file_path="huge", old_string="one", new_string="two"),
        call("glob", pattern="a*"),
        call("grep", pattern="^match", include="a*"),
        call("read", file_path="/dev/zero"),
        call("read_image", file_path="huge"),
    )
    assert "truncated to 2000 chars" in read
    assert "32 MiB" in edit
    assert "a" * 100 in found
    assert matched.count(": match") == 250
    assert device.startswith("Error")
    assert image.startswith("Error")


@pytest.mark.slow
def test_a_search_that_backtracks(results, dsh):
    (dsh.workspace / "a").write_text("a" * 60 + "b\n")
    options = ("--set", "tool-search.timeout=1")
    [result] = results(call("grep", pattern=r"^(a+)+\1$"), options=options)
    assert "1 s" in result


@pytest.mark.slow
def test_a_commands_output(results):
    [result] = results(call("bash", command=f"head -c {MEMORY + 1} /dev/zero | tr '\\0' x"))
    assert f"{MEMORY + 1 - 64_000:,} bytes omitted" in result


@pytest.mark.slow
def test_a_hooks_output(results, tmp_path):
    hook = {"command": f"head -c {MEMORY + 1} /dev/zero"}
    (file := tmp_path / "hooks.json").write_text(
        json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}})
    )
    [result] = results(call("bash", command="true"), options=("--set", f"hooks-codex.file={file}"))
    assert "printed too much" in result


@pytest.mark.slow
def test_servers_that_never_end_a_message(capped, dsh, tmp_path):
    (dsh.workspace / "a.x").write_text("a\n")
    (profile := tmp_path / "floods.toml").write_text(
        r"""
        extends = ["local", "bundles/lsp"]
        [flood]
        use = "mcp"
        command = "cat"
        args = ["/dev/zero"]
        [lsp.servers.x]
        command = "sh"
        args = ["-c", 'printf "Content-Length: 9999999999\r\n\r\n"; cat /dev/zero']
        extension_to_language = { ".x" = "x" }
        """
    )
    with ModelServer([call("lsp", operation="diagnostics", file_path="a.x"), "Done"]) as server:
        assert "over 64 MiB" in capped("run", "Go", "--profile", profile, server=server).stderr
    assert "more than 16,000,000 bytes" in server.requests[-1].last_result


ENDLESS_LIST = """
import json, sys
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        version = request.get("params", {}).get("protocolVersion")
        hello = {"protocolVersion": version, "capabilities": {"tools": {}}}
        hello["serverInfo"] = {"name": "s", "version": "1"}
        page = {"tools": [], "nextCursor": str(request["id"])}
        answers = {"initialize": {"result": hello}, "tools/list": {"result": page}}
        answer = answers.get(request["method"], {"error": {"code": -32601, "message": "No"}})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


@pytest.mark.slow
def test_a_list_of_tools_without_end(capped):
    slot = [
        "s.use=mcp",
        f"s.command={sys.executable}",
        f"s.args={json.dumps(['-c', ENDLESS_LIST])}",
    ]
    with ModelServer(["Done"]) as server:
        done = capped("run", "Go", *(f"--set={each}" for each in slot), server=server)
    assert "over 200 pages" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["acp", "claude-code"])
def test_a_subagent_that_never_ends_a_message(results, tmp_path, kind):
    (program := tmp_path / "flood").write_text("#!/bin/sh\nexec cat /dev/zero")
    program.chmod(0o755)
    slot = [f"x.use=subagent-{kind}", f"x.command={program}", "tool-subagent.provider=x"]
    options = ["--profile=local", *(f"--set={each}" for each in slot)]
    [result] = results(call("subagent_x", description="a", prompt="b"), options=options)
    assert "more than 16,777,216 bytes" in result


@pytest.mark.slow
def test_a_terminals_output(results):
    flood = "head -c 100000000 /dev/zero | tr '\\0' x; echo END$?"
    send = call("terminal_send", session_id="pty-1", text=flood, timeout_ms=150_000)
    options = ("--profile=full", "--set=terminals.silence=100")
    _, result = results(call("terminal_open"), send, options=options)
    assert "END0" in result.replace("\n", "")
    assert len(result) < 61_000


@pytest.mark.slow
def test_a_batchs_tasks(capped, tmp_path):
    tasks = huge(tmp_path / "tasks.jsonl", b'{"id": "a", "prompt": "')
    assert "16 MiB" in capped("batch", tasks, "--out", tmp_path / "out", expect=2).stderr


def test_a_far_side_that_prints_without_end(capped):
    options = ("--set", "ssh.use=ssh-command", "--set", 'ssh.command=["sh", "-c", "yes", "sh"]')
    with ModelServer([call("bash", command="true"), "Done"]) as server:
        done = capped("run", "Go", "--profile", "ssh", *options, server=server, expect=1)
    assert "prints without end" in done.stderr


WEB = ("--profile", "full", "--set", 'web-fetch-http.allow=["127.0.0.1"]')


@pytest.mark.slow
def test_a_page_that_unpacks_without_end(results):
    with WebServer() as site:
        site.fallback = Served(
            gzip.compress(bytes(8 << 20)) * 256,
            headers={"content-type": "text/plain", "content-encoding": "gzip"},
        )
        [result] = results(call("web_fetch", url=site.url), options=WEB)
    assert "5,000,000 bytes" in result


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_pages_that_take_quadratic_time(results):
    with WebServer() as site:
        site.pages["/list"] = Served(b"<ol>" + b"<li>item</li>" * 45_000)
        site.pages["/tags"] = Served(b"<br>" * 50_000 + b"<a a=' " * 49_000)
        site.pages["/many"] = Served(b"<p>first</p>" + b"<!---->" * 100_000 + b"<p>last</p>")
        calls = (call("web_fetch", url=site.url + page) for page in site.pages)
        as_text, refused, cut = results(*calls, options=WEB)
    assert "item\nitem" in as_text
    assert "too tangled" in refused
    assert cut.endswith("first\n\n[The rest of the page is too long to convert.]")


# Each is within every size limit, and costs a naive reader quadratic time or memory, or worse.
SMALL_BUT_COSTLY = {
    "ignore-rules": """
from dsh_disk._globs import is_ignored, parse_rules
rules = parse_rules("\\n".join(["**/a/" * 20 + "b", " " * 500_000 + "a", "[" * 500_000]), "")
assert not is_ignored(rules, "a/" * 60 + "c", False)
assert is_ignored(rules, "a/" * 60 + "b", False)""",
    "terminal": r"""
from dsh_terminal_bash._display import Display
display = Display(200, 500)
for flood in ("\x1b[2J" * 3000, "\x1b[199S" * 3000, "\u0301" * 100_000):
    display.feed(f"\x1b[?1049h{'x' * 40_000}{flood}\x1b[2J\x1b[Hend".encode())
    assert display.grid.look().lines[0] == "end"
""",
    "markdown-table": r"""
from dsh_chat._blocks import Piece
from dsh_chat._markdown import markdown_lines
table = "|a" * 300 + "\n" + "|-" * 300 + "\n" + "|b\n" * 100
assert markdown_lines(Piece(table, None, False), 80)[-1] == "|b"
""",
    "mcp": """
from contextlib import suppress
from dsh_mcp._schema import adapt
from dsh_mcp._variables import Variables
assert Variables().expand("${a:-" * 10**6) == "${a:-" * 10**6
uses = {f"p{n}": {"$ref": "#/$defs/a"} for n in range(2000)}
with suppress(ValueError):
    raise SystemExit(len(adapt({"properties": uses, "$defs": {"a": {"description": "x" * 10**6}}})))
""",
    "call-arguments": """
from dsh_llm_chat._reader import Reader
from dsh_llm_http.wire import Draft
reader = Reader(draft := Draft())
piece = {"function": {"name": "a", "arguments": "{" + "a" * 20}}
for _ in range(100_000):
    reader.read({"choices": [{"delta": {"tool_calls": [piece]}, "finish_reason": "stop"}]})
assert len(draft.finish(())[0].content[0].arguments) == 2_100_000""",
    "pipes": """
from pathlib import PurePath
from dsh_bash_syntax import read_script
from dsh_change_check._syntax import check_for
assert "too many pipes" in read_script("a|" * 60_000).doubt
assert check_for(PurePath("a.sh"))("a|" * 60_000) is None
assert check_for(PurePath("a.toml"))("a." * 240_000 + "a = 1") is None""",
    "scripts": r"""
from dsh_bash_syntax import read_script
for piece in (")", "a() ", "$((1+", "@(", "a|" * 1999 + "b"):
    assert read_script(piece * (128_000 // len(piece))).doubt
assert read_script("a|" * 2000).doubt
from pathlib import PurePath
from dsh_change_check._syntax import check_for
assert check_for(PurePath("a.tsx"))("a " + "${:a" * 120_000) is None
assert read_script("#\n" * 60_000 + "a").parts""",
    "rules": """
from dsh_network import HostRule
from dsh_rules._paths import _is_under
from dsh_rules._rule import host_name
assert not _is_under("/w", "*a" * 11 + "*b", "/w/" + "a" * 100_000)
assert not _is_under("/w", "**/a/" * 5 + "b", "/w/" + "a/" * 50_000)
assert host_name(name := "".join(map(chr, range(0x4E00, 0x9000)))) is None
try:
    raise SystemExit(HostRule.parse(name))
except ValueError:
    pass""",
    "patch": r"""
from contextlib import suppress
from dsh_fs import FsError
from dsh_tool_fs._hunks import edit_for
from dsh_tool_fs._patch import Hunk
text = "".join(f"{n}\n" for n in range(1_000_000))
hunks = [Hunk(lines=[f"-{n}"]) for n in range(0, 1_000_000, 500)]
assert len(edit_for(text, hunks, "f").spans) == 2000
with suppress(FsError):
    text = "".join(f"{'ab' * 95}{n}\n" for n in range(20_000))
    raise SystemExit(edit_for(text, [Hunk(lines=["-" + "ba" * 95])], "f"))""",
    "project": r"""
from pathlib import Path
from dsh_agents_md._scoped import _fits
from dsh_markdown_files._mentions import mentions
from dsh_project._scripts import scripts_of
assert _fits("*a" * 7 + "*b", ["a" * 250])
assert mentions("@a.md " + "![" * 500_000) == ["a.md"]
assert not list(scripts_of("a" * 10**6, Path("/nowhere")))""",
    "page": r"""
from dsh_web_ui._markdown import markdown_nodes
table = "|a" * 250 + "\n" + "|-" * 250 + "\n" + "|b\n" * 250 + "\n"
for text in ("![" * 250_000, table * 280, f"[a]: http://a/{'b' * 10_000}\n\n" + "[a] " * 20_000):
    assert markdown_nodes(text) == [("p", {"className": "plain"}, [text])]""",
    "folded-output": r"""
from dsh_spill._folding import unfolded
assert len(unfolded("x" * 10_000 + "\n[the line above is repeated 999,999 more times]")) < 10**7""",
}
DEAR = ("terminal", "markdown-table", "scripts", "rules", "patch", "project", "page")


@pytest.mark.parametrize("name", slow_for(SMALL_BUT_COSTLY, *DEAR))
def test_a_small_input_stays_cheap(name):
    subprocess.run(
        [sys.executable, "-c", SMALL_BUT_COSTLY[name]], preexec_fn=apply_caps, check=True
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a." * 400_000 + "a = 1", "32 deep"),
        ("[" + "'a' . " * 100_000 + "a]", "32 deep"),
        ("".join(f"[s{number}]\n" for number in range(11_000)), "10,000 values"),
    ],
    ids=["key", "table", "slots"],
)
def test_a_profile_within_its_size(capped, tmp_path, text, words):
    (file := tmp_path / "costly.toml").write_text(text)
    assert words in capped("run", "Go", "--profile", file, expect=2).stderr
