from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pydantic_core import from_json
from typing_extensions import override

from dsh_llm import CallConfig, Message, ModelInfo, Reasoning, Request, Text, ToolCall
from dsh_llm_http import SendReasoning
from dsh_llm_http.wire import (
    Complaint,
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
from dsh_llm_messages._reader import Reader

_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
_BUDGETS = {"low": 2048, "medium": 8192, "high": 16_384, "xhigh": 32_768, "max": 65_536}
_SMALLEST_BUDGET = 1024
_OPEN = {False: b'{"role":"user","content":[', True: b'{"role":"assistant","content":['}
_CLOSE_AND_OPEN = {is_assistant: b"]}," + start for is_assistant, start in _OPEN.items()}


@dataclass(frozen=True, kw_only=True)
class MessagesWire(Wire):
    thinking: Literal["enabled", "adaptive", "budget"]
    """How an effort is sent: with DeepSeek's word, with Claude's, or as a number of tokens."""
    send_reasoning: SendReasoning
    cache_breakpoints: bool = False
    thinks_unasked: bool = False
    """Whether to ask for thinking with no effort chosen, as otherwise it would not be shown."""
    may_think_unasked: bool = True
    other_prefix: str = ""
    """Where the wire may be, if it is not at the base address."""
    prefix: str = ""

    @override
    def for_model(self, info: ModelInfo) -> Wire:
        if self.thinking == "enabled" or not info.thinking:
            return self
        unasked = info.thinking == "adaptive" and self.may_think_unasked
        return replace(self, thinking=info.thinking, thinks_unasked=unasked)

    @override
    def adapted(self, complaint: Complaint) -> Wire | None:
        if complaint.status == 404:
            return replace(self, prefix=self.other_prefix)
        if self.thinking == "adaptive" and complaint.mentions("adaptive.{0,40}not supported"):
            return replace(self, thinking="budget")
        return None

    @override
    def binds(self, reasoning: Reasoning) -> bool:
        """DeepSeek and Claude's older models do not, and demand their thinking back."""
        return self.thinking == "adaptive" and self.send_reasoning != "always"

    @override
    def path(self, base_path: str) -> str:
        return (base_path.removesuffix("/v1") or self.prefix) + "/v1/messages"

    @override
    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    @override
    def fields(self, request: Request) -> Json:
        config = request.config
        tools: list[Json] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
        system: list[Json] = [_text(request.system)] if request.system.strip() else []
        if self.cache_breakpoints:
            for blocks in filter(None, (tools, system)):
                blocks[-1] |= _BREAKPOINT
        return {
            "model": config.model,
            "stream": True,
            "max_tokens": config.max_tokens,
            "temperature": config.temperature,
            "stop_sequences": config.stop or None,
            **self._thinking_fields(config),
            "tools": tools or None,
            "system": system or None,
        }

    @override
    def encode(
        self, message: Message, is_own: bool, images: Sequence[Pixels]
    ) -> tuple[bytes, bytes]:
        """Blocks without their brackets, because neighbours in one role must be merged."""
        if message.role == "assistant":
            return dump(self._assistant_blocks(message, is_own))[1:-1], b""
        text = input_text(message, shown=bool(images))
        blocks = [_text(text), *map(_image, images)]
        if message.role != "tool":
            return dump(blocks)[1:-1], b""
        result = {
            "type": "tool_result",
            "tool_use_id": safe_id(message.tool_call_id or ""),
            "content": blocks if images else text,
        }
        return dump({**result, "is_error": True} if message.is_error else result), b""

    @override
    def messages(self, request: Request, history: Sequence[Encoded]) -> Iterable[bytes]:
        if not (pieces := _in_roles(history)):
            return ()
        pieces[0] = pieces[0].removeprefix(b"]},")
        if self.cache_breakpoints:
            for index in _ends_of_last_inputs(pieces):
                pieces[index] = pieces[index][:-1] + b"," + dump(_BREAKPOINT)[1:]
        pieces.append(b"]}")
        return pieces

    @override
    def merged(self, span: Sequence[Encoded]) -> bytes:
        return b"".join(_in_roles(span)[1:])

    @override
    def reader(self, draft: Draft) -> Callable[[Json], None]:
        return Reader(draft).read

    def _thinking_fields(self, config: CallConfig) -> Json:
        effort = config.reasoning_effort
        if effort == "off":
            return {"thinking": {"type": "disabled"}}
        if self.thinking == "budget":
            budget = min(_BUDGETS.get(effort or "", 0), (config.max_tokens or 0) * 3 // 4)
            enabled = {"type": "enabled", "budget_tokens": budget}
            return {"thinking": enabled} if budget >= _SMALLEST_BUDGET else {}
        # No temperature can be chosen while the model thinks.
        if not (effort or (self.thinks_unasked and config.temperature is None)):
            return {}
        shown = {"display": "summarized"} if self.thinking == "adaptive" else {}
        return {
            "thinking": {"type": self.thinking, **shown},
            "output_config": effort and {"effort": effort},
        }

    def _assistant_blocks(self, message: Message, is_own: bool) -> list[Json]:
        if not (message.text.strip() or message.tool_calls):
            return []
        reasoning = reasoning_to_send(message, is_own, self.send_reasoning)
        blocks: list[Json] = []
        if self.send_reasoning == "always" and not reasoning:
            blocks.append(_thinking(Reasoning(text="")))
        for block in message.content:
            if isinstance(block, Reasoning) and block in reasoning:
                blocks.append(_thinking(block))
            elif isinstance(block, Text) and block.text.strip():
                blocks.append(_text(block.text))
            elif isinstance(block, ToolCall):
                blocks.append(_tool_use(safe_call(block)))
        return blocks


def _in_roles(history: Sequence[Encoded]) -> list[bytes]:
    """Each message's blocks, after a comma or after the start of another role's message."""
    pieces: list[bytes] = []
    role = None
    for data, is_assistant, _, _ in history:
        if data:
            pieces += (b"," if is_assistant is role else _CLOSE_AND_OPEN[is_assistant], data)
            role = is_assistant
    return pieces


def _ends_of_last_inputs(pieces: Sequence[bytes]) -> Iterator[int]:
    """Where this request ends, to fill the cache, and where the last one did, to read it.

    The vendor looks back only 20 blocks from a breakpoint, and a batch of calls can be longer.
    """
    last = len(pieces) - 1
    yield last
    for index in range(last - 1, 0, -2):
        if pieces[index] is _CLOSE_AND_OPEN[True]:
            yield index - 1
            return


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _image(image: Pixels) -> Json:
    source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
    return {"type": "image", "source": source}


def _thinking(block: Reasoning) -> Json:
    if block.redacted:
        return {"type": "redacted_thinking", "data": block.redacted}
    return {"type": "thinking", "thinking": block.text, "signature": block.signature or ""}


def _tool_use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": _finite(call.arguments)}


def _finite(arguments: str) -> object:
    """A number such as 1e999 is valid JSON, but would be written back as `Infinity`."""
    try:
        return from_json(dump(from_json(arguments)), allow_inf_nan=False)
    except ValueError:
        return {}
