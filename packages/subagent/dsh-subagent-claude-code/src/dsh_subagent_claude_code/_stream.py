"""One query: the prompt goes in on stdin, and frames come out, one a line."""

from contextlib import suppress

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream
from pydantic import JsonValue
from pydantic_core import from_json

from dsh_jsonrpc import ConnectionLostError
from dsh_kernel import DshError, well_formed
from dsh_subagent import Result
from dsh_subagent_external import MAX_MESSAGE_BYTES, Run, text_of, usage_of


async def query(run: Run) -> Result:
    prompt = well_formed(run.task.prompt)
    # Claude Code would take a leading slash for one of its own commands.
    prompt = f"Task: {prompt}" if prompt.lstrip().startswith("/") else prompt
    with suppress(anyio.BrokenResourceError):
        await run.process.stdin.send(prompt.encode())
        await run.process.stdin.aclose()
    lines = BufferedByteReceiveStream(run.stdout)
    while True:
        match frame := await _next_frame(lines):
            case {"type": "result"} if isinstance(frame, dict):
                return _conclude(run, frame)
            case {"type": "assistant", "parent_tool_use_id": None, "message": {"content": content}}:
                run.output = text_of(content) or run.output
            case {"type": "system"}:
                run.started()


async def _next_frame(lines: BufferedByteReceiveStream) -> JsonValue:
    await anyio.lowlevel.checkpoint()
    try:
        frame: JsonValue = from_json(await lines.receive_until(b"\n", MAX_MESSAGE_BYTES))
    except anyio.IncompleteRead:
        raise ConnectionLostError("RPC_CLOSED", "It closed its output.") from None
    except anyio.DelimiterNotFound:
        message = f"It sent a message of more than {MAX_MESSAGE_BYTES:,} bytes."
        raise DshError("BAD_REPLY", message) from None
    except ValueError:
        return None
    return frame


def _conclude(run: Run, frame: dict[str, JsonValue]) -> Result:
    run.usage = usage_of(
        frame.get("usage"),
        input_tokens="input_tokens",
        output_tokens="output_tokens",
        cache_read_tokens="cache_read_input_tokens",
        cache_write_tokens="cache_creation_input_tokens",
    )
    match frame:
        case {"subtype": "success", "is_error": False, "result": str(text)} if text.strip():
            run.output = text
            return run.result("completed")
        case {"subtype": "success", "is_error": False}:
            return run.result("error", "Claude Code finished without an answer.")
        case _:
            cause = frame.get("result") or frame.get("errors") or frame.get("subtype")
            return run.result("error", f"Claude Code failed: {cause}")
