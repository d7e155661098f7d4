from collections.abc import Callable, Iterable, Sequence

from typing_extensions import override

from dsh_llm import Message, Request
from dsh_llm_chat._reader import Reader
from dsh_llm_http import SendReasoning
from dsh_llm_http.wire import (
    Draft,
    Encoded,
    Json,
    Pixels,
    Wire,
    dump,
    input_text,
    reasoning_to_send,
    safe_call,
    safe_id,
)


class ChatWire(Wire):
    def __init__(self, *, send_reasoning: SendReasoning, max_tokens_field: str) -> None:
        self._send_reasoning = send_reasoning
        self._max_tokens_field = max_tokens_field

    @override
    def path(self, base_path: str) -> str:
        return base_path + "/chat/completions"

    @override
    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @override
    def fields(self, request: Request) -> Json:
        config, effort = request.config, request.config.reasoning_effort
        return {
            "model": config.model,
            "stream": True,
            "stream_options": {"include_usage": True},
            self._max_tokens_field: config.max_tokens,
            "temperature": config.temperature,
            "stop": config.stop or None,
            "reasoning_effort": "none" if effort == "off" else effort,
            "tools": [{"type": "function", "function": dict(tool)} for tool in request.tools]
            or None,
        }

    @override
    def encode(
        self, message: Message, is_own: bool, images: Sequence[Pixels]
    ) -> tuple[bytes, bytes]:
        if message.role == "assistant":
            return self._assistant(message, is_own), b""
        text = input_text(message, shown=bool(images))
        if message.role != "tool":
            return _user(text, images), b""
        call_id = safe_id(message.tool_call_id or "")
        # Only a user's message can hold images.
        trailer = _user(f"From the result of tool call {call_id}:", images) if images else b""
        return dump({"role": "tool", "tool_call_id": call_id, "content": text}), trailer

    def _assistant(self, message: Message, is_own: bool) -> bytes:
        if not (message.text.strip() or message.tool_calls):
            return b""
        encoded: Json = {"role": "assistant", "content": message.text}
        reasoning = reasoning_to_send(message, is_own, self._send_reasoning)
        if reasoning or self._send_reasoning == "always":
            encoded["reasoning_content"] = "".join(block.text for block in reasoning)
        if message.tool_calls:
            encoded["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                for call in map(safe_call, message.tool_calls)
            ]
        return dump(encoded)

    @override
    def messages(self, request: Request, history: Sequence[Encoded]) -> Iterable[bytes]:
        system = request.system.strip() and dump({"role": "system", "content": request.system})
        pieces = [system or b""]
        trailers: list[bytes] = []
        for data, _, _, trailer in history:
            if trailers and not data.startswith(b'{"role":"tool"'):
                pieces += trailers
                trailers = []
            pieces.append(data)
            if trailer:
                trailers.append(trailer)
        return (b",".join(filter(None, pieces + trailers)),)

    @override
    def reader(self, draft: Draft) -> Callable[[Json], None]:
        return Reader(draft).read


def _user(text: str, images: Sequence[Pixels]) -> bytes:
    urls = (f"data:{image.media_type};base64,{image.base64}" for image in images)
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return dump(
        {"role": "user", "content": [{"type": "text", "text": text}, *parts] if parts else text}
    )
