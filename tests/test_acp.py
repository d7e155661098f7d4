"""`dsh acp`, driven by the official client."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

import anyio
import pytest
from acp import RequestError, schema, spawn_agent_process

from dsh_llm import Message
from dsh_testing.model_server import ModelServer, call, http_error, raw_call, say

SUBAGENTS = Path(__file__).parents[1] / "profiles/bundles/subagents.toml"
WIDER = {"sandbox_permissions": "workspace-write", "justification": "It must be written"}
ASKING = ("--set", f"asking.use={Path(__file__).with_name('asking_plugin.py')}")
STUB_MCP = Path(__file__).parents[1] / "packages/mcp/dsh-mcp/tests/stub_server.py"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
NOISY_PLUGIN = """
from dsh_kernel import Events, plugin
from dsh_launch import NOTICE

@plugin
async def noisy(events: Events):
    print('{"half a line', end="", flush=True)
    events.emit(NOTICE, "A guard is weaker")
    yield
"""
REFUSING_PLUGIN = """
import anyio
from dsh_agent import AGENT_CREATED
from dsh_kernel import DshError, Events, plugin
from dsh_launch import Launch

@plugin
async def refusing(events: Events, launch: Launch):
    async def refuse(agent, rest):
        while not (launch.cwd / "pid").exists():
            await anyio.sleep(0.01)
        raise DshError("REFUSED", "Not today")

    with events.around(AGENT_CREATED, refuse):
        yield
"""


class Editor:
    def __init__(self, workspace):
        self.cwd = str(workspace)
        self.updates, self.questions, self.answers = [], [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append(tool_call)
        self.options = {option.option_id: option.name for option in options}
        if (kind := self.answers.pop(0)) == "never":
            await anyio.sleep_forever()
        if kind == "cancel":
            await self.agent.cancel(session_id=session_id)
            return schema.RequestPermissionResponse(outcome={"outcome": "cancelled"})
        chosen = next((option.option_id for option in options if option.kind == kind), kind)
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=chosen))

    async def new(self, cwd=None):
        self.session = await self.agent.new_session(cwd=str(cwd or self.cwd), mcp_servers=[])
        self.id = self.session.session_id

    async def prompt(self, *blocks):
        blocks = [schema.TextContentBlock(text=b) if isinstance(b, str) else b for b in blocks]
        return (await self.agent.prompt(session_id=self.id, prompt=blocks)).stop_reason

    async def choose(self, menu, value):
        reply = await self.agent.set_config_option(session_id=self.id, config_id=menu, value=value)
        return {option.id: option.current_value for option in reply.config_options}

    def seen(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.seen(kind))


@asynccontextmanager
async def editing(dsh, server, *arguments):
    editor = Editor(dsh.workspace)
    options = {"env": os.environ | server.env, "cwd": dsh.workspace.parent}
    options["transport_kwargs"] = {"stderr": None, "shutdown_timeout": 60}
    with anyio.fail_after(240):
        async with spawn_agent_process(editor, dsh.program, "acp", *arguments, **options) as both:
            editor.agent, editor.process = both
            editor.hello = await editor.agent.initialize(protocol_version=1)
            yield editor
    assert editor.process.returncode == 0


async def test_a_turn_streams_with_diffs_and_another_process_lists_and_loads_it(dsh):
    file = dsh.workspace / "a b.txt"
    file.write_text("".join(f"line {number}\n" for number in range(1, 21)))
    script = [
        call("read", file_path=file.name).thinking("Let me look at it first"),
        call("edit", file_path=file.name, old_string="line 10", new_string="ten"),
        call("bash", command="echo '```'; exit 3"),
        raw_call("read", '{"file_path": 1e999}'),
        say("Changed the tenth line"),
        say("I remember"),
    ]
    unsaved = schema.TextResourceContents(uri=file.as_uri(), text="an unsaved buffer")
    with ModelServer(script) as server:
        async with editing(dsh, server) as first:
            await first.new()
            mention = schema.EmbeddedResourceContentBlock(resource=unsaved)
            assert await first.prompt("Change ", mention) == "end_turn"
            await first.choose("mode", "read-only")
        assert f"Change `{file}`" in server.requests[0].text
        assert "an unsaved buffer" in server.requests[0].text
        assert first.text().endswith("Changed the tenth line")
        assert len(first.seen("agent_message_chunk")) > 1
        assert first.text("agent_thought_chunk") == "Let me look at it first"
        assert first.seen("usage_update")[-1].used > 0
        calls, results = first.seen("tool_call"), first.seen("tool_call_update")
        assert [each.kind for each in calls] == ["read", "edit", "execute", "read"]
        assert [each.status for each in results] == ["completed"] * 2 + ["failed"] * 2
        assert [each.tool_call_id for each in calls] == [each.tool_call_id for each in results]
        assert calls[0].locations[0].path == str(file)
        [diff], [place] = results[1].content, results[1].locations
        assert (diff.path, place.line) == (str(file), 10)
        assert diff.old_text.replace("line 10", "ten") == diff.new_text != diff.old_text
        assert results[2].content[0].content.text.startswith("````\n```\n")

        async with editing(dsh, server) as second:
            [listed] = (await second.agent.list_sessions(cwd=second.cwd)).sessions
            assert (listed.session_id, listed.title[:7]) == (first.id, "Change ")
            assert not (await second.agent.list_sessions(cwd=str(dsh.workspace.parent))).sessions
            second.id, where = first.id, {"session_id": first.id, "mcp_servers": []}
            with pytest.raises(RequestError, match="belongs to"):
                await second.agent.load_session(cwd=str(dsh.workspace.parent), **where)
            loaded = await second.agent.load_session(cwd=second.cwd, **where)
            assert loaded.modes.current_mode_id == "read-only"
            await second.agent.resume_session(cwd=second.cwd, **where)
            assert await second.prompt("And now?") == "end_turn"
        assert second.text("user_message_chunk").startswith("Change ")
        assert second.text().startswith("Changed the tenth line")
        assert (second.seen("tool_call"), second.seen("tool_call_update")) == (calls, results)
        assert "Changed the tenth line" in server.requests[-1].text


async def test_only_an_allowed_call_runs(dsh):
    append = call("bash", command="echo x >> log", **WIDER)
    script = [
        *(call("write", file_path=name, content="new\n", **WIDER) for name in "abc"),
        append,
        append,
        call("write", file_path="d", content="new\n", **WIDER),
    ]
    with ModelServer(script) as server:
        async with editing(dsh, server) as editor:
            await editor.new()
            assert editor.session.modes.current_mode_id == "workspace-write"
            await editor.agent.set_session_mode(session_id=editor.id, mode_id="read-only")
            editor.answers += ["allow_once", "reject_once", "made-up", "allow_always", "cancel"]
            assert await editor.prompt("Write") == "cancelled"
    assert sorted(os.listdir(dsh.workspace)) == ["a", "log"]
    assert (dsh.workspace / "log").read_text() == "x\nx\n"
    write, _, _, command, _ = editor.questions
    assert write.tool_call_id == editor.seen("tool_call")[0].tool_call_id
    reason, diff = write.content
    assert "It must be written" in reason.content.text
    assert (diff.path, diff.old_text, diff.new_text) == (str(dsh.workspace / "a"), None, "new\n")
    assert "echo x >> log" in command.content[1].content.text


async def test_a_question_beside_a_command_or_between_turns_is_a_call_of_its_own(dsh):
    reach = call(
        "bash", command="echo example.com:443 > ask; until [ -s answers ]; do sleep 0.05; done"
    )
    with ModelServer([reach, "Done"]) as server:
        async with editing(dsh, server, *ASKING) as editor:
            await editor.new()
            editor.answers += ["allow-keep", "never"]
            assert await editor.prompt("Go") == "end_turn"
            assert list(editor.options.values()) == [
                "Allow",
                "Allow this host for this session",
                "Allow always in this project",
                "Allow always, in every project",
                "Reject",
            ]
            (dsh.workspace / "ask").write_text("3000")
            while len(editor.questions) < 2:  # noqa: ASYNC110
                await anyio.sleep(0.02)
            (dsh.workspace / "ask").unlink()
            while len(editor.seen("tool_call_update")) < 3:  # noqa: ASYNC110
                await anyio.sleep(0.02)
    command, host, port = (each.tool_call_id for each in editor.seen("tool_call"))
    assert [each.tool_call_id for each in editor.questions] == [host, port]
    endings = {each.tool_call_id: each.status for each in editor.seen("tool_call_update")}
    assert endings == {command: "completed", host: "completed", port: "failed"}
    assert f"in {dsh.workspace} (any mode)" in dsh("approvals").stdout


async def test_an_approval_is_kept_as_a_prefix(dsh):
    full = WIDER | {"sandbox_permissions": "danger-full-access"}
    script = [call("bash", command=f"git status {option}", **full) for option in ("-s", "-b")]
    with ModelServer([*script, "Both ran"]) as server:
        async with editing(dsh, server) as editor:
            await editor.new()
            editor.answers.append("allow-prefix")
            assert await editor.prompt("Go") == "end_turn"
    assert editor.options["allow-prefix"] == "Allow every `git status ...` in this project"
    assert [each["outcome"] for each in dsh.events("approval/decided")] == ["allowed-once"] * 2


async def test_each_way_that_a_turn_ends(dsh):
    script = [
        say("Slow").stalled(),
        http_error(400, "No good"),
        say("Too long").truncated(),
        say("First try").cut(),
        say("Second try"),
        *[call("glob", pattern="*")] * 2,
        say("Slow").stalled(),
    ]
    with ModelServer(script) as server:
        async with editing(dsh, server, "--max-steps", "2") as editor:
            await editor.new()
            hanging = asyncio.create_task(editor.prompt("Hang"))
            await server.until(lambda: server.stalled)
            with pytest.raises(RequestError, match="A prompt is running"):
                await editor.prompt("Another")
            await editor.agent.cancel(session_id="unknown")
            await editor.agent.cancel(session_id=editor.id)
            assert await hanging == "cancelled"
            with pytest.raises(RequestError, match="No good"):
                await editor.prompt("Fail")
            assert await editor.prompt("Ramble") == "max_tokens"
            assert await editor.prompt("Break off") == "end_turn"
            assert "discarded" in editor.text().split("First try")[1].split("Second try")[0]
            assert await editor.prompt("Loop") == "max_turn_requests"
            await server.until(lambda: not server.stalled)
            hanging = asyncio.create_task(editor.prompt("Hang"))
            await server.until(lambda: server.stalled)
            await editor.agent.close_session(session_id=editor.id)
            assert await hanging == "cancelled"
            with pytest.raises(RequestError, match="not open"):
                await editor.prompt("Anyone?")


async def test_sessions_keep_their_own_workspace_and_model(dsh, tmp_path):
    (other := tmp_path.resolve() / "other").mkdir()
    script = [call("bash", command="pwd"), lambda seen: seen.last_result] * 2
    with ModelServer(script) as server:
        async with editing(dsh, server) as editor:
            await editor.new()
            first = editor.id
            assert (await editor.choose("reasoning_effort", "max"))["reasoning_effort"] == "max"
            for menu, value in [("model", "nobody/m"), ("reasoning_effort", "x"), ("mode", "x")]:
                with pytest.raises(RequestError, match=value.removesuffix("/m")):
                    await editor.choose(menu, value)
            await editor.new(other)
            await editor.choose("model", "openai/gpt-test")
            await editor.prompt("Where?")
            editor.id = first
            await editor.prompt("Where?")
    assert [seen.wire for seen in server.requests] == ["openai"] * 2 + ["deepseek"] * 2
    assert str(other) in server.requests[1].last_result
    assert str(dsh.workspace) in server.requests[3].last_result
    assert [b'"max"' in seen.raw for seen in server.requests] == [False, False, True, True]


async def test_a_subagents_calls_show_and_a_departing_editor_ends_its_command(dsh):
    script = [
        call("subagent", description="Wait", prompt="Wait a while"),
        call("bash", command="echo $$ > pid.tmp; mv pid.tmp pid; sleep 600"),
    ]
    with ModelServer(script) as server:
        async with editing(dsh, server, "--profile", "local", "--patch", str(SUBAGENTS)) as editor:
            await editor.new()
            assert editor.session.modes is None
            hanging = asyncio.create_task(editor.prompt("Delegate"))
            await server.until((dsh.workspace / "pid").exists)
            editor.process.stdin.close()
            assert await hanging == "cancelled"
            await editor.process.wait()
    assert [each.kind for each in editor.seen("tool_call")] == ["think", "execute"]
    with pytest.raises(ProcessLookupError):
        os.kill(int((dsh.workspace / "pid").read_text()), 0)


@pytest.mark.parametrize("stored", [False, True])
async def test_images_are_offered_only_if_the_profile_can_store_them(dsh, stored):
    arguments = ["--profile", "minimal", "--model", "anthropic/claude-test"]
    arguments += ["--set", "attachments.use=attachments-local"] * stored
    image = schema.ImageContentBlock(data=PNG, mime_type="image/png")
    with ModelServer(["A red dot"]) as server:
        async with editing(dsh, server, *arguments) as editor:
            assert editor.hello.agent_capabilities.prompt_capabilities.image is stored
            await editor.new()
            with nullcontext() if stored else pytest.raises(RequestError, match="takes no images"):
                await editor.prompt("What is this?", image)
    prompts = [said for said in dsh.events("user/message") if said["source"]["kind"] == "user"]
    kinds = [block["type"] for prompt in prompts for block in prompt["content"]]
    assert kinds == ["text", "image"] * stored


def test_bad_input_gets_the_right_error_and_noise_stays_off_the_wire(dsh, tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY_PLUGIN)
    heard = []

    def send(line):
        process.stdin.write(line + "\n")
        process.stdin.flush()
        while "id" not in (message := json.loads(process.stdout.readline())):
            heard.append(message)
        return message["error"]["code"] if "error" in message else message["result"]

    def request(method, **params):
        return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})

    with ModelServer(lambda _: "Fine") as server:
        noisy = f"noisy.use={tmp_path / 'noisy.py'}"
        process = dsh.start("acp", "--set", noisy, server=server, stdin=subprocess.PIPE)
        assert send("{nope") == -32700
        assert send("[1]") == -32600
        assert send(request("nope")) == -32601
        assert send(request("initialize")) == -32602
        assert send(request("initialize", protocolVersion=99))["protocolVersion"] == 1
        assert send(request("session/new", cwd="relative", mcpServers=[])) == -32602
        assert send(request("session/list", cursor="nonsense")) == -32602
        where = {"cwd": str(dsh.workspace), "mcpServers": []}
        assert send(request("session/load", sessionId="never", **where)) == -32002
        session = {"sessionId": send(request("session/new", **where))["sessionId"]}
        for blocks in ([], [{"type": "audio", "data": "", "mimeType": "audio/wav"}], [{}], 7):
            assert send(request("session/prompt", **session, prompt=blocks)) == -32602
        prompt = request("session/prompt", **session, prompt=[{"type": "text", "text": "\ud83d"}])
        cancel = json.dumps({"jsonrpc": "2.0", "method": "session/cancel", "params": session})
        assert send(f"{prompt}\n{cancel}") == {"stopReason": "cancelled"}
        assert send(prompt) == {"stopReason": "end_turn"}
    stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, stdout) == (0, "")
    assert "half a line" in stderr
    assert "Traceback" not in stderr
    assert json.dumps(heard).count("A guard is weaker") == 1


async def test_an_editors_mcp_servers_serve_one_session_and_end_with_it(dsh, tmp_path):
    tools = [{"name": name, "inputSchema": {}} for name in ("cwd", "pid")]
    (settings := tmp_path / "stub.json").write_text(json.dumps({"tools": tools}))
    arguments = ["-S", str(STUB_MCP), str(settings)]
    good = schema.McpServerStdio(name="own", command=sys.executable, args=arguments, env=[])
    missing = schema.McpServerStdio(name="gone", command=str(tmp_path / "none"), args=[], env=[])
    script = [call("mcp__own__cwd"), call("mcp__own__pid"), say("Done"), say("Plain")]
    with ModelServer(script) as server:
        async with editing(dsh, server) as editor:
            agent, cwd = editor.agent, editor.cwd
            with pytest.raises(RequestError, match="named 'own'"):
                await agent.new_session(cwd=cwd, mcp_servers=[good, good])
            assert not settings.with_suffix(".up").exists()
            first = (await agent.new_session(cwd=cwd, mcp_servers=[good, missing])).session_id
            with pytest.raises(RequestError, match="named 'own'"):
                await agent.load_session(cwd=cwd, session_id=first, mcp_servers=[good, good])
            editor.id = first
            assert await editor.prompt("Go") == "end_turn"
            assert server.requests[1].last_result == cwd
            assert '"gone" did not start' in editor.text()

            await editor.new()
            await editor.prompt("Go")
            assert "mcp__own__cwd" not in server.requests[-1].tools

            os.kill(pid := int(server.requests[2].last_result), 0)
            await agent.close_session(session_id=first)
            with pytest.raises(ProcessLookupError):
                os.kill(pid, 0)


async def test_a_session_that_fails_to_start_leaves_no_mcp_server(dsh, tmp_path):
    (plugin := tmp_path / "refusing.py").write_text(REFUSING_PLUGIN)
    pid_file = dsh.workspace / "pid"
    arguments = ["-c", "echo $$ > draft; mv draft pid; exec sleep 600"]
    mute = schema.McpServerStdio(name="mute", command="sh", args=arguments, env=[])
    with ModelServer([]) as server:
        async with editing(dsh, server, "--set", f"refusing.use={plugin}") as editor:
            with pytest.raises(RequestError, match="Not today"):
                await editor.agent.new_session(cwd=editor.cwd, mcp_servers=[mute])
            with pytest.raises(ProcessLookupError):
                os.kill(int(pid_file.read_text()), 0)


async def test_a_thread_is_not_shown_the_notices_of_another(dsh):
    with ModelServer([http_error(500), say("First"), say("Second")]) as server:
        async with editing(dsh, server, "--set", "llm-retry.first_delay=0") as editor:
            for _ in range(2):
                await editor.new()
                await editor.prompt("Go")
    assert editor.text().endswith("Second")
    assert editor.text().count("[dsh: Retry 1") == 1


@pytest.mark.slow
async def test_a_loaded_session_leaves_out_what_was_undone_until_it_is_redone(dsh):
    async def loaded():
        async with editing(dsh, server) as editor:
            await editor.agent.load_session(cwd=editor.cwd, session_id=first.id, mcp_servers=[])
        titles = [each.title for each in editor.seen("tool_call")]
        assert len(editor.seen("tool_call_update")) == len(titles)
        return editor.text("user_message_chunk"), titles, editor.text()

    script = [part for name in "abc" for part in (call("glob", pattern=name), say(name.upper()))]
    with ModelServer(script) as server:
        async with editing(dsh, server) as first:
            await first.new()
            await first.prompt("1")
            await first.prompt("2")
        dsh("undo", "--yes", first.id)
        assert await loaded() == ("1", ["glob a"], "A")
        dsh("undo", "--redo", "--yes", first.id)
        assert await loaded() == ("12", ["glob a", "glob b"], "AB")
        dsh("undo", "--yes", first.id)
        dsh("run", "--resume", first.id, "3", server=server)
        assert await loaded() == ("13", ["glob a", "glob c"], "AC")


async def test_a_plugins_tools_are_shown_by_their_traits(dsh):
    script = [
        call("rewrite", name="tidy", target="a.txt"),
        call("launch", name="odd", script="--- a\n+++ a\n@@ -1 +1 @@\n-x\n+y\n"),
        say("Done"),
    ]
    with ModelServer(script) as server:
        async with editing(dsh, server, *dsh.other_tools) as editor:
            await editor.new()
            editor.answers += ["allow_once"] * 2
            await editor.prompt("Go")
    edit, command = editor.seen("tool_call")
    assert (edit.kind, edit.title, command.kind) == ("edit", "rewrite a.txt", "execute")
    assert [place.path for place in edit.locations] == [str(dsh.workspace / "a.txt")]
    assert [asked.content[1].type for asked in editor.questions] == ["diff", "content"]


async def test_closing_a_session_keeps_what_is_queued_in_it(dsh, served):
    async with served([], "openai") as (harness, _), harness.agent() as stored:
        stored.agent.inject(Message.from_user("Use tabs"))
    with ModelServer(["Fine"]) as server:
        async with editing(dsh, server) as editor:
            editor.id = stored.session_id
            where = {"session_id": editor.id, "cwd": editor.cwd, "mcp_servers": []}
            await editor.agent.resume_session(**where)
            await editor.agent.close_session(session_id=editor.id)
            await editor.agent.resume_session(**where)
            await editor.prompt("Go on")
    assert "Use tabs" in server.requests[0].prompts


async def test_plan_is_a_mode_that_only_an_accepted_plan_ends(dsh):
    touch, propose = call("bash", command="touch made"), call("exit_plan_mode", plan="Touch it")
    with ModelServer([propose, touch, say("Waiting"), propose, touch, say("Made")]) as server:
        async with editing(dsh, server) as editor:
            await editor.new()
            await editor.agent.set_session_mode(session_id=editor.id, mode_id="plan")
            editor.answers = ["reject_once", "allow_once"]
            await editor.prompt("Go")
            assert not (dsh.workspace / "made").exists()
            await editor.prompt("Ask again")
    assert (dsh.workspace / "made").exists()
    assert len(editor.options) == 2
    assert "Touch it" in editor.questions[0].model_dump_json()
    assert editor.seen("current_mode_update")[-1].current_mode_id == "workspace-write"


@pytest.mark.slow
async def test_a_programs_calls_are_shown_as_calls(dsh):
    program = call("run_code", code="await tools.write(file_path='new', content='two')")
    with ModelServer([program, say("Done")]) as server:
        async with editing(dsh, server, "--profile", "full") as editor:
            await editor.new()
            await editor.prompt("Go")
    outer, inner = editor.seen("tool_call")
    assert (outer.kind, inner.title) == ("execute", "write new")
    ended = [(each.tool_call_id, each.status) for each in editor.seen("tool_call_update")]
    assert ended == [(inner.tool_call_id, "completed"), (outer.tool_call_id, "completed")]


async def test_a_patch_shows_a_diff_for_each_file(dsh):
    (dsh.workspace / "old").write_text("one\n")
    changes = "*** Add File: new\n+two\n*** Update File: old\n-one\n+1"
    patch = f"*** Begin Patch\n{changes}\n*** End Patch"
    with ModelServer([call("apply_patch", input=patch), say("Done")]) as server:
        async with editing(dsh, server, "--profile", "full") as editor:
            await editor.new()
            await editor.prompt("Go")
    _, *shown = editor.seen("tool_call_update")[-1].content
    assert [(Path(diff.path).name, diff.new_text) for diff in shown] == [
        ("new", "two\n"),
        ("old", "1\n"),
    ]


async def test_a_goal_is_set_shown_and_cancelled_from_an_editor(dsh):
    (skill := dsh.workspace / ".agents/skills/tidy").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: tidy\ndescription: Tidies\n---\nTidy up.")
    script = ["Nearly", call("bash", command="touch fixed"), "Fixed", "Waiting", "Noted"]
    with ModelServer(script) as server:
        async with editing(dsh, server) as editor:
            await editor.new()
            assert await editor.prompt("/goal") == "end_turn"
            [listed] = editor.seen("available_commands_update")
            assert {"goal", "tidy"} <= {each.name for each in listed.available_commands}
            mention = schema.ResourceContentBlock(name="a", uri=(dsh.workspace / "a").as_uri())
            with pytest.raises(RequestError, match="no mention"):
                await editor.prompt("/goal cat ", mention)
            assert await editor.prompt("/goal test -e fixed") == "end_turn"
            waiting = asyncio.create_task(editor.prompt("/goal touch checking; sleep 60"))
            await anyio.to_thread.run_sync(dsh.wait_until, (dsh.workspace / "checking").exists)
            await editor.agent.cancel(session_id=editor.id)
            assert await waiting == "cancelled"
            assert await editor.prompt("/undo is not a command here") == "end_turn"
    for remark in (
        "There is no goal.",
        "Goal not met (exit 1).",
        "Goal met.",
        "The goal is paused.",
    ):
        assert f"[dsh: {remark}" in editor.text()
    assert editor.text().endswith("Noted")
