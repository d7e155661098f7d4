from typing import Literal

from dsh_llm import Usage
from dsh_llm_http.wire import Draft, Json, Part, dump, string

_ENDINGS: dict[str, Literal["max-tokens", "filtered"]] = {
    "max_tokens": "max-tokens",
    "model_context_window_exceeded": "max-tokens",
    "refusal": "filtered",
}
_PIECES = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class Reader:
    """Events and blocks of unknown types are skipped, as the vendors ask."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._parts: dict[int, Part | None] = {}
        self._opening_inputs: dict[int, Json] = {}
        self._counts: Json = {}

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                if part := self._parts[event["index"]]:
                    self._extend(part, event["delta"])
            case "content_block_start":
                self._parts[event["index"]] = self._open(event["index"], event["content_block"])
            case "content_block_stop":
                self._close(event["index"])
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
                self._opening_inputs[index] = block.get("input") or {}
            case _:
                return None
        return part

    def _extend(self, part: Part, delta: Json) -> None:
        if key := _PIECES.get(delta["type"]):
            part.fresh.append(delta[key])
        elif delta["type"] == "signature_delta":
            part.signature += string(delta["signature"])
            self._draft.size += len(delta["signature"])

    def _close(self, index: int) -> None:
        """Some gateways send a call's arguments whole, in the event that opens it."""
        part, arguments = self._parts.get(index), self._opening_inputs.pop(index, None)
        if part and arguments and not part.text:
            part.fresh.append(dump(arguments).decode())

    def _count(self, counts: Json | None) -> None:
        """Later counts replace earlier ones, but a gateway's later zero does not."""
        if counts:
            known = self._counts
            known |= {name: count for name, count in counts.items() if count or name not in known}
            self._draft.usage = Usage(
                input_tokens=known.get("input_tokens") or 0,
                output_tokens=known.get("output_tokens") or 0,
                cache_read_tokens=known.get("cache_read_input_tokens"),
                cache_write_tokens=known.get("cache_creation_input_tokens"),
            )
