from typing import Literal

from dsh_llm import Usage
from dsh_llm_http.wire import MAX_PARTS, Draft, Json, Part, dump, string, token_count

_ENDINGS: dict[str, Literal["max-tokens", "filtered"]] = {
    "max_tokens": "max-tokens",
    "model_context_window_exceeded": "max-tokens",
    "refusal": "filtered",
}
_COUNTS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_input_tokens": "cache_read_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
}
_PIECES = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class Reader:
    """Events and blocks of unknown types are skipped, as the vendors ask."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._parts: dict[int, Part | None] = {}
        self._opening_inputs: dict[int, str] = {}
        self._counts: Json = {}
        self._is_thinking = False

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._extend(self._parts[event["index"]], event["delta"])
            case "content_block_start":
                self._parts[event["index"]] = self._open(event["index"], event["content_block"])
            case "content_block_stop":
                self._close(event["index"])
            case "ping":  # All that arrives while the model thinks unseen.
                self._draft.pulses += self._is_thinking
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._count(event.get("usage"))
                if reason := event["delta"].get("stop_reason"):
                    self._draft.ending = _ENDINGS.get(reason, "stop")
            case "message_stop":
                self._draft.ending = self._draft.ending or "stop"
                self._draft.is_over = True
            case "error" | None:
                self._draft.error = event.get("error")

    def _open(self, index: int, block: Json) -> Part | None:
        if not isinstance(index, int):
            raise TypeError("a block's index is not a number")
        if len(self._parts) >= MAX_PARTS:
            raise ValueError(f"the reply has more than {MAX_PARTS} blocks")
        self._is_thinking = block["type"] == "thinking"
        match block["type"]:
            case "text":
                part = self._draft.open("text")
                part.fresh.append(block.get("text") or "")
            case "thinking" | "redacted_thinking":
                part = self._draft.open("reasoning")
                part.fresh.append(block.get("thinking") or "")
                part.signature = string(block.get("signature"))
                part.redacted = string(block.get("data"))
            case "tool_use":
                part = self._draft.open("tool-call")
                part.id, part.name = string(block.get("id")), string(block.get("name"))
                self._opening_inputs[index] = text = dump(block.get("input") or {}).decode()
                self._draft.size += len(text)
            case _:
                return None
        return part

    def _extend(self, part: Part | None, delta: Json) -> None:
        if part is None:
            return
        if key := _PIECES.get(delta["type"]):
            part.fresh.append(delta[key])
        elif delta["type"] == "signature_delta":
            part.signature += string(delta["signature"])
            self._draft.size += bool(delta["signature"])

    def _close(self, index: int) -> None:
        """Some gateways send a call's arguments whole, in the event that opens it."""
        self._is_thinking = False
        part, arguments = self._parts.get(index), self._opening_inputs.pop(index, None)
        if part and arguments and arguments != "{}" and not part.text:
            part.fresh.append(arguments)
            self._draft.size -= len(arguments)  # It is counted again as a delta.

    def _count(self, counts: Json | None) -> None:
        """Later counts replace earlier ones, but a gateway's later zero does not."""
        if counts:
            for theirs, ours in _COUNTS.items():
                count = token_count(counts.get(theirs))
                if count or (count == 0 and ours not in self._counts):
                    self._counts[ours] = count
            self._draft.usage = Usage(**self._counts)
