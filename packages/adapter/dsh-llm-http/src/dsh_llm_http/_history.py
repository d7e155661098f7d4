"""Past messages in a form that no vendor refuses."""

import base64
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple, get_args

from pydantic_core import PydanticSerializationError, from_json, to_json

from dsh_kernel import well_formed
from dsh_llm import Image, Message, Reasoning, Request, Text, ToolCall
from dsh_llm_http import state
from dsh_llm_http._settings import SendReasoning

_ENTRY_BYTES = 300
_MAX_DEPTH = 64
_MOST_UNMERGED = 128
_UNSAFE = re.compile(r"[^a-zA-Z0-9_-]")


class Encoded(NamedTuple):
    """A message as JSON. It is empty when the message is to be left out."""

    data: bytes
    is_assistant: bool
    call_ids: tuple[str, ...]
    trailer: bytes = b""
    """A message that must follow the step's last tool result."""


class Pixels(NamedTuple):
    media_type: str
    base64: str

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


Encode = Callable[[Message, bool, Sequence[Pixels]], tuple[bytes, bytes]]


class Transcript(NamedTuple):
    """The messages of one request, as they go to one model."""

    head: object
    """All else that they depend on."""
    messages: Sequence[Message]
    encoded: Sequence[Encoded]
    call_ids: set[str]
    """Shared with the transcripts that continue this one."""
    digest: str
    session_id: str | None = None
    settled: int = 0
    """How many of `encoded` have been through merging."""


_Form = Literal["own", "stale", "foreign"]
_Cache = dict[tuple[str, _Form], tuple[Encoded, bytes]]


class EncodedHistory:
    """Serialises each message once, so that a step costs little more than copying bytes.

    Messages that go unused while `limit` bytes of others are stored are forgotten.
    """

    def __init__(
        self,
        encode: Encode,
        limit: int = 48 << 20,
        binds: state.Binds = lambda _: True,
        merge: Callable[[Sequence[Encoded]], bytes | None] = lambda _: None,
    ) -> None:
        self._encode = encode
        self._limit = limit
        self._binds = binds
        self._merge = merge
        self._size = 0
        self._recent: _Cache = {}
        self._older: _Cache = {}
        self._latest: Transcript | None = None
        self._disowned: set[str] = set()

    def encode(self, request: Request) -> Transcript:
        if self._size > self._limit:
            self._older, self._recent, self._size = self._recent, {}, 0
        route, start = request.config.route, self._latest
        head = (route, request.system, request.tools)
        if not (start and start.head == head and request.continues(start.messages)):
            if start and request.session_id and start.session_id == request.session_id:
                self._forget_all_but(request.messages, start.messages)
            start = Transcript(head, (), (), set(), state.first_digest(request))
        added, digest = [], start.digest
        for message in request.messages[len(start.messages) :]:
            key = (message.id, self._form(message, route, digest))
            encoded, own_digest = self._recent.get(key) or self._add(
                message, key[1], request.images
            )
            added.append(encoded)
            digest = state.extended(digest, own_digest)
        start.call_ids.update(*(each.call_ids for each in added))
        whole, settled = self._merged([*start.encoded, *added], start.settled)
        self._latest = Transcript(
            head,
            tuple(request.messages),
            whole,
            start.call_ids,
            digest,
            request.session_id,
            settled,
        )
        return self._latest

    def _merged(self, encoded: list[Encoded], settled: int) -> tuple[list[Encoded], int]:
        """Old steps become one piece. The last stays apart, as a wire may mark it for a cache."""
        if len(encoded) - settled > _MOST_UNMERGED:
            sent = (index for index in range(settled, len(encoded)) if encoded[index].data)
            steps = [
                index
                for before, index in pairwise(sent)
                if encoded[index].is_assistant and not encoded[before].is_assistant
            ]
            if steps[2:] and (data := self._merge(encoded[steps[0] : steps[-2] + 1])):
                encoded[steps[0] : steps[-2] + 1] = [Encoded(data, True, ())]
                return encoded, steps[0] + 1
        return encoded, settled

    def _forget_all_but(self, kept: Sequence[Message], earlier: Sequence[Message]) -> None:
        """What masking or a summary took out of a session's history is seldom sent again."""
        for gone in {each.id for each in earlier}.difference(each.id for each in kept):
            for form in get_args(_Form):
                if entry := self._recent.pop((gone, form), None):
                    self._size -= _size_of(entry[0])

    def disown(self, messages: Sequence[Message]) -> None:
        """From now on they go as another model's would, since the server refuses their state."""
        self._disowned.update(message.id for message in messages)
        self._latest = None

    def _form(self, message: Message, route: str, digest: str) -> _Form:
        if message.id in self._disowned or not state.is_own(message, route):
            return "foreign"
        return "stale" if state.is_stale(message, digest, self._binds) else "own"

    def _add(
        self, message: Message, form: _Form, images: Mapping[str, bytes]
    ) -> tuple[Encoded, bytes]:
        key = (message.id, form)
        if (entry := self._older.pop(key, None)) is None:
            sent = state.unsealed(message) if form == "stale" else message
            call_ids = tuple(call.id for call in message.tool_calls)
            data, trailer = self._encode(sent, form != "foreign", _pixels(message, images))
            encoded = Encoded(data, message.role == "assistant", call_ids, trailer)
            entry = encoded, hashlib.sha256(data + trailer).digest()
        self._recent[key] = entry
        self._size += _size_of(entry[0])
        return entry


def _size_of(encoded: Encoded) -> int:
    return len(encoded.data) + len(encoded.trailer) + _ENTRY_BYTES


def _pixels(message: Message, images: Mapping[str, bytes]) -> list[Pixels]:
    files = (block.attachment for block in message.content if isinstance(block, Image))
    return [
        Pixels(file.media_type, base64.b64encode(data).decode())
        for file in files
        if (data := images.get(file.attachment_id))
    ]


def dump(value: object) -> bytes:
    try:
        return to_json(value)
    except PydanticSerializationError:
        # Lone surrogates, as in a file name that is not UTF-8, cannot be sent.
        import json

        return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def input_text(message: Message, *, shown: bool = False) -> str:
    """What a user or a tool said. Vendors refuse a blank. `shown` says that pixels go with it."""
    mark = "image" if shown else "image not shown"
    text = "\n".join(
        block.text if isinstance(block, Text) else f"[{mark}: {block.attachment.label}]"
        for block in message.content
        if isinstance(block, Text | Image)
    )
    if text.strip():
        return text
    return "(no output)" if message.role == "tool" else "(empty message)"


def reasoning_to_send(message: Message, is_own: bool, rule: SendReasoning) -> list[Reasoning]:
    if rule == "never" or not is_own:
        return []
    blocks = (block for block in message.content if isinstance(block, Reasoning))
    return [block for block in blocks if rule != "signed" or block.signature or block.redacted]


def state_of(block: Text | Reasoning | ToolCall, *, is_own: bool = True) -> dict[str, Any]:
    """Empty for another model's, and for what a vendor could not take back."""
    try:
        parsed = from_json(block.state, allow_inf_nan=False) if is_own and block.state else {}
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) and not _is_too_deep(parsed) else {}


def safe_call(call: ToolCall) -> ToolCall:
    """Arguments that are not a JSON object go as `{}`. The call's result says what was wrong."""
    try:
        parsed = from_json(call.arguments.encode(), allow_inf_nan=False)
        is_object = isinstance(parsed, dict) and not _is_too_deep(parsed)
    except ValueError:
        is_object = False
    name = _UNSAFE.sub("_", call.name)[:64]
    return ToolCall(id=safe_id(call.id), name=name, arguments=call.arguments if is_object else "{}")


def _is_too_deep(value: object, depth: int = 1) -> bool:
    """A server's parser has a limit too, and would refuse every later request."""
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return depth > _MAX_DEPTH or any(_is_too_deep(member, depth + 1) for member in members)


def safe_id(call_id: str) -> str:
    """Each vendor refuses some ids that another issues."""
    if len(call_id) <= 40 and not _UNSAFE.search(call_id):
        return call_id
    return f"call_{hashlib.sha256(ascii(call_id).encode()).hexdigest()[:24]}"
