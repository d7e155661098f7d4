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
"""A `PROVIDER/MODEL` that reaches each wire."""

__all__ = [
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
    "raw_call",
    "raw_sse",
    "say",
    "think",
]
