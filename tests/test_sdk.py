"""`dsh --profile sdk`, driven by the published client and by raw lines."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import pytest
from pydantic import BaseModel

from dsh_testing.model_server import ModelServer, call, say

CLIENT = "deepseek-harness-sdk==0.2.1rc2"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
NOISY_PLUGIN = """
import os, subprocess
from dsh_kernel import plugin

print("noise at import")

@plugin
async def noisy():
    print('{"half a line', end="", flush=True)
    os.write(1, b"noise from C")
    subprocess.run("echo noise from a child; cat", shell=True)
    yield
"""


class Empty(BaseModel):
    pass


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """The client, installed apart and alone: its one dependency would replace our `dsh` command."""
    folder = tmp_path_factory.mktemp("published")
    install = ["uv", "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", folder, CLIENT], check=True, timeout=300)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return import_module("deepseek_harness")


@pytest.fixture
def client(dsh, published):
    @contextmanager
    def started(server=None, **options):
        defaults = {
            "dsh_bin": dsh.program,
            "cwd": str(dsh.workspace),
            "runtime_cwd": str(dsh.workspace.parent),
            "env": server.env if server else {},
            "initialize_timeout_seconds": 150,
            "request_timeout_seconds": 150,
            "shutdown_timeout_seconds": 60,
        }
        harness = published.DeepSeekHarness(**defaults | options)
        harness.client.start()
        with harness.client._proc, harness:  # The client leaves its pipes open.
            yield harness

    return started


@contextmanager
def refused(words):
    with pytest.raises(Exception, match=words) as caught:
        yield caught
    assert caught.typename == "JsonRpcError"


def ask(harness, method, session_id):
    harness.client.request(method, {"sessionId": session_id}, response_model=Empty)


class Raw:
    """A client that insists that every line is JSON."""

    def __init__(self, dsh, *arguments, server=None):
        arguments = arguments or ("--profile", "sdk")
        self.process = dsh.start(*arguments, server=server, stdin=subprocess.PIPE)
        self.hello = {"cwd": str(dsh.workspace), "provider": "deepseek-official", "model": "m"}

    def send(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        while "id" not in (message := json.loads(self.process.stdout.readline())):
            pass
        return message

    def ask(self, method, **params):
        return self.send(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        )

    def prompt(self, text, session_id="s"):
        blocks = [{"type": "text", "text": text}]
        return self.ask("session/prompt", sessionId=session_id, contentBlocks=blocks)


def test_the_published_client_runs_turns_and_resumes_them_in_another_process(dsh, client):
    script = [call("write", file_path="a.txt", content="é\n"), say("Written"), say("Still here")]
    with ModelServer(script) as server:
        with client(server, max_tokens=321, reasoning_effort="max") as harness:
            result = harness.run("Write\u2028it", session_id="../first")
        assert (result.final_response, result.finish_reason) == ("Written", "completed")
        assert (dsh.workspace / "a.txt").read_text(encoding="utf-8") == "é\n"
        assert result.events == dsh.events()[result.events[0]["seq"] :]
        assert server.requests[0].body["max_tokens"] == 321
        assert dsh.events("request/header")[0]["header"]["config"]["reasoningEffort"] == "max"

        with client(server) as harness:
            with refused("Resume it"):
                harness.run("Hello", session_id="../first")
            with refused("never") as missing:
                harness.resume_session("never")
            assert missing.value.data == {"code": "SESSION_NOT_FOUND"}
            session = harness.resume_session("../first")
            with refused("already open"):
                harness.resume_session("../first")
            assert session.run("Again").final_response == "Still here"
        assert "Write\u2028it" in server.requests[-1].prompts

    with client(cwd=str(dsh.workspace.parent)) as harness:
        with refused("belongs to"):
            harness.resume_session("../first")
        keyless = harness.run("A missing key fails the turn, not the handshake")
        assert keyless.finish_reason == "error"
        assert "DEEPSEEK_API_KEY" in json.dumps(keyless.events[-1])


def test_the_working_directory_moves_and_recovers(dsh, client):
    inner = dsh.workspace / "inner"
    inner.mkdir()
    script = [call("bash", command="pwd"), lambda seen: seen.last_result]
    with ModelServer(script) as server, client(server, profile="sdk-minimal") as harness:
        session = harness.start_session()
        assert session.get_working_directory() == str(dsh.workspace)
        assert session.set_working_directory("inner") == str(inner)
        with refused("not a directory"):
            session.set_working_directory("missing")
        assert str(inner) in session.run("Where?").final_response
        inner.rmdir()
        assert session.get_working_directory() == str(dsh.workspace)
    assert server.requests[0].tools == ("bash",)


def test_cancel_and_close_end_a_waiting_run_and_spare_other_sessions(client):
    def script(seen):
        return say("Slow").stalled() if "Hang" in seen.prompts else say("Quick")

    with ModelServer(script) as server, ThreadPoolExecutor() as pool, client(server) as sdk:
        for method in ("session/cancel", "session/close"):
            hanging = pool.submit(sdk.run, "Hang", session_id=method)
            server.wait_for(lambda: server.stalled)
            assert sdk.run("Meanwhile").final_response == "Quick"
            ask(sdk, method, method)
            assert hanging.result(60).finish_reason == "aborted"
            server.wait_for(lambda: not server.stalled)
        ask(sdk, "session/wait", "session/cancel")
        sdk.resume_session("session/close")


def test_a_users_profile_and_patches_serve_and_children_are_announced(dsh, client, tmp_path):
    (dsh.home / "profiles").mkdir()
    mine = 'extends = ["sdk", "{}"]'.format(
        Path(__file__).parents[1] / "profiles/bundles/subagents.toml"
    )
    (dsh.home / "profiles/mine.toml").write_text(mine)
    patch = tmp_path / "patch.toml"
    patch.write_bytes(b'\xef\xbb\xbf[system-prompt]\r\nidentity = "Patched."\r\n')
    script = [call("subagent", description="Look", prompt="Look round"), "Seen", "All done"]
    with (
        ModelServer(script) as server,
        client(server, profile="mine", patches=(str(patch),)) as harness,
    ):
        result = harness.run("Delegate")
    assert result.final_response == "All done"
    assert server.requests[0].system.startswith("Patched.")
    [started, finished] = [n for n in result.notifications if n.method.startswith("subagent.")]
    child = started.payload["childSessionId"]
    assert any(n.payload.get("sessionId") == child for n in result.notifications)
    assert finished.payload["status"] == "ok"
    assert finished.payload["lastAssistantMessage"] == [{"type": "text", "text": "Seen"}]


def test_an_image_joins_the_prompt_if_the_profile_can_store_it(dsh, client, tmp_path):
    image = {"type": "image", "data": PNG, "mimeType": "image/png"}
    (patch := tmp_path / "patch.toml").write_text('[attachments]\nuse = "attachments-local"')
    options = {"profile": "sdk-minimal", "provider": "anthropic", "model": "claude-test"}
    with ModelServer(["A red dot"]) as server:
        with client(server, **options) as harness, refused("takes no images"):
            harness.run([image])
        with client(server, patches=(str(patch),), **options) as harness:
            with refused("base64"):
                harness.run([image | {"data": "?"}])
            assert harness.run([image]).final_response == "A red dot"
    [block] = dsh.events("user/message")[0]["content"]
    assert (block["attachment"]["mediaType"], block["attachment"]["width"]) == ("image/png", 1)


def test_bad_input_gets_the_right_error_and_noise_stays_off_the_wire(dsh, tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY_PLUGIN)
    (tmp_path / "patch.toml").write_text('[noisy]\nuse = "./noisy.py"')
    with ModelServer(["Fine"]) as server:
        raw = Raw(dsh, "--profile=sdk", "--patch", tmp_path / "patch.toml", server=server)
        for line, code in [("{nope", -32700), ("[]", -32600), ("[" * 100_000, -32700)]:
            assert raw.send(line)["error"]["code"] == code
        assert raw.ask("nope")["error"]["code"] == -32601
        assert "initialize first" in raw.prompt("Early")["error"]["message"]
        for wrong, words in [
            ({"maxTokens": 0}, "maxTokens"),
            ({"cwd": "relative"}, "absolute"),
            ({"cwd": "/nul\0"}, "absolute"),
            ({"provider": "nobody"}, "nobody"),
            ({"reasoningEffort": "heroic"}, "heroic"),
        ]:
            assert words in raw.ask("initialize", **raw.hello | wrong)["error"]["message"]
        assert raw.ask("initialize", **raw.hello)["result"]["serverInfo"]["version"]
        assert "only once" in raw.ask("initialize", **raw.hello)["error"]["message"]
        for blocks in ([], [{"type": "text", "text": " "}], [{"type": "video"}], "text"):
            refusal = raw.ask("session/prompt", sessionId="s", contentBlocks=blocks)
            assert refusal["error"]["code"] == -32602
        assert raw.prompt("Half a pair: \ud83d")["result"]["messageId"]
        assert raw.ask("session/wait", sessionId="s")["result"] == {}
        assert "Half a pair: \ufffd" in server.requests[0].prompts
    assert raw.ask("shutdown")["result"] == {}
    assert raw.process.wait(60) == 0
    stderr = raw.process.stderr.read()
    assert all(f"noise {how}" in stderr for how in ("at import", "from C", "from a child"))
    assert "Traceback" not in stderr


@pytest.mark.parametrize("ending", ["end of input", "signal"])
def test_the_log_is_closed_when_the_client_goes_in_mid_turn(dsh, ending):
    with ModelServer([say("Slow").stalled()]) as server:
        raw = Raw(dsh, server=server)
        raw.ask("initialize", **raw.hello)
        raw.prompt("Hang")
        server.wait_for(lambda: server.stalled)
        if ending == "signal":
            raw.process.terminate()
        else:
            raw.process.stdin.close()
        assert raw.process.wait(60) == (128 + signal.SIGTERM if ending == "signal" else 0)
    assert dsh.events("turn/end")[-1]["reason"]["kind"] == "aborted"


def test_an_endless_line_is_refused(dsh, tmp_path):
    with (tmp_path / "line").open("w+b") as line:
        line.truncate(33 << 20)
        assert "more than" in dsh("--profile", "sdk", stdin=line, expect=1).stderr


STUBBORN_PLUGIN = """
from dsh_agent import AGENT_CREATED
from dsh_kernel import Events, Mount, plugin

async def refuse():
    yield
    raise OSError("the disk is full")

@plugin
async def stubborn(events: Events):
    async def equip(agent, rest):
        if not agent.session.events:
            await agent.scope.mount(Mount("refusing", plugin(refuse)))
        await rest(agent)

    with events.around(AGENT_CREATED, equip):
        yield
"""


def test_a_session_that_closed_badly_can_be_resumed(client, tmp_path):
    (tmp_path / "stubborn.py").write_text(STUBBORN_PLUGIN)
    (patch := tmp_path / "patch.toml").write_text('stubborn = { use = "./stubborn.py" }')
    with (
        ModelServer([say("One"), say("Two")]) as server,
        client(server, patches=[str(patch)]) as sdk,
    ):
        sdk.run("Go", session_id="s")
        with refused("the disk is full"):
            ask(sdk, "session/close", "s")
        ask(sdk, "session/resume", "s")
        assert sdk.run("Again", session_id="s").final_response == "Two"
