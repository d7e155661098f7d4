"""Files that people write by hand, or that come with a cloned repository."""

import json
from contextlib import suppress
from pathlib import Path, PurePath

import pytest

from dsh_cli._main import SHIPPED_PROFILES
from dsh_disk._globs import is_ignored, parse_rules
from dsh_hooks._dialect import ToolView
from dsh_hooks._file import read_hooks
from dsh_hooks._world import script_of
from dsh_hooks_claude_code import ClaudeCode
from dsh_kernel import DshError
from dsh_llm_replay._scripts import read_recording
from dsh_mcp._config import McpFileConfig
from dsh_mcp._file import read_servers
from dsh_mcp._variables import Variables
from dsh_profile import parse_assignment
from dsh_runtime import Blueprint
from dsh_skill import Broken
from dsh_skill_folders._front_matter import parse_skill
from dsh_ssh import SshConfig
from dsh_ssh_paramiko._hops import hops_to
from dsh_ssh_paramiko._host_keys import KnownKeys
from dsh_structured_output import output_of_schema

LOGS = Path(__file__).parents[1] / "logs"
PROFILE = b"""extends = ["minimal"]
model = "openai/m"
[shell]
timeout = 5
[llm-openai]
headers = { A = { env = "A" } }
models.m.price = { input = 1, output = 2.5 }
[guard]
use = "hooks-codex"
file = "~/hooks.json"
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "file.toml"


def test_a_profile(fuzz, file):
    file.write_bytes(PROFILE)
    assert Blueprint.load(file, shipped=SHIPPED_PROFILES).mounts()
    for attempt in fuzz(100):
        with attempt, suppress(DshError):
            file.write_bytes(attempt.damaged(PROFILE))
            Blueprint.load(file, shipped=SHIPPED_PROFILES).mounts()


def test_an_assignment(fuzz, file):
    file.write_bytes(PROFILE)
    samples = ["shell.timeout=5", "guard.file=~/a", 'llm-openai.headers.A={env="A"}', "model=a/b"]
    for attempt in fuzz(80):
        with attempt, suppress(DshError):
            key, value = parse_assignment(attempt.text(attempt.random.choice(samples)))
            Blueprint.load(file, shipped=SHIPPED_PROFILES, overrides={key: value}).mounts()


def test_front_matter(fuzz):
    sample = (
        '---\nname: &n a-b\ndescription: "Use it\n  often"\nuser-invocable: no\nx: [*n]\n---\nGo'
    )
    assert parse_skill(sample, PurePath("a/SKILL.md")).description == "Use it often"
    for attempt in fuzz(200):
        with attempt:
            text = attempt.text(sample).encode(errors="replace").decode()
            found = parse_skill(text, PurePath("a/SKILL.md"))
            if isinstance(found, Broken):
                assert found.reason.startswith("line ")
            else:
                assert found.description.encode()


def test_a_hooks_file(fuzz, file):
    hook = {"command": "python3 $HOME/a.py", "args": ["${A}"], "timeout": 5, "if": "Bash(git *)"}
    sample = {"hooks": {"PreToolUse": [{"matcher": "^Ba(sh)+", "hooks": [hook]}]}}
    for attempt in fuzz(200):
        with attempt, suppress(DshError):
            file.write_bytes(attempt.document(sample))
            for each in read_hooks(file, ClaudeCode(None), lambda _: None):
                each.matches(["Bash"])
                each.admits(ToolView("Bash", {"command": "git push"}))
                script_of(each.command, "/work", {})


def test_an_mcp_file(fuzz, file):
    local = {"command": "a", "args": ["${UNSET_A:-b}"], "env": {"A": "b"}, "cwd": "~/c"}
    remote = {
        "type": "http",
        "url": "http://127.0.0.1:1",
        "headers": {"A": "b"},
        "disabledTools": [],
    }
    for attempt in fuzz(200):
        with attempt:
            file.write_bytes(attempt.document({"mcpServers": {"a": local, "b": remote}}))
            _, problems = read_servers(McpFileConfig(file=file), Variables().expand)
            assert all(str(file) in each for each in problems)


def test_an_output_schema(fuzz):
    sample = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$id": "urn:answer",
        "type": "object",
        "properties": {"a": {"$ref": "#/$defs/n"}, "b": {"type": "string", "pattern": "^x+$"}},
        "required": ["a"],
        "$defs": {"n": {"type": "number", "multipleOf": 0.5, "maximum": 9}},
    }
    for attempt in fuzz(80):
        with attempt, suppress(DshError):
            answer = {"a": 1, "b": "x"}
            schema = attempt.reshaped(sample) if attempt.random.random() < 0.7 else sample
            if isinstance(schema, dict):
                answer = attempt.reshaped(answer) if schema is sample else answer
                output = output_of_schema(schema)
                result = output._accept(answer if isinstance(answer, dict) else {})
                assert (result.error_code is None) == (output.problem is None)


def test_a_replay_script(fuzz, file):
    call = {"name": "bash", "arguments": {"command": "ls"}}
    sample = [
        {"text": "a", "calls": [call], "usage": {"inputTokens": 1}},
        {"error": {"code": "A", "message": "b"}},
    ]
    for attempt in fuzz(150):
        with attempt, suppress(DshError):
            file.write_bytes(attempt.document(sample))
            read_recording(str(file))


def test_a_log_to_replay(fuzz, file):
    lines = (LOGS / "format-1-compacted.jsonl").read_bytes().splitlines()
    for attempt in fuzz(150):
        with attempt, suppress(DshError):
            at = attempt.random.randrange(len(lines))
            changed = [*lines[:at], attempt.document(json.loads(lines[at])), *lines[at + 1 :]]
            file.write_bytes(b"\n".join(changed))
            read_recording(str(file))


def test_an_ssh_config_and_known_hosts(fuzz, file, tmp_path):
    """They are only read: nothing connects. With no `ssh` on PATH, the reader is ours."""
    sample = (
        b"Host box\n Port 22\n ProxyJump me@[::1]:22\n IdentityFile ~/%h\n HostName 127.0.0.1\n"
    )
    known = b"@revoked box,!b*,[a]:1 ssh-rsa AAAA\n|1|AAAA|AAAA ssh-ed25519 AAAA\n"
    config = SshConfig(host="box", config_file=str(file))
    for attempt in fuzz(150):
        with attempt, suppress(DshError):
            (tmp_path / "known").write_bytes(attempt.damaged(known))
            file.write_bytes(attempt.damaged(sample))
            for hop in hops_to(config, {"PATH": str(tmp_path)}):
                assert 0 < hop.port < 65536
                KnownKeys(hop._replace(known_hosts=[str(tmp_path / "known")]))


def test_ignore_rules(fuzz):
    sample = "*a*.py\n!/b/**/c?\n[!a-c]\\ d/\n**/a/**\n"
    for attempt in fuzz(150):
        with attempt:
            rules = parse_rules(attempt.text(sample) + "\nlast", "")
            is_ignored(rules, "a/" * 30 + "a" * 100, False)
            assert is_ignored(rules, "last", False)


@pytest.mark.parametrize("description", [r'"\U99999999"', r'"\ud800"'])
def test_an_escape_that_names_no_character(description):
    skill = parse_skill(f"---\ndescription: {description}\n---", PurePath("a.md"))
    assert skill.description in (r"\U99999999", "\ufffd")


@pytest.mark.parametrize(
    "schema",
    [
        {"$id": 1},
        {"$schema": "https://["},
        {"maximum": float("nan")},
        {"pattern": "a{99999999999}"},
        {"$ref": "#/required", "required": ["a"]},
        {"$ref": "#/default", "default": {"type": 1}},
        {"$ref": "#/maximum/a", "maximum": 1},
    ],
)
def test_a_schema_is_refused_before_the_task(schema):
    with pytest.raises(DshError, match="not a valid JSON Schema"):
        output_of_schema(schema)


def test_an_assignment_that_is_too_deep():
    with pytest.raises(DshError, match="32 deep"):
        Blueprint.load("minimal", shipped=SHIPPED_PROFILES, overrides={"a." * 5000: 1})


def test_a_matcher_that_repeats_too_often(file):
    file.write_text(json.dumps({"hooks": {"Stop": [{"matcher": "a{99999999999}", "hooks": []}]}}))
    with pytest.raises(DshError, match="not a regular expression"):
        read_hooks(file, ClaudeCode(None), print)


@pytest.mark.parametrize("port", ["ssh", "0", "65536", "9" * 5000], ids=range(4))
def test_a_port_that_is_none(file, tmp_path, port):
    file.write_text(f"Port {port}")
    with pytest.raises(DshError, match="from 1 to 65535"):
        hops_to(SshConfig(host="box", config_file=str(file)), {"PATH": str(tmp_path)})


def test_jumps_that_never_arrive(file, tmp_path):
    file.write_text("Host a\n ProxyJump b\nHost b\n ProxyJump a\n")
    with pytest.raises(DshError, match="more than 8 hosts"):
        hops_to(SshConfig(host="a", config_file=str(file)), {"PATH": str(tmp_path)})
