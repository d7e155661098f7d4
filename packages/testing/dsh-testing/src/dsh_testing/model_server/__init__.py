"""A scripted model on loopback that refuses what the vendors refuse.

script = [call("bash", command="ls"), lambda seen: say(f"I found {seen.last_result}")]
with ModelServer(script) as server:
    subprocess.run(["dsh", "run", "Look around"], env={**os.environ, **server.env})
assert server.requests[0].tools == ("bash",)
"""

from dsh_testing.model_server._seen import Seen, SeenCall, SeenMessage, Wire
from dsh_testing.model_server._server import ModelServer
from dsh_testing.model_server._steps import (
    Answer,
    Raw,
    Script,
    Step,
    call,
    calls,
    chat_chunk,
    http_error,
    json_reply,
    raw_call,
    raw_sse,
    say,
    think,
)

ROUTES: dict[Wire, str] = {
    "deepseek": "deepseek-official/deepseek-v4-pro",
    "anthropic": "anthropic/claude-test",
    "openai": "openai/gpt-test",
}
"""A `PROVIDER/MODEL` for each of three wires, with no rules of its own beyond the wire's."""

CURRENT_ROUTES: dict[Wire, str] = {
    "deepseek": "deepseek-official/deepseek-v4-pro",
    "anthropic": "anthropic/claude-sonnet-5-5",
    "openai": "openai/gpt-test",
    "responses": "openai-responses/gpt-6.2-sol",
    "gemini": "gemini/gemini-3.8-flash",
    "openrouter": "openrouter/anthropic/claude-sonnet-5.5",
    "mistral": "mistral/mistral-large-latest",
    "groq": "groq/openai/gpt-oss-120b",
    "ollama": "ollama/gpt-oss:20b",
}
"""A `PROVIDER/MODEL` for every wire. A real model's name brings that model's rules."""

__all__ = [
    "CURRENT_ROUTES",
    "ROUTES",
    "Answer",
    "ModelServer",
    "Raw",
    "Script",
    "Seen",
    "SeenCall",
    "SeenMessage",
    "Step",
    "Wire",
    "call",
    "calls",
    "chat_chunk",
    "http_error",
    "json_reply",
    "raw_call",
    "raw_sse",
    "say",
    "think",
]
