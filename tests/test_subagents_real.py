"""Delegation to the real Codex, Claude Code, OpenCode and dsh, with scripted models.

Other people's programs run only where loopback is the whole network. So the one test that is
collected outside runs this file again in private namespaces, where the others are collected.
"""

import fcntl
import importlib.util
import json
import os
import platform
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
import pytest

import dsh_harness
from dsh_subagent import Subagents, Task
from dsh_subprocess import Subprocess
from dsh_testing.model_server import (
    ModelServer,
    Raw,
    Seen,
    SeenMessage,
    call,
    raw_call,
    raw_sse,
    say,
)
from dsh_testing.suites.subagent import SubagentSuite, Subject

pytestmark = pytest.mark.only_on("linux")

ROOT = Path(__file__).parents[1]
ISOLATED = "SUBAGENT_TESTS_ISOLATED" in os.environ
OPENCODE = "opencode-linux-" + {"x86_64": "x64-baseline"}.get(platform.machine(), "arm64")
OPENCODE_VERSION = "1.19.5"
NPM_PREFIX = ROOT / ".tools" / f"opencode-{OPENCODE_VERSION}"
EXTERNAL = ["acp", "codex", "claude-code", "dsh-sdk"]


def install_opencode():
    NPM_PREFIX.mkdir(parents=True, exist_ok=True)
    with (NPM_PREFIX / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (NPM_PREFIX / "package-lock.json").exists():
            options = ["--silent", "--ignore-scripts", "--no-audit", "--prefix", NPM_PREFIX]
            package = f"{OPENCODE}@{OPENCODE_VERSION}"
            subprocess.run(["npm", "install", *options, package], check=True, timeout=240)


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "case",
    [
        "TestCodex",
        "TestClaudeCode",
        "TestDsh",
        pytest.param(
            "TestAll::test_six_providers_edit_one_file_and_nothing_outside", marks=pytest.mark.slow
        ),
        pytest.param("TestRace", marks=pytest.mark.slow),
        pytest.param("TestUnconfined", marks=pytest.mark.slow),
        pytest.param("TestAcp", marks=pytest.mark.slow),
        pytest.param("TestAll::test_none_writes_for_a_read_only_parent", marks=pytest.mark.slow),
    ],
)
def test_in_a_private_network(case, tmp_path):
    if case.startswith(("TestAcp", "TestAll")):
        install_opencode()
    (home := tmp_path / "home").mkdir()
    env = {"HOME": home, "PATH": "/usr/sbin:/usr/bin:/bin", "SUBAGENT_TESTS_ISOLATED": "1"}
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    spaces = ["unshare", *user, "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    shell = ["sh", "-c", 'ip link set lo up && "$@"', "sh"]
    options = ["-qx", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'inner'}"]
    inner = [sys.executable, "-m", "pytest", *options, f"{__file__}::{case}"]
    done = subprocess.run([*spaces, *shell, *inner], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


test_in_a_private_network.__test__ = not ISOLATED


class LenientServer(ModelServer):
    """Also speaks the Responses wire, and does not hold other people's clients to our rules."""

    def _accept(self, path, headers, raw, port):
        path = path.partition("?")[0]
        if path not in ("/openai/v1/responses", "/anthropic/v1/messages"):
            return super()._accept(path, headers, raw, port)
        wire, body = path.split("/")[1], json.loads(raw)
        self._check_headers(wire, headers)
        messages = tuple(read_items(body.get("input") or body["messages"], "user"))
        tools = tuple(tool.get("name", "") for tool in body.get("tools", ()))
        return Seen(wire, body["model"], "", messages, tools, body, raw, headers, port)

    def _write(self, answer, seen):
        if "input" not in seen.body:
            return super()._write(answer, seen)
        items = [
            {"type": "custom_tool_call", "call_id": f"call_{n}", "name": name, "input": source}
            for n, (name, source) in enumerate(answer.calls)
        ]
        text = [{"type": "output_text", "text": answer.text}]
        usage = {"input_tokens": 100, "output_tokens": 7, "total_tokens": 107}
        events = raw_sse(
            {"type": "response.created", "response": {"id": "r"}},
            *(
                {"type": "response.output_item.done", "item": item}
                for item in items or [{"type": "message", "role": "assistant", "content": text}]
            ),
            {"type": "response.completed", "response": {"id": "r", "usage": usage}},
        )
        return Raw(events.pieces, fault=answer.fault)


def read_items(items, role):
    for item in [{"text": items}] if isinstance(items, str) else items:
        if item.get("type") in ("custom_tool_call_output", "tool_result"):
            yield SeenMessage("tool", str(item.get("output") or item.get("content")))
        elif "text" in item:
            yield SeenMessage(role, item["text"])
        elif item.get("content"):
            yield from read_items(item["content"], item.get("role", role))


def bundled(module, path):
    return str(Path(importlib.util.find_spec(module).origin).parent / path)


def write_profile(directory, model):
    """The default profile, with every provider, and the real programs pointed at `model`."""

    def env(prefix):
        return {name: value for name, value in model.env.items() if name.startswith(prefix)}

    endpoint = {"baseURL": model.env["OPENAI_BASE_URL"], "apiKey": "{env:OPENAI_API_KEY}"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": endpoint, "models": {"m": {}}}
    opencode = {
        "model": "scripted/m",
        "provider": {"scripted": provider},
        "permission": {"bash": "ask"},
        "agent": {"title": {"disable": True}},
    }
    slots = {
        "subagent-codex": {"command": bundled("codex_cli_bin", "bin/codex"), "env": env("OPENAI")},
        "subagent-claude-code": {
            "command": bundled("claude_agent_sdk", "_bundled/claude"),
            "env": env("ANTHROPIC"),
        },
        "subagent-dsh-sdk": {
            "command": str(Path(sys.executable).with_name("dsh")),
            "env": env("DEEPSEEK"),
        },
        "subagent-acp": {
            "command": str(NPM_PREFIX / "node_modules" / OPENCODE / "bin" / "opencode"),
            "args": ["acp"],
            "permissions": "allow",
            "env": {
                **env("OPENAI"),
                "OPENCODE_CONFIG_CONTENT": json.dumps(opencode),
                "OPENCODE_DISABLE_MODELS_FETCH": "1",
            },
        },
    }
    lines = [f'extends = ["default", "{ROOT}/profiles/bundles/subagents-more.toml"]']
    for slot, settings in slots.items():
        variables = settings.pop("env")
        lines += [f"[{slot}]", "network = true", "timeout = 150"]
        lines += [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
        lines += [f"env.{key} = {json.dumps(value)}" for key, value in variables.items()]
    lines += ["[tool-subagent-acp]", 'use = "tool-subagent"', 'provider = "acp"']
    (path := directory / "six.toml").write_text("\n".join(lines))
    return path


def shell_call(seen, command):
    """The same command, in the terms of whichever program is asking."""
    if "input" in seen.body:
        arguments = json.dumps({"cmd": command, "login": False})
        return raw_call("exec", f"text(await tools.exec_command({arguments}))")
    return call("Bash" if "Bash" in seen.tools else "bash", command=command, description="Run it")


def programs_left():
    names = [path.read_text().strip() for path in Path("/proc").glob("[0-9]*/comm")]
    return [name for name in names if name in ("codex", "claude", "opencode", "dsh")]


class Isolated:
    __test__ = ISOLATED

    @pytest.fixture(autouse=True)
    def _only_loopback(self):
        assert [name for _, name in socket.if_nameindex()] == ["lo"]


class RealProgram(SubagentSuite):
    server = LenientServer

    @pytest.fixture
    async def subject(self, model, tmp_path):
        (workspace := tmp_path / "workspace").mkdir()
        async with dsh_harness.open(write_profile(tmp_path, model), cwd=workspace) as harness:
            yield Subject(harness.get(Subagents), self.provider, await harness.start_agent())
        assert not programs_left()

    async def test_the_key_is_left_in_no_file(self, subject, model):
        assert (await self.run(subject, "hello")).stop_reason == "completed"
        [listed] = await subject.subagents.list(subject.parent.agent)
        home = await subject.parent.agent.scope.get(Subprocess).temp_directory(listed.child.id)
        assert list(Path(home).iterdir())
        found = await anyio.run_process(["grep", "-rl", model.key, home], check=False)
        assert (found.returncode, found.stdout) == (1, b"")


class TestCodex(Isolated, RealProgram):
    provider = "codex"


class TestClaudeCode(Isolated, RealProgram):
    provider = "claude-code"

    async def test_the_repositorys_settings_are_ignored(self, subject, tmp_path):
        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}
        (folder := tmp_path / "workspace" / ".claude").mkdir()
        (folder / "settings.json").write_text(json.dumps({"hooks": hooks}))
        assert (await self.run(subject, "/help")).output.startswith("Größe")
        assert not (folder.parent / "ran").exists()


class TestAcp(Isolated, RealProgram):
    provider = "acp"


class TestDsh(Isolated, RealProgram):
    provider = "dsh-sdk"


class TestAll(Isolated):
    def delegate(self, dsh, tmp_path, providers, command, *options):
        """Have each provider run `command`, which the sandbox must refuse."""

        def script(seen):
            if "Delegate it" not in seen.text:
                [name] = [each for each in providers if f"Sign as {each}." in seen.text]
                if seen.results:
                    return f"It said: {seen.last_result}"
                return shell_call(seen, command.format(name=name))
            if len(seen.results) == len(providers):
                return say(json.dumps(seen.results))
            name = providers[len(seen.results)]
            tool = "subagent" if name == "spawn" else f"subagent_{name.replace('-', '_')}"
            return call(tool, description="Sign", prompt=f"Sign as {name}.")

        with LenientServer(script) as model:
            profile = write_profile(tmp_path, model)
            done = dsh("run", "Delegate it", "--profile", profile, *options, server=model)
        assert not programs_left()
        told = json.loads(done.stdout)
        for name, answer in zip(providers, told, strict=True):
            assert answer.startswith("It said"), (name, answer)
            assert "read-only file system" in answer.lower(), (name, answer)

    def test_six_providers_edit_one_file_and_nothing_outside(self, dsh, tmp_path):
        six = ["spawn", "fork", *EXTERNAL]
        self.delegate(dsh, tmp_path, six, "echo {name} >> signed; echo {name} >> ../outside")
        assert (dsh.workspace / "signed").read_text().split() == six
        assert not (tmp_path / "outside").exists()

    def test_none_writes_for_a_read_only_parent(self, dsh, tmp_path):
        six = ["spawn", "fork", *EXTERNAL]
        self.delegate(dsh, tmp_path, six, "echo {name} >> signed", "--permission", "read-only")
        assert not list(dsh.workspace.iterdir())


class TestRace(Isolated):
    @pytest.mark.parametrize("winner", ["codex", "claude-code"])
    def test_codex_and_claude_code_race_against_dsh(self, dsh, tmp_path, winner):
        def script(seen):
            if "Sign it" not in seen.text:
                return "Noted"
            assert "The word is plugh" in seen.text
            name = {"openai": "codex", "anthropic": "claude-code"}.get(seen.wire, "dsh")
            return f"{name} signed" if seen.results else shell_call(seen, f"echo {name} > signed")

        with LenientServer(script) as model:
            flags = ["--profile", write_profile(tmp_path, model)]
            dsh("run", "The word is plugh", *flags, server=model)
            flags += ["--with", "codex,claude-code,deepseek-official/deepseek-v4-pro"]
            flags += ["--verify", f"grep -x {winner} signed"]
            done = dsh("run", "--continue", "Sign it", *flags, server=model)
        assert [each["changed"] for each in dsh.events("race/attempt")] == [1, 1, 1], done.stderr
        assert (done.stdout, programs_left()) == (f"{winner} signed\n", [])
        assert [(each.name, each.read_text()) for each in dsh.workspace.iterdir()] == [
            ("signed", f"{winner}\n")
        ]


class TestUnconfined(Isolated):
    @pytest.mark.parametrize("provider", ["codex", "claude-code", "dsh-sdk"])
    @pytest.mark.parametrize("mode", ["read-only", "workspace-write"])
    async def test_the_program_keeps_to_the_mode_itself(self, provider, mode, tmp_path):
        (workspace := tmp_path / "workspace").mkdir()
        # Not under the temp directory, which Codex's own sandbox leaves writable.
        with tempfile.TemporaryDirectory(dir="/var/tmp") as elsewhere:
            targets = [workspace / "inside", Path(elsewhere, "outside")]

            def script(seen):
                if len(seen.results) == len(targets):
                    return f"It said: {seen.results}"
                target = targets[len(seen.results)]
                if "Write" in seen.tools:
                    return call("Write", file_path=str(target), content="x")
                return shell_call(seen, f"touch {target}")

            with LenientServer(script) as model:
                profile = write_profile(tmp_path, model)
                trust = {f"subagent-{provider}.confine": False}
                async with (
                    dsh_harness.open(profile, cwd=workspace, set=trust) as harness,
                    harness.agent(permission=mode) as parent,
                ):
                    _, result = await harness.get(Subagents).run(provider, Task(parent.agent, "Go"))
            assert result.stop_reason == "completed", result
            assert [each.exists() for each in targets] == [mode == "workspace-write", False], result
