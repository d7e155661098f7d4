from typing import Literal

from dsh_llm import Usage
from dsh_llm_http.wire import Draft, Json, Part, dump, string, token_count

_Kind = Literal["text", "reasoning", "tool-call"]
_ITEMS: dict[str, _Kind] = {
    "message": "text",
    "reasoning": "reasoning",
    "function_call": "tool-call",
}
_DELTAS: dict[str, _Kind] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.function_call_arguments.delta": "tool-call",
}
_NOT_STATE = ("type", "status", "role", "content", "name", "arguments", "call_id")


class Reader:
    """Events and items of unknown types are skipped."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._open: dict[tuple[_Kind, object], Part] = {}
        """By kind, and by index or id. Some servers send neither."""
        self._has_items = False

    def read(self, event: Json) -> None:
        name = event.get("type")
        if kind := _DELTAS.get(name or ""):
            self._part(kind, event).fresh.append(event["delta"])
            return
        match name:
            case "response.output_item.added" if kind := _ITEMS.get(event["item"]["type"]):
                _label(self._part(kind, event), event["item"])
            case "response.output_item.done":
                self._close(event)
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                self._part("reasoning", event).fresh.append("\n\n")
            case "response.completed" | "response.incomplete" | "response.failed":
                self._end(name, event["response"])
            case "keepalive" | "response.in_progress":
                self._draft.pulses += any(kind == "reasoning" for kind, _ in self._open)
            case "error":
                self._draft.error = event.get("error") or event | {"type": None}
            case None:
                self._draft.error = event.get("error")

    def _part(self, kind: _Kind, event: Json) -> Part:
        if (key := self._key(kind, event)) not in self._open:
            self._open[key], self._has_items = self._draft.open(kind), True
        return self._open[key]

    def _key(self, kind: _Kind, event: Json) -> tuple[_Kind, object]:
        place = event.get("output_index")
        if place is None:
            item = event.get("item") or {}
            place = event.get("item_id") or item.get("id")
        if place is None or (kind, None) in self._open:
            return next((key for key in reversed(self._open) if key[0] == kind), (kind, None))
        return kind, place

    def _close(self, event: Json) -> None:
        item = event["item"]
        if not (kind := _ITEMS.get(item["type"])):
            return
        part = self._part(kind, event)
        del self._open[self._key(kind, event)]
        _label(part, item)
        if not part.text:
            part.fresh.append(_whole_text(item))
        part.state = _state(item)
        self._draft.state_size += len(dump(part.state))

    def _end(self, name: str, response: Json) -> None:
        draft = self._draft
        if not self._has_items:
            for index, item in enumerate(response.get("output") or ()):
                self._close({"output_index": index, "item": item})
        if counts := response.get("usage"):
            draft.usage = _usage(counts)
        reason = (response.get("incomplete_details") or {}).get("reason")
        if name == "response.failed" or response.get("error"):
            draft.error = response.get("error") or "the answer was stopped"
        elif reason == "content_filter":
            draft.ending = "filtered"
        else:
            draft.ending = "max-tokens" if reason or name == "response.incomplete" else "stop"
        draft.is_over = True


def _label(part: Part, item: Json) -> None:
    part.id = string(item.get("call_id")) or part.id
    part.name = string(item.get("name")) or part.name


def _whole_text(item: Json) -> str:
    """For a server that sends an item with no deltas before it."""
    if item["type"] == "function_call":
        arguments = item.get("arguments") or ""
        return arguments if isinstance(arguments, str) else dump(arguments).decode()
    parts = item.get("summary") or item.get("content") or ()
    separator = "\n\n" if item["type"] == "reasoning" else ""
    return separator.join(part.get("text") or part.get("refusal") or "" for part in parts)


def _state(item: Json) -> Json:
    """A reasoning item goes back whole. With no content, it would name what was never stored."""
    given = {key: value for key, value in item.items() if value is not None}
    if item["type"] != "reasoning":
        return {key: value for key, value in given.items() if key not in _NOT_STATE}
    has_content = item.get("encrypted_content") or item.get("content")
    return given if has_content and item.get("status") != "incomplete" else {}


def _usage(counts: Json) -> Usage:
    details = counts.get("input_tokens_details") or {}
    cached, written = (token_count(details.get(k)) for k in ("cached_tokens", "cache_write_tokens"))
    prompt = token_count(counts.get("input_tokens")) or 0
    reasoning = (counts.get("output_tokens_details") or {}).get("reasoning_tokens")
    return Usage(
        input_tokens=max(0, prompt - (cached or 0) - (written or 0)),
        output_tokens=token_count(counts.get("output_tokens")) or 0,
        cache_read_tokens=cached,
        cache_write_tokens=written,
        reasoning_tokens=token_count(reasoning),
    )
