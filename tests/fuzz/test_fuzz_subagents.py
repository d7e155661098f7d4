"""What an external subagent prints. Its parent gets a result in words, and goes on."""

import json
import sys

import pytest

from dsh_testing.model_server import call

# Plays a file of lines. An empty one stands for reading a request.
PROGRAM = """
import re, sys
session = b""
for line in open(sys.argv[0] + ".lines", "rb").read().split(b"\\n"):
    if line:
        sys.stdout.buffer.write(line.replace(b"SESSION", session) + b"\\n")
        sys.stdout.flush()
    elif found := re.search(rb'"sessionId":"([^"]*)', sys.stdin.buffer.readline()):
        session = found[1]
"""
HEAR = None
USAGE = {"inputTokens": 5, "outputTokens": 2, "cachedInputTokens": 1}
ANSWER = {"content": [{"type": "text", "text": "Found"}]}


def result(number, **fields):
    return {"id": number, "result": fields}


def note(method, **params):
    return {"method": method, "params": {"threadId": "t", "sessionId": "SESSION", **params}}


TALKS = {
    "acp": [
        *(HEAR, result(1, protocolVersion=1), HEAR, result(2, sessionId="s"), HEAR),
        note(
            "session/update",
            update={"sessionUpdate": "agent_message_chunk", "content": {"text": "Found"}},
        ),
        result(3, stopReason="end_turn", usage=USAGE),
    ],
    "codex": [
        *(HEAR, result(1), HEAR, HEAR, result(2, thread={"id": "t"}), HEAR, result(3)),
        note("item/completed", item={"type": "agentMessage", "text": "Found"}),
        note("thread/tokenUsage/updated", tokenUsage={"total": USAGE}),
        note("turn/completed", turn={"status": "completed"}),
    ],
    "claude-code": [
        {"type": "system"},
        {"type": "assistant", "parent_tool_use_id": None, "message": ANSWER},
        {"type": "result", "subtype": "success", "is_error": False, "result": "Found"}
        | {"usage": {"input_tokens": 5}},
    ],
    "dsh-sdk": [
        *(HEAR, result(1), HEAR, result(2)),
        note(
            "session.event",
            event={"type": "assistant/message", "data": {"message": ANSWER, "usage": USAGE}},
        ),
        note(
            "session.event", event={"type": "turn/end", "data": {"reason": {"kind": "completed"}}}
        ),
        note("session.status", status="idle"),
    ],
}


@pytest.mark.parametrize("kind", TALKS)
async def test_an_external_subagent(served, dsh, fuzz, require_clear, kind):
    (program := dsh.workspace.parent / "program").write_text(f"#!{sys.executable} -S{PROGRAM}")
    program.chmod(0o755)
    sound = [b"" if each is HEAR else json.dumps(each).encode() for each in TALKS[kind]]
    settings = {
        "other": {"use": f"subagent-{kind}", "command": str(program), "timeout": 60},
        "tool-subagent.provider": "other",
    }

    def parent(seen):
        return "Done" if seen.results else call("subagent_other", description="a", prompt="Find it")

    async def told(lines):
        program.with_suffix(".lines").write_bytes(b"\n".join(lines))
        assert (await harness.run("Go")).text == "Done"
        return server.requests[-1].last_result

    async with served(parent, "openai", set=settings) as (harness, server):
        assert await told(sound) == "Found"
        for attempt in fuzz(3):
            with attempt:
                # Were a reply lost, both sides would wait for the deadline, so the talk ends there.
                at = attempt.random.choice([n for n, line in enumerate(sound) if line])
                line = attempt.document(TALKS[kind][at]).replace(b"\n", b" ") or b" "
                rest = [] if b"" in sound[at:] else sound[at + 1 :]
                require_clear(await told([*sound[:at], line, *rest]))
