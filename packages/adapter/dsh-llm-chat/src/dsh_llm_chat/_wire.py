import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from typing_extensions import override

from dsh_llm import Message, Reasoning, Request
from dsh_llm_chat._reader import Reader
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
    state_of,
)

_TOOL, _USER = b'{"role":"tool"', b'{"role":"user"'
_BRIDGE = b'{"role":"assistant","content":"OK."}'
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
"""Google's placeholder for a call that Gemini did not make."""
_NAMES_A_FIELD = (
    r"extra.(forbidden|inputs)|unknown (field|name|param)|unrecognized|unsupported|not (permitted"
    r"|allowed)|additional propert"
)
_USER_AFTER_TOOL = r"\buser\b.{0,40}\b(after|follow).{0,30}\btool\b|roles must alternate"


@dataclass(frozen=True, kw_only=True)
class ChatWire(Wire):
    """The fields with defaults are the ways in which servers differ.

    A preset knows them in advance. Any other server teaches them by its first refusal.
    """

    send_reasoning: SendReasoning
    max_tokens_field: str
    reasoning_field: Literal["reasoning_content", "reasoning", "content"] = "reasoning_content"
    refused_fields: frozenset[str] = frozenset()
    """They are left out, where the request can do without them."""
    bridges_tool_results: bool = False
    """Whether an assistant's message must stand between a tool's and a user's."""
    short_call_ids: bool = False
    """Whether an id must be nine letters and digits."""
    signs_calls: bool = False
    """Whether the first call of each message needs a thought signature."""
    caches_on_request: tuple[str, ...] = ()
    """How the names begin of the models that use their cache only when asked."""
    reports_cost: bool = False
    usual_path: str = ""
    """For a base address that has none."""
    responses: Wire | None = None
    """For a server that sends us to the Responses wire."""

    @override
    def adapted(self, complaint: Complaint) -> Wire | None:
        if self.responses and complaint.mentions("v1/responses|responses api"):
            return self.responses
        if complaint.mentions(_USER_AFTER_TOOL):
            return replace(self, bridges_tool_results=True)
        if complaint.mentions("length of 9"):
            return replace(self, short_call_ids=True)
        if complaint.mentions("missing a .?thought.signature"):
            return replace(self, signs_calls=True)
        if complaint.mentions(_NAMES_A_FIELD):
            named = re.findall(r"\w+", complaint.text)
            return replace(self, refused_fields=self.refused_fields.union(named))
        return None

    @override
    def binds(self, reasoning: Reasoning) -> bool:
        """Only what may be Claude's. Gemini and DeepSeek demand theirs back, changed or not."""
        is_geminis = re.search(r'"google[-"]', reasoning.state or "")
        return not is_geminis and self.send_reasoning != "always"

    @override
    def path(self, base_path: str) -> str:
        return (base_path or self.usual_path) + "/chat/completions"

    @override
    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    @override
    def fields(self, request: Request) -> Json:
        config, effort = request.config, request.config.reasoning_effort
        optional: Json = {"stream_options": {"include_usage": True}}
        if config.model.startswith(self.caches_on_request):
            optional["cache_control"] = {"type": "ephemeral"}
        return {
            "model": config.model,
            "stream": True,
            **self._accepted(optional),
            self.max_tokens_field: config.max_tokens,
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
        call_id = self._call_id(message.tool_call_id or "")
        # Only a user's message can hold images.
        trailer = _user(f"From the result of tool call {call_id}:", images) if images else b""
        return dump({"role": "tool", "tool_call_id": call_id, "content": text}), trailer

    @override
    def messages(self, request: Request, history: Sequence[Encoded]) -> Iterable[bytes]:
        system = request.system.strip() and dump({"role": "system", "content": request.system})
        return (self.merged([Encoded(system or b"", False, ()), *history]),)

    @override
    def merged(self, span: Sequence[Encoded]) -> bytes:
        pieces: list[bytes] = []
        trailers: list[bytes] = []
        for data, _, _, trailer in span:
            if trailers and not data.startswith(_TOOL):
                pieces += trailers
                trailers = []
            pieces.append(data)
            if trailer:
                trailers.append(trailer)
        pieces = list(filter(None, pieces + trailers))
        return b",".join(_bridged(pieces) if self.bridges_tool_results else pieces)

    @override
    def reader(self, draft: Draft) -> Callable[[Json], None]:
        return Reader(draft, reports_cost=self.reports_cost).read

    def _assistant(self, message: Message, is_own: bool) -> bytes:
        if not (message.text.strip() or message.tool_calls):
            return b""
        encoded: Json = {"role": "assistant", "content": message.text}
        reasoning = reasoning_to_send(message, is_own, self.send_reasoning)
        thought = "".join(block.text for block in reasoning)
        if self.reasoning_field == "content":
            encoded["content"] = _parts(reasoning, message.text) if thought else message.text
        elif self.send_reasoning == "always":
            encoded[self.reasoning_field] = thought
        elif thought:
            encoded |= self._accepted({self.reasoning_field: thought})
        for block in reasoning:
            encoded = self._accepted(state_of(block)) | encoded
        if message.tool_calls:
            encoded["tool_calls"] = self._calls(message, is_own)
        return dump(encoded)

    def _calls(self, message: Message, is_own: bool) -> list[Json]:
        calls: list[Json] = []
        for block in message.tool_calls:
            call = safe_call(block)
            function = {"name": call.name, "arguments": call.arguments}
            state = self._accepted(state_of(block, is_own=is_own))
            calls.append(
                state | {"id": self._call_id(call.id), "type": "function", "function": function}
            )
        if self.signs_calls:
            calls[0] = _UNSIGNED | calls[0]
        return calls

    def _call_id(self, call_id: str) -> str:
        call_id = safe_id(call_id)
        if self.short_call_ids and not re.fullmatch(r"[a-zA-Z0-9]{9}", call_id):
            return hashlib.sha256(call_id.encode()).hexdigest()[:9]
        return call_id

    def _accepted(self, fields: Json) -> Json:
        return {name: value for name, value in fields.items() if name not in self.refused_fields}


def _bridged(messages: Sequence[bytes]) -> Iterable[bytes]:
    previous = b""
    for message in messages:
        if previous.startswith(_TOOL) and message.startswith(_USER):
            yield _BRIDGE
        yield (previous := message)


def _parts(reasoning: Sequence[Reasoning], text: str) -> list[Json]:
    parts: list[Json] = [
        {"type": "thinking", "thinking": [{"type": "text", "text": block.text}]}
        | ({"signature": block.signature} if block.signature else {})
        for block in reasoning
    ]
    return [*parts, {"type": "text", "text": text}] if text else parts


def _user(text: str, images: Sequence[Pixels]) -> bytes:
    parts = [{"type": "image_url", "image_url": {"url": image.data_url}} for image in images]
    return dump(
        {"role": "user", "content": [{"type": "text", "text": text}, *parts] if parts else text}
    )
