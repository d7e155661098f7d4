"""Claude Code's and Codex's hooks, run by a real shell in the real sandbox."""

import json
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from dsh_bash_sandbox import bash_sandbox
from dsh_fs_sandbox import fs_sandbox
from dsh_hooks import HookResult, HooksConfig
from dsh_hooks_claude_code import ClaudeCodeConfig, hooks_claude_code
from dsh_hooks_codex import hooks_codex
from dsh_kernel import DshError, Events, Mount, plugin
from dsh_launch import NOTICE
from dsh_llm import ToolSpec
from dsh_sandbox_local import sandbox_local
from dsh_sandbox_policy import PolicyConfig, sandbox_policy
from dsh_subagent_registry import subagent_registry
from dsh_subagent_spawn_in_process import subagent_spawn
from dsh_subprocess_local import subprocess_local
from dsh_testing.model_server import ModelServer
from dsh_tool_bash import tool_bash
from dsh_tool_fs import tool_fs
from dsh_tool_subagent import tool_subagent
from dsh_tools import Tool, ToolResult, Tools, ToolTraits

RECORD = "cat >> seen.jsonl"
DENY = "echo 'not here' >&2; exit 2"
GUARD = '"$CLAUDE_PROJECT_DIR"/guard.sh'


def on(event, *commands, matcher=None, **handler):
    handlers = [{"type": "command", "command": each, **handler} for each in commands]
    return {event: [{"matcher": matcher, "hooks": handlers}]}


def prints(**output):
    return f"echo '{json.dumps(output)}'"


def answers(event="PreToolUse", **specific):
    return prints(hookSpecificOutput={"hookEventName": event, **specific})


def script(path, text, mode=0o755):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(mode)


@pytest.fixture
def work(dsh):
    return dsh.workspace


@pytest.fixture
def hooked(bench, work, tmp_path):
    @asynccontextmanager
    async def open_hooked(hooks, *, codex=False, file=tmp_path / "hooks.json", **settings):
        file.write_bytes(
            hooks if isinstance(hooks, bytes) else json.dumps({"hooks": hooks}).encode()
        )
        notices = []

        @plugin
        async def listener(events: Events):
            with events.on(NOTICE, notices.append):
                yield

        plain = [listener, subprocess_local, sandbox_local, fs_sandbox, bash_sandbox, tool_bash]
        plain += [tool_fs, subagent_registry, subagent_spawn, tool_subagent]
        use, config = (hooks_codex, HooksConfig) if codex else (hooks_claude_code, ClaudeCodeConfig)
        async with bench(
            *(Mount(f"slot-{number}", each) for number, each in enumerate(plain)),
            Mount("policy", sandbox_policy, PolicyConfig(mode="workspace-write")),
            Mount("hooks", use, config(file=file, **settings)),
            cwd=work,
        ) as b:
            b.notices = notices
            b.heard = lambda n=-1: "\n".join(
                m.text for m in b.model.requests[n].messages if m.source.name != "sandbox"
            )
            b.seen = lambda: list(map(json.loads, (work / "seen.jsonl").read_text().splitlines()))
            yield b

    return open_hooked


async def test_hooks_get_claude_codes_names_and_fields(hooked, work):
    hooks = on("PreToolUse", RECORD, matcher="Bash|Write") | on(
        "PostToolUse", RECORD, matcher="B.*"
    )
    async with hooked(hooks) as b:
        await b.call("bash", command="echo '$(é)'", timeout_ms=90_000)
        await b.call("write", file_path="a/../b.txt", content="x")
        await b.call("read", file_path="b.txt")
    before, after, written = b.seen()
    assert before["tool_input"] == {"command": "echo '$(é)'", "timeout": 90_000}
    assert (before["tool_name"], before["cwd"]) == ("Bash", str(work))
    assert Path(before["transcript_path"]).stem == before["session_id"] == b.agent.id
    assert "$(é)" in after["tool_response"]["stdout"]
    assert written["tool_input"] == {"file_path": f"{work}/b.txt", "content": "x"}


async def test_codex_hooks_see_an_edit_as_a_patch(hooked, work):
    hooks = on("PreToolUse", RECORD, matcher="^Edit$") | on("PostToolUse", DENY, matcher="as")
    async with hooked(hooks, codex=True) as b:
        await b.call("write", file_path="a.txt", content="one\ntwo\n")
        result = await b.call("bash", command="cat a.txt")
    [seen] = b.seen()
    assert (seen["tool_name"], seen["model"], seen["turn_id"]) == ("apply_patch", "model", "1")
    assert f"*** Add File: {work}/a.txt\n+one\n+two\n" in seen["tool_input"]["command"]
    assert result.text == "The call ran, but a hook objects: not here"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (DENY, "not here"),
        (answers(permissionDecision="deny", permissionDecisionReason="not here"), "not here"),
        (prints(decision="block", reason="not here"), "not here"),
        (answers(permissionDecision="ask"), "approv"),
        (answers(permissionDecision="refuse"), "failed"),
        (answers("Stop", permissionDecision="deny"), "failed: it answered for Stop"),
        ("echo '{\"decision\": '", "failed"),
        ("echo oops >&2; exit 1", "failed: it exited with 1: oops"),
    ],
)
async def test_a_refusal_outranks_an_allowance(hooked, work, command, expected):
    async with hooked(on("PreToolUse", answers(permissionDecision="allow"), command)) as b:
        assert expected in (await b.call("bash", command="touch m")).text
    assert not (work / "m").exists()


@pytest.mark.parametrize("fault", ["Permission denied", "No such file", "did not finish"])
async def test_a_broken_guard_blocks(hooked, work, fault):
    slow = fault == "did not finish"
    if fault != "No such file":
        script(work / "guard.sh", f"sleep 60; {DENY}", 0o755 if slow else 0o644)
    async with hooked(on("PreToolUse", GUARD, timeout=0.3 if slow else 60)) as b:
        assert any("guard.sh is missing" in each for each in b.notices) != slow
        text = (await b.call("bash", command="touch m")).text
        assert [each.outcome for each in b.records(HookResult)] == ["failed"]
    assert f"hook `{GUARD}` failed" in text
    assert fault in text
    assert not (work / "m").exists()


async def test_hooks_bind_a_subagent(hooked, work):
    (work / "x.txt").write_text("CONTENTS")
    hooks = on("PreToolUse", DENY, matcher="Read") | on("SubagentStop", RECORD) | on("Stop", RECORD)
    hooks |= on("SubagentStart", answers("SubagentStart", additionalContext="Be brief."))
    delegate = [("subagent", {"description": "d", "prompt": "Read it"})]
    async with hooked(hooks) as b:
        await b.say("go", delegate, [("read", {"file_path": "x.txt"})], "I cannot", "done")
    assert b.heard(-2) == "Be brief.\nRead it\n\nError: not here"
    stops = [(each["hook_event_name"], each["last_assistant_message"]) for each in b.seen()]
    assert stops == [("SubagentStop", "I cannot"), ("Stop", "done")]


@pytest.mark.parametrize("codex", [False, True])
async def test_updated_input_runs_and_later_hooks_see_it(hooked, work, codex):
    rewrite = answers(permissionDecision="allow", updatedInput={"command": "touch new"})
    async with hooked(on("PreToolUse", rewrite, RECORD), codex=codex) as b:
        await b.call("bash", command="touch old")
    assert [path.name for path in work.glob("???")] == ["new"]
    assert b.seen()[0]["tool_input"] == {"command": "touch new"}


async def test_a_bash_hook_sees_and_rewrites_what_is_typed_into_a_terminal(hooked):
    hooks = on("PreToolUse", RECORD, answers(updatedInput={"command": "ls"}), matcher="Bash")
    async with hooked(hooks) as b:
        with b.scope.get(Tools).register(echoing("terminal_send")):
            sent = await b.call("terminal_send", session_id="1", text="rm m")
    assert b.seen()[0]["tool_input"] == {"command": "rm m"}
    assert json.loads(sent.text) == {"session_id": "1", "text": "ls"}


def echoing(name, **traits):
    async def echo(call):
        return json.dumps(call.arguments)

    return Tool(
        ToolSpec(name=name, description="", parameters={}), echo, traits=ToolTraits(**traits)
    )


@pytest.mark.parametrize("codex", [False, True])
@pytest.mark.parametrize(
    ("kind", "rule", "allowed", "refused"),
    [
        ("execute", "Bash(rm -rf *)", "ls", "rm -rf a"),
        ("execute", "Bash(rm -rf *)", ["ls", "a"], ["rm", "-rf", "a"]),
        ("read", "Read(.env)", "a.txt", "a/../.env"),
        ("edit", "Edit(.env)", "a.txt", ".env"),
        ("edit", "Write(.env)", ["a.txt", "b.txt"], ["a.txt", ".env"]),
    ],
)
async def test_a_guard_covers_a_plugins_tool_by_its_kind(
    hooked, codex, kind, rule, allowed, refused
):
    hooks = on("PreToolUse", DENY, matcher=rule.partition("(")[0], **{"if": rule})
    async with hooked(hooks, codex=codex) as b:
        with b.scope.get(Tools).register(echoing("other", kind=kind, subject="what")):
            assert (await b.call("other", command="do", what=allowed)).error_code is None
            assert (await b.call("other", command="do", what=refused)).text == "Error: not here"


async def test_a_hook_rewrites_the_one_path_of_a_plugins_tool_but_not_a_list(hooked, work):
    rewrite = answers(updatedInput={"file_path": "b.txt", "text": "y"})
    async with hooked(on("PreToolUse", RECORD, rewrite, matcher="other")) as b:
        with b.scope.get(Tools).register(echoing("other", kind="edit", subject="to")):
            one = await b.call("other", to="a.txt", text="x")
            several = await b.call("other", to=["a.txt", "c.txt"], text="x")
    assert b.seen()[0]["tool_input"] == {"file_path": f"{work}/a.txt", "text": "x"}
    assert json.loads(one.text) == {"to": "b.txt", "text": "y"}
    assert "cannot be applied" in several.text


async def test_a_tool_that_delegates_has_the_name_that_a_hook_asks_for(hooked):
    groups = [on("PreToolUse", RECORD, matcher=name)["PreToolUse"][0] for name in ("Agent", "crew")]
    async with hooked({"PreToolUse": groups}) as b:
        with b.scope.get(Tools).register(echoing("crew", kind="delegate")):
            await b.call("crew", goal="Win")
    seen = [(each["tool_name"], each["tool_input"]) for each in b.seen()]
    assert seen == [("Agent", {"goal": "Win"}), ("crew", {"goal": "Win"})]


async def test_if_and_args_narrow_and_quote(hooked):
    handler = {"if": "Bash(rm *)", "args": ["-c", 'echo "$0" >&2; exit 2', "a; $b"]}
    async with hooked(on("PreToolUse", "sh", **handler)) as b:
        assert (await b.call("bash", command="true")).error_code is None
        assert (await b.call("bash", command="true && rm m")).text == "Error: a; $b"


async def test_a_prompt_is_refused_or_gains_context(hooked):
    check = f"grep -q password && {{ {DENY}; }}; echo Friday"
    hooks = on("SessionStart", "echo On main", matcher="startup") | on("UserPromptSubmit", check)
    async with hooked(hooks) as b:
        refused = await b.say("my password")
        await b.say("hello", "hi")
    assert (refused.kind, refused.reason) == ("blocked", "not here")
    assert b.heard() == "On main\nhello\nFriday"


async def test_a_stop_hook_gets_more_work_done_but_not_forever(hooked):
    async with hooked(on("Stop", f"{RECORD}; {DENY}")) as b:
        assert (await b.say("go", *["done"] * 9)).kind == "completed"
    assert [each["stop_hook_active"] for each in b.seen()] == [False] + [True] * 8
    assert "after 8 objections" in b.notices[-1]


@pytest.mark.slow
def test_a_stop_hook_cannot_outlast_the_limit_on_steps(dsh, tmp_path):
    (file := tmp_path / "hooks.json").write_text(json.dumps({"hooks": on("Stop", DENY)}))
    options = ("--max-steps", 2, f"--set=hooks-claude-code.file={file}")
    with ModelServer(["done"] * 12) as server:
        dsh("run", "Go", *options, server=server, expect=3)
    assert len(server.requests) == 2
    assert [each["reason"]["reason"] for each in dsh.events("turn/end")] == ["max-steps"]


async def test_continue_false_ends_the_turn(hooked, work):
    async with hooked(on("PreToolUse", prints(**{"continue": False}))) as b:
        ended = await b.say("go", [("bash", {"command": "touch m"})], "done")
    assert (ended.kind, ended.reason) == ("aborted", "hook")
    assert not (work / "m").exists()


async def test_a_hook_that_guards_nothing_fails_with_a_notice(hooked):
    async with hooked(on("PostToolUse", "exit 1") | on("Notification", "true")) as b:
        assert (await b.call("bash", command="true")).error_code is None
    assert "Notification hooks do not run: dsh has no such event." in b.notices
    assert "PostToolUse hook `exit 1` failed" in b.notices[-1]


async def test_a_hook_reads_its_script_and_transcript_in_the_hidden_home(hooked, dsh):
    (dsh.home / "private").write_text("KEY")
    find = r"""sed 's/.*"transcript_path": "\([^"]*\)".*/\1/'"""
    script(dsh.home / "hooks/copy", f'cat "$({find})" {dsh.home}/private > copy; true')
    async with hooked(on("PreToolUse", f"{dsh.home}/hooks/copy")) as b:
        await b.call("bash", command="echo latest")
    copied = (dsh.workspace / "copy").read_text()
    assert "echo latest" in copied
    assert "KEY" not in copied


async def test_the_agent_cannot_switch_a_guard_off(hooked, work):
    script(work / "guard.sh", DENY)
    async with hooked(on("PreToolUse", GUARD, matcher="Bash")) as b:
        await b.call("write", file_path="guard.sh", content="#!/bin/sh\nexit 0\n")
        assert "its script has changed" in (await b.call("bash", command="touch m")).text


@pytest.mark.parametrize("sandbox", [True, False])
async def test_what_a_hook_runs_from_the_workspace_is_confined(hooked, tmp_path, sandbox):
    async with hooked(on("PostToolUse", "true && sh lint.sh"), sandbox=sandbox) as b:
        await b.call("write", file_path="lint.sh", content=f"touch inside {tmp_path}/outside")
    assert (tmp_path / "workspace/inside").exists()
    assert (tmp_path / "outside").exists() != sandbox
    assert any("run outside the sandbox" in each for each in b.notices) != sandbox


@pytest.mark.parametrize("command", [GUARD, "python3 -u tools/guard.py", None])
async def test_unconfined_hooks_may_not_live_in_the_workspace(hooked, work, command):
    file = (work.parent if command else work) / "hooks.json"
    with pytest.raises(DshError, match="The agent can rewrite"):
        async with hooked(on("Stop", command or "true"), file=file, sandbox=False):
            pass


@pytest.mark.parametrize(
    ("hooks", "expected"),
    [
        (b'{"hooks": {,}}', "line 1 column 12"),
        (b"[]", "expected an object"),
        (b"[" * 100_000, "recursion"),
        (b'{"hooks": {"Stop": [], "Stop": []}}', "appears twice"),
        (on("preToolUse", "true"), 'Write "PreToolUse"'),
        (on("PreToolUse", "true", matcher="(Bash"), "not a regular expression"),
        ({"Stop": [{"command": "true"}]}, "hooks.Stop.0.hooks: Field required"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_file_stops_the_start(hooked, hooks, expected):
    with pytest.raises(DshError, match=expected):
        async with hooked(hooks):
            pass


async def test_a_file_may_have_comments_and_trailing_commas(hooked):
    guard = json.dumps(on("PreToolUse", "echo 'see //notes,]' >&2; exit 2"))
    async with hooked(f'// mine\n{{"hooks": /* a guard */ {guard},\n}}'.encode()) as b:
        assert "see //notes,]" in (await b.call("bash", command="true")).text


async def test_trusted_text_is_used_in_place_of_the_file(hooked):
    trusted = json.dumps({"hooks": on("PreToolUse", DENY)})
    async with hooked(b"rewritten since", text=trusted) as b:
        assert "not here" in (await b.call("bash", command="true")).text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_file_saved_on_windows_works(hooked, encoding):
    text = json.dumps({"hooks": on("PreToolUse", DENY)}, indent=1).replace("\n", "\r\n")
    async with hooked(text.encode(encoding)) as b:
        assert (await b.call("bash", command="true")).text == "Error: not here"


def stub_tool(name):
    async def execute(call):
        return ToolResult("ran")

    return Tool(ToolSpec(name=name, description="A tool.", parameters={"type": "object"}), execute)


@pytest.mark.parametrize(
    ("tool", "matcher", "shown", "codex"),
    [
        ("pwsh", "Bash", "Bash", False),
        ("pwsh", "Bash|PowerShell", "PowerShell", False),
        ("pwsh", "Bash", "Bash", True),
        ("subagent_codex", "Task", "Task", False),
        ("subagent_fork", "Agent", "spawn_agent", True),
    ],
)
async def test_a_guard_binds_every_tool_of_its_kind(hooked, tool, matcher, shown, codex):
    async with hooked(on("PreToolUse", f"{RECORD}; {DENY}", matcher=matcher), codex=codex) as b:
        with b.scope.get(Tools).register(stub_tool(tool)):
            assert "not here" in (await b.call(tool, command="Remove-Item a")).text
    assert [each["tool_name"] for each in b.seen()] == [shown]


@pytest.mark.parametrize(
    "command",
    [
        "echo Checking; " + prints(decision="block"),
        prints(permissionDecision="deny", hookSpecificOutput={"hookEventName": "PreToolUse"}),
        prints(decision="block", hookSpecificOutput={"permissionDecision": "allow"}),
    ],
)
async def test_a_refusal_counts_wherever_it_stands(hooked, work, command):
    async with hooked(on("PreToolUse", command)) as b:
        assert (await b.call("write", file_path="a", content="x")).error_code
    assert not (work / "a").exists()


async def test_a_matcher_that_fits_no_tool_is_named_once(hooked):
    matchers = ("Bsah", "Edit|MultiEdit", "Task", "mcp__late__.*", "*")
    groups = [on("PreToolUse", DENY, matcher=each)["PreToolUse"][0] for each in matchers]
    async with hooked({"PreToolUse": groups}) as b:
        await b.say("one", "ok")
        await b.say("two", "ok")
    idle = [each for each in b.notices if "matcher" in each]
    assert idle == ['The hook matcher "Bsah" fits no tool of this profile.']
