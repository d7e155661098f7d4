"""The Chat Completions wire."""

from collections.abc import Sequence

from pydantic_core import from_json

from dsh_llm import Usage
from dsh_testing.model_server._seen import (
    Json,
    RefusedError,
    SeenCall,
    SeenMessage,
    image_seen,
    require,
)
from dsh_testing.model_server._steps import Answer, chat_chunk, in_pieces


def read(body: Json) -> tuple[str, list[SeenMessage], list[str]]:
    """The system prompt, the messages and the names of the tools."""
    tools = [tool["function"] for tool in body.get("tools", [])]
    for tool in tools:
        require(tool["parameters"].get("type") == "object", "parameters must be an object")
    system, messages = "", body["messages"]
    if messages[0]["role"] == "system":
        system, messages = _text(messages[0]), messages[1:]
    require(messages, "at least one message is required")
    return system, [_message(each) for each in messages], [tool["name"] for tool in tools]


def _text(message: Json) -> str:
    content = message.get("content")
    require(content is not None, "content must not be null")
    if isinstance(content, list):
        content = "".join(
            _image(message, part) if part["type"] == "image_url" else part["text"]
            for part in content
        )
    require(content or message.get("tool_calls"), "a message needs content or tool calls")
    return str(content)


def _image(message: Json, part: Json) -> str:
    require(message["role"] == "user", "image URLs are only allowed in the user's messages")
    return image_seen(*part["image_url"]["url"].removeprefix("data:").split(";base64,"))


def _message(message: Json) -> SeenMessage:
    match message["role"]:
        case "user":
            return SeenMessage("user", _text(message))
        case "tool":
            return SeenMessage("tool", _text(message), call_id=message["tool_call_id"])
        case "assistant":
            require(message.get("tool_calls") != [], "tool_calls must not be an empty list")
            calls = tuple(map(_call, message.get("tool_calls", ())))
            return SeenMessage("assistant", _text(message), message.get("reasoning_content"), calls)
        case role:
            raise RefusedError(f"unexpected role {role!r}")


def _call(call: Json) -> SeenCall:
    try:
        arguments = from_json(call["function"]["arguments"], allow_inf_nan=False)
    except ValueError:
        arguments = None
    require(isinstance(arguments, dict), "function.arguments must be a JSON object")
    return SeenCall(call["id"], call["function"]["name"], arguments)


def write(
    answer: Answer, ids: Sequence[str], usage: Usage | None
) -> tuple[list[Json | str], list[Json | str]]:
    """The events that carry the content, and those that end the stream."""
    events: list[Json | str] = [chat_chunk(role="assistant", content=None, reasoning_content="")]
    events += [chat_chunk(reasoning_content=piece) for piece in in_pieces(answer.reasoning)]
    events += [chat_chunk(content=piece) for piece in in_pieces(answer.text)]
    for index, (name, arguments) in enumerate(answer.calls):
        opening: Json = {"id": ids[index], "type": "function", "function": {"name": name}}
        pieces: list[Json] = [{"function": {"arguments": piece}} for piece in in_pieces(arguments)]
        events += [chat_chunk(tool_calls=[{"index": index, **each}]) for each in (opening, *pieces)]
    reason = "length" if answer.out_of_tokens else "tool_calls" if ids else "stop"
    counted = [{"choices": [], "usage": _counts(usage)}] if usage else []
    return events, [chat_chunk(reason), *counted, "[DONE]"]


def _counts(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
