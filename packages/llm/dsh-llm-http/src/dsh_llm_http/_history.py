"""Past messages in a form that no vendor refuses."""

import hashlib
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pydantic_core import PydanticSerializationError, from_json, to_json

from dsh_kernel import well_formed
from dsh_llm import CallConfig, Image, Message, Reasoning, Text, ToolCall
from dsh_llm_http._settings import SendReasoning

_UNSAFE = re.compile(r"[^a-zA-Z0-9_-]")


class Encoded(NamedTuple):
    """A message as JSON. It is empty when the message is to be left out."""

    data: bytes
    is_assistant: bool
    call_ids: tuple[str, ...]


class EncodedHistory:
    """Serialises each message once, so that a step costs little more than copying bytes.

    Messages that go unused while `limit` bytes of others are stored are forgotten.
    """

    def __init__(self, encode: Callable[[Message, bool], bytes], limit: int = 16 << 20) -> None:
        self._encode = encode
        self._limit = limit
        self._size = 0
        self._recent: dict[tuple[str, str], Encoded] = {}
        self._older: dict[tuple[str, str], Encoded] = {}

    def encode(self, messages: Sequence[Message], config: CallConfig) -> list[Encoded]:
        if self._size > self._limit:
            self._older, self._recent, self._size = self._recent, {}, 0
        route, known = config.route, self._recent.get
        return [known((each.id, route)) or self._add(each, route) for each in messages]

    def _add(self, message: Message, route: str) -> Encoded:
        key = (message.id, route)
        if (encoded := self._older.pop(key, None)) is None:
            is_own = f"{message.source.provider}/{message.source.model}" == route
            call_ids = tuple(call.id for call in message.tool_calls)
            encoded = Encoded(self._encode(message, is_own), message.role == "assistant", call_ids)
        self._recent[key] = encoded
        self._size += len(encoded.data) + 300  # About what the entry itself takes.
        return encoded


def dump(value: object) -> bytes:
    try:
        return to_json(value)
    except PydanticSerializationError:
        # Lone surrogates, as in a file name that is not UTF-8, cannot be sent.
        import json

        return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def input_text(message: Message) -> str:
    """What a user or a tool said. Vendors refuse a blank."""
    text = "\n".join(
        block.text if isinstance(block, Text) else _in_place_of(block)
        for block in message.content
        if isinstance(block, Text | Image)
    )
    if text.strip():
        return text
    return "(no output)" if message.role == "tool" else "(empty message)"


def _in_place_of(image: Image) -> str:
    """No wire sends pixels: the model is told what it is missing."""
    file = image.attachment
    return f"[image not shown: {file.name or file.media_type}, {file.width}x{file.height}]"


def reasoning_to_send(message: Message, is_own: bool, rule: SendReasoning) -> list[Reasoning]:
    if rule == "never" or not is_own:
        return []
    blocks = (block for block in message.content if isinstance(block, Reasoning))
    return [block for block in blocks if rule != "signed" or block.signature or block.redacted]


def safe_call(call: ToolCall) -> ToolCall:
    """Arguments that are not a JSON object go as `{}`. The call's result says what was wrong."""
    try:
        is_object = isinstance(from_json(call.arguments.encode(), allow_inf_nan=False), dict)
    except ValueError:
        is_object = False
    name = _UNSAFE.sub("_", call.name)[:64]
    return ToolCall(id=safe_id(call.id), name=name, arguments=call.arguments if is_object else "{}")


def safe_id(call_id: str) -> str:
    """Each vendor refuses some ids that another issues."""
    if len(call_id) <= 40 and not _UNSAFE.search(call_id):
        return call_id
    return f"call_{hashlib.sha256(ascii(call_id).encode()).hexdigest()[:24]}"
