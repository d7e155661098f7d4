"""Messages on a byte stream.

A message is a JSON object and a body of bytes. A short one is one frame. A long one is cut into
frames between which short ones pass, so that a large file cannot hold up a request to kill.
"""

from __future__ import annotations

import json
import struct
from collections import deque
from typing import Any, Mapping, NamedTuple

from dsh_portable.errors import HostError

FRAME_BYTES = 128 << 10
MESSAGE_BYTES = 64 << 20

_FRAME = struct.Struct("!BI")
_HEAD_SIZE = struct.Struct("!I")
_WHOLE, _PART, _LAST = b"WPL"


class Message(NamedTuple):
    head: dict[str, Any]
    body: bytes


class Outbox:
    """Short messages keep their order, and so do long ones."""

    def __init__(self) -> None:
        self._short: deque[bytes] = deque()
        self._long: deque[memoryview] = deque()

    def put(self, head: Mapping[str, object], body: bytes = b"") -> None:
        text = json.dumps(head, separators=(",", ":")).encode()
        if _HEAD_SIZE.size + len(text) + len(body) > MESSAGE_BYTES:
            message = f"One call to a remote world carries {MESSAGE_BYTES >> 20} MiB at most."
            raise HostError("REMOTE_TOO_LARGE", message)
        payload = b"".join([_HEAD_SIZE.pack(len(text)), text, body])
        if len(payload) <= FRAME_BYTES:
            self._short.append(payload)
        else:
            self._long.append(memoryview(payload))

    def take(self) -> bytes:
        """The next few frames, or nothing."""
        pieces: list[bytes | memoryview] = []
        room = FRAME_BYTES
        while self._short and room > 0:
            payload = self._short.popleft()
            pieces += [_FRAME.pack(_WHOLE, len(payload)), payload]
            room -= len(payload)
        if self._long:
            whole = self._long.popleft()
            part, rest = whole[:FRAME_BYTES], whole[FRAME_BYTES:]
            pieces += [_FRAME.pack(_PART if rest else _LAST, len(part)), part]
            if rest:
                self._long.appendleft(rest)
        return b"".join(pieces)


class Parser:
    """It holds one message at most, and raises `REMOTE_PROTOCOL` for whatever is not one."""

    def __init__(self) -> None:
        self._unread = bytearray()
        self._long = bytearray()

    def feed(self, data: bytes) -> list[Message]:
        self._unread += data
        messages = []
        while len(self._unread) >= _FRAME.size:
            kind, size = _FRAME.unpack_from(self._unread)
            if kind not in (_WHOLE, _PART, _LAST) or size > FRAME_BYTES:
                raise _malformed("bytes that are not a frame")
            end = _FRAME.size + size
            if len(self._unread) < end:
                break
            payload = self._unread[_FRAME.size : end]
            del self._unread[:end]
            if kind == _WHOLE:
                messages.append(_message(payload))
                continue
            if len(self._long) + size > MESSAGE_BYTES:
                raise _malformed(f"a message of more than {MESSAGE_BYTES >> 20} MiB")
            self._long += payload
            if kind == _LAST:
                messages.append(_message(self._long))
                self._long = bytearray()
        return messages


def _message(payload: bytearray) -> Message:
    try:
        end = _HEAD_SIZE.size + _HEAD_SIZE.unpack_from(payload)[0]
        head = json.loads(payload[_HEAD_SIZE.size : end].decode("ascii"))
    except (struct.error, ValueError, RecursionError):
        raise _malformed("a message that is not JSON") from None
    if end > len(payload) or not isinstance(head, dict):
        raise _malformed("a message that is not a JSON object")
    return Message(head, bytes(memoryview(payload)[end:]))


def _malformed(what: str) -> HostError:
    return HostError("REMOTE_PROTOCOL", f"it sent {what}")
