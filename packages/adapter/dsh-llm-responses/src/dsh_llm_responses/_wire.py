import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from typing_extensions import override

from dsh_llm import Message, ModelInfo, Reasoning, Request, Text, ToolCall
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
    safe_call,
    safe_id,
    state_of,
)
from dsh_llm_responses._reader import Reader


@dataclass(frozen=True, kw_only=True)
class ResponsesWire(Wire):
    send_reasoning: SendReasoning = "own"
    reasons: bool = True
    summarises: bool = True
    chat: Callable[[], Wire] | None = None
    """For a request with a field that only Chat Completions has, such as `stop`."""

    messages_key = "input"

    @override
    def for_model(self, info: ModelInfo) -> Wire:
        return replace(self, reasons=info.reasoning_efforts != ())

    @override
    def adapted(self, complaint: Complaint) -> Wire | None:
        # Summaries are only for organisations that OpenAI has verified.
        if self.summarises and complaint.mentions("reasoning.summar"):
            return replace(self, summarises=False)
        if complaint.mentions(r"(encrypted.content|\breasoning\W+)( is)? not supported"):
            return replace(self, reasons=False)
        if self.chat and complaint.mentions("(unknown|unsupported) parameter"):
            return self.chat()
        return None

    @override
    def path(self, base_path: str) -> str:
        return base_path + "/responses"

    @override
    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @override
    def fields(self, request: Request) -> Json:
        config, effort = request.config, request.config.reasoning_effort
        reasoning = {"effort": "none" if effort == "off" else effort} if effort else {}
        if self.reasons and self.summarises and effort != "off":
            reasoning["summary"] = "auto"
        session = request.session_id
        return {
            "model": config.model,
            "stream": True,
            "store": False,
            "max_output_tokens": config.max_tokens,
            "temperature": config.temperature,
            "stop": config.stop or None,
            "reasoning": reasoning or None,
            "include": ["reasoning.encrypted_content"] if self.reasons else None,
            "prompt_cache_key": session and hashlib.sha256(dump(session)).hexdigest()[:32],
            # Strict tools, the default here, would make every optional argument a required one.
            "tools": [{"type": "function", **dict(tool), "strict": False} for tool in request.tools]
            or None,
            "instructions": request.system if request.system.strip() else None,
        }

    @override
    def encode(
        self, message: Message, is_own: bool, images: Sequence[Pixels]
    ) -> tuple[bytes, bytes]:
        if message.role == "assistant":
            return dump(self._output_items(message, is_own))[1:-1], b""
        text = input_text(message, shown=bool(images))
        content = [{"type": "input_text", "text": text}, *map(_image, images)] if images else text
        if message.role != "tool":
            return dump({"type": "message", "role": "user", "content": content}), b""
        call_id = safe_id(message.tool_call_id or "")
        return dump({"type": "function_call_output", "call_id": call_id, "output": content}), b""

    @override
    def messages(self, request: Request, history: Sequence[Encoded]) -> Iterable[bytes]:
        return (self.merged(history),)

    @override
    def merged(self, span: Sequence[Encoded]) -> bytes:
        return b",".join(filter(None, (message.data for message in span)))

    @override
    def reader(self, draft: Draft) -> Callable[[Json], None]:
        return Reader(draft).read

    def _output_items(self, message: Message, is_own: bool) -> list[Json]:
        """Reasoning needs the item that followed it, and that item's id needs the reasoning."""
        items: list[Json] = []
        waiting: list[Json] = []
        has_ids = False
        for block in message.content:
            if isinstance(block, Reasoning):
                item = state_of(block, is_own=is_own and self.send_reasoning != "never")
                waiting += [item] if item.get("type") == "reasoning" else []
                has_ids = bool(waiting)
            elif isinstance(block, ToolCall) or (isinstance(block, Text) and block.text.strip()):
                state = state_of(block, is_own=is_own)
                state = {key: value for key, value in state.items() if has_ids or key != "id"}
                items += [*waiting, _output_item(block, state)]
                waiting = []
            else:
                waiting, has_ids = [], False
        return items


def _output_item(block: Text | ToolCall, state: Json) -> Json:
    if isinstance(block, ToolCall):
        call = safe_call(block)
        fields = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
        return state | {"type": "function_call", **fields}
    item = state | {"type": "message", "role": "assistant", "content": block.text}
    if "id" not in state:
        return item
    content = [{"type": "output_text", "text": block.text, "annotations": []}]
    return item | {"status": "completed", "content": content}


def _image(image: Pixels) -> Json:
    return {"type": "input_image", "image_url": image.data_url, "detail": "auto"}
