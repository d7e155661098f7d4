"""Programs that misbehave, and the corners of each protocol. The real ones run in /tests."""

import json
import os
import sys

import anyio
import pytest

from dsh_kernel import FromEnv, Mount
from dsh_launch import CHECKUP
from dsh_sandbox import SandboxPolicy
from dsh_sandbox_local import sandbox_local
from dsh_sandbox_policy import PolicyConfig, sandbox_policy
from dsh_subagent_acp import subagent_acp
from dsh_subagent_claude_code import subagent_claude_code
from dsh_subagent_codex import subagent_codex
from dsh_subagent_dsh_sdk import subagent_dsh_sdk
from dsh_subprocess_local import subprocess_local

PLUGINS = {
    "acp": subagent_acp,
    "codex": subagent_codex,
    "claude-code": subagent_claude_code,
    "dsh-sdk": subagent_dsh_sdk,
}
every_provider = pytest.mark.parametrize("provider", PLUGINS)

PRELUDE = """
import json, os, signal, subprocess, sys, time
def send(**message): print(json.dumps(message), flush=True)
def take(): return json.loads(sys.stdin.readline())
def reply(result):
    request = take()
    send(id=request["id"], result=result)
    return request.get("params")
def acp_begin():
    reply({"protocolVersion": 1}); reply({"sessionId": "s"})
    return take()["id"]
def acp_say(text):
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
    send(method="session/update", params={"sessionId": "s", "update": update})
def acp_answer(text):
    prompt = acp_begin(); acp_say(text); send(id=prompt, result={"stopReason": "end_turn"})
"""


@pytest.fixture
def hire(family, tmp_path):
    """A family whose provider "x" runs a Python program."""

    def start(provider, program, *mounts, **settings):
        (path := tmp_path / "program").write_text(f"#!{sys.executable} -S{PRELUDE}{program}")
        path.chmod(0o755)
        config = PLUGINS[provider].config(**{"command": str(path), **settings})
        slot = Mount("subagent-x", PLUGINS[provider], config)
        return family(Mount("subprocess", subprocess_local), slot, *mounts)

    return start


@pytest.fixture
def outcome(hire):
    async def run(*arguments, **settings):
        async with hire(*arguments, **settings) as f:
            return await f.run("work", provider="x")

    return run


def alive(pid):
    try:
        os.kill(pid, 0)
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def confinement(mode="workspace-write"):
    policy = Mount("policy", sandbox_policy, PolicyConfig(mode=mode))
    return Mount("sandbox", sandbox_local), policy


async def test_a_missing_program_or_key_is_named_here_and_in_the_checkup(hire):
    async def nothing(_):
        return []

    for settings, complaint in [
        ({"command": "no-such-agent"}, "no-such-agent was not found"),
        ({"env": {"KEY": FromEnv(env="NO_SUCH_KEY")}}, "NO_SUCH_KEY is not set"),
    ]:
        async with hire("codex", "", **settings) as f:
            result = await f.run("work", provider="x")
            [finding] = [e for e in await f.scope.events.run(CHECKUP, None, nothing) if e.remedy]
        assert result.stop_reason == "error"
        assert complaint in result.diagnostic
        assert complaint in finding.remedy


@every_provider
async def test_a_crash_gives_the_end_of_stderr_without_the_key(outcome, provider):
    program = "sys.exit('noise ' * 5000 + 'bad key ' + os.environ['MY_KEY'])"
    result = await outcome(provider, program, env={"MY_KEY": "sk-0123456789"})
    assert result.stop_reason == "error"
    assert "exit code 1" in result.diagnostic
    assert result.diagnostic.endswith("bad key [hidden]")
    assert len(result.diagnostic) < 1000


@every_provider
async def test_garbage_is_quoted(outcome, provider):
    result = await outcome(provider, "os.write(1, b'Usage: other\\xff\\n[1]\\n{\"a\":')")
    assert result.stop_reason == "error"
    assert "not its protocol: 'Usage: other" in result.diagnostic


@pytest.mark.parametrize("provider", ["acp", "claude-code"])
@pytest.mark.parametrize(
    ("program", "settings", "complaint"),
    [
        ("time.sleep(600)", {"start_timeout": 0.3}, "did not answer within 0.3 s"),
        ("while True: print('y')", {"timeout": 0.3}, "stopped after 0.3 s"),
        ("while True: os.write(1, b'y' * 2**20)", {}, "more than 16,777,216 bytes"),
    ],
)
async def test_a_hang_or_a_flood_is_cut_off(outcome, provider, program, settings, complaint):
    result = await outcome(provider, program, **settings)
    assert result.stop_reason == "error"
    assert complaint in result.diagnostic


@pytest.mark.only_on("linux")
async def test_a_crash_leaves_no_descendant_and_keeps_the_partial_answer(outcome):
    program = "acp_begin(); acp_say(str(subprocess.Popen(['sleep', '600']).pid)); os._exit(3)"
    result = await outcome("acp", program)
    assert "exit code 3" in result.diagnostic
    assert not alive(int(result.output))


@pytest.mark.only_on("linux")
async def test_cancelling_ends_a_program_that_ignores_term(hire, tmp_path):
    program = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os.symlink(str(os.getpid()), "pid"); time.sleep(600)"""
    async with hire("codex", program) as f:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: f.run("work", provider="x"))
            await f.until((tmp_path / "pid").is_symlink)
            tasks.cancel_scope.cancel()
        assert not alive(int((tmp_path / "pid").readlink().name))


async def test_it_gets_only_the_keys_of_its_slot(outcome, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the harness's")
    monkeypatch.setenv("OTHER_TOKEN", "given-0123456789")
    program = "acp_answer(json.dumps(dict(os.environ)))"
    result = await outcome("acp", program, env={"GIVEN": FromEnv(env="OTHER_TOKEN")})
    seen = json.loads(result.output)
    assert seen["GIVEN"] == "[hidden]"
    assert not {"OPENAI_API_KEY", "OTHER_TOKEN"} & set(seen)


@pytest.mark.only_on("linux")
class TestWalls:
    WRITE = """
def can(path):
    try: open(path, "w").close(); return True
    except OSError: return False
acp_answer(json.dumps([can("inside"), can(sys.argv[1] + "/outside")]))"""

    @pytest.mark.parametrize(
        ("mode", "widening", "expected"),
        [
            ("workspace-write", None, [True, False]),
            ("read-only", None, [False, False]),
            ("workspace-write", "root", [True, True]),
            ("read-only", "root", [False, False]),
            ("read-only", "trust", [True, True]),
            ("danger-full-access", None, [True, True]),
        ],
    )
    async def test_they_are_the_parents_unless_the_slot_widens_them(
        self, outcome, tmp_path_factory, mode, widening, expected
    ):
        other = str(tmp_path_factory.mktemp("other"))
        settings = {"root": {"writable_roots": [other]}, "trust": {"confine": False}, None: {}}
        options = {"args": [other], "network": False, **settings[widening]}
        result = await outcome("acp", self.WRITE, *confinement(mode), **options)
        assert result.output == json.dumps(expected), result

    async def test_a_link_in_the_workspace_cannot_move_a_root(
        self, outcome, tmp_path, tmp_path_factory
    ):
        (link := tmp_path / "build").symlink_to(tmp_path_factory.mktemp("other"))
        options = {"args": [str(link)], "network": False, "writable_roots": [str(link)]}
        assert (
            await outcome("acp", self.WRITE, *confinement(), **options)
        ).output == "[true, false]"

    @pytest.mark.parametrize("network", [False, True])
    async def test_the_network_is_the_slots_to_give(self, outcome, network):
        program = "acp_answer(os.readlink('/proc/self/ns/net'))"
        result = await outcome("acp", program, *confinement(), network=network)
        assert result.stop_reason == "completed"
        assert (result.output == os.readlink("/proc/self/ns/net")) is network

    async def test_an_offline_parent_hears_the_remedy_at_once(self, outcome):
        result = await outcome("codex", "", *confinement())
        assert "network = true under [subagent-x]" in result.diagnostic

    async def test_path_cannot_lead_into_the_workspace(self, outcome, tmp_path):
        settings = {"command": "program", "env": {"PATH": str(tmp_path)}, "network": False}
        result = await outcome("acp", "acp_answer('ran')", *confinement(), **settings)
        assert "which the agent can change" in result.diagnostic

    async def test_a_narrower_mode_stops_a_running_program(self, hire, tmp_path):
        program = "acp_begin(); open('began', 'w'); time.sleep(600)"
        async with hire("acp", program, *confinement(), network=False) as f:
            f.subagents.start("x", f.task("work"))
            await f.until((tmp_path / "began").exists)
            f.scope.get(SandboxPolicy).set_mode(f.agent.session, "read-only")
            await f.until(lambda: f.ended)
        assert "the mode is now read-only" in f.ended[0].result.diagnostic


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("max_tokens", "max-tokens"),
        ("refusal", "refusal"),
        ("cancelled", "aborted"),
        ("max_turn_requests", "error"),
        (None, "error"),
    ],
)
async def test_acp_stop_reasons(outcome, reason, expected):
    ending = {"stopReason": reason}
    program = f"p = acp_begin(); acp_say('a'); acp_say('b'); send(id=p, result={ending})"
    result = await outcome("acp", program)
    assert (result.stop_reason, result.output) == (expected, "ab")


@pytest.mark.parametrize(("settings", "chosen"), [({}, "no"), ({"permissions": "allow"}, "yes")])
async def test_acp_permissions(outcome, settings, chosen):
    program = """
prompt = acp_begin()
kinds = {"allow_always": "ever", "allow_once": "yes", "reject_once": "no"}
options = [{"kind": kind, "optionId": name} for kind, name in kinds.items()]
send(id="q", method="session/request_permission", params={"options": options})
acp_say(take()["result"]["outcome"]["optionId"])
send(id=prompt, result={"stopReason": "end_turn"})"""
    assert (await outcome("acp", program, **settings)).output == chosen


DONE = {"status": "completed"}


@pytest.mark.parametrize(
    ("messages", "turn", "expected"),
    [
        ([("t", "final_answer", "A"), ("t", None, "B")], DONE, ("completed", "A")),
        ([("t", None, "A"), ("t", "commentary", "B")], DONE, ("completed", "A")),
        ([("t", None, "A"), ("other", "final_answer", "B")], DONE, ("completed", "A")),
        ([("t", "commentary", "B")], DONE, ("error", "B")),
        ([], {"error": {"codexErrorInfo": "contextWindowExceeded"}}, ("max-tokens", "")),
        ([], {"status": "interrupted"}, ("aborted", "")),
    ],
)
async def test_codex_endings_that_outrun_the_reply(outcome, messages, turn, expected):
    program = f"""
reply({{}}); take(); reply({{"thread": {{"id": "t"}}}}); start = take()
send(id="q", method="item/fileChange/requestApproval", params={{}})
assert take()["result"] == {{"decision": "decline"}}
for thread, phase, text in {messages}:
    item = dict(type="agentMessage", phase=phase, text=text)
    send(method="item/completed", params=dict(threadId=thread, item=item))
send(method="turn/completed", params=dict(threadId="t", turn={turn}))
send(id=start["id"], result={{}})"""
    result = await outcome("codex", program)
    assert (result.stop_reason, result.output) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, "completed"),
        ({"result": " "}, "error"),
        ({"is_error": True}, "error"),
        ({"subtype": "error_max_turns"}, "error"),
    ],
)
async def test_claude_code_endings(outcome, change, expected):
    frame = {"type": "result", "subtype": "success", "is_error": False, "result": "ok", **change}
    assert (await outcome("claude-code", f"send(**{frame})")).stop_reason == expected


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ({"kind": "completed"}, "completed"),
        ({"kind": "max-tokens"}, "max-tokens"),
        ({"kind": "blocked"}, "refusal"),
        ({"kind": "new"}, "error"),
        (None, "error"),
    ],
)
async def test_dsh_sdk_endings(outcome, reason, expected):
    program = f"""
assert reply({{}})["provider"] == "queued"
own = reply({{}})["sessionId"]
def status(session, status):
    send(method="session.status", params=dict(sessionId=session, status=status))
status(own, "idle"); status(own, "running"); status("its-child", "idle")
if reason := {reason}:
    event = dict(type="turn/end", data=dict(reason=reason))
    send(method="session.event", params=dict(sessionId=own, event=event))
status(own, "idle")"""
    assert (await outcome("dsh-sdk", program)).stop_reason == expected
