from contextlib import suppress

from pydantic_core import from_json

from dsh_llm import Usage
from dsh_llm_http.wire import Draft, Json, Part, dump, string, token_count

_MAX_CHECKS = 1024


class Reader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._add_reasoning = draft.open("reasoning").fresh.append
        self._add_text = draft.open("text").fresh.append
        self._calls: list[tuple[object, Part]] = []
        """Each with the index that the server gave it, if any."""
        self._checks = 0

    def read(self, event: Json) -> None:
        if choices := event.get("choices"):
            if delta := choices[0].get("delta"):
                if text := delta.get("content") or delta.get("refusal"):
                    self._add_text(text)
                if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
                    self._add_reasoning(reasoning)
                for piece in delta.get("tool_calls") or ():
                    self._extend_call(piece)
            if reason := choices[0].get("finish_reason"):
                self._end(reason)
        if counts := event.get("usage"):
            self._draft.usage = _usage(counts)
        if error := event.get("error"):
            self._draft.error = error

    def _end(self, reason: str) -> None:
        if reason in ("error", "abort", "insufficient_system_resource"):
            self._draft.error = f"the answer was stopped ({reason})"
        elif reason == "content_filter":
            self._draft.ending = "filtered"
        elif reason in ("length", "model_length"):
            self._draft.ending = "max-tokens"
        else:
            self._draft.ending = self._draft.ending or "stop"

    def _extend_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        index, call_id = piece.get("index"), string(piece.get("id"))
        index = None if index is None else str(index)[:20]
        name, arguments = string(function.get("name")), function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = dump(arguments).decode()
        call = self._find_call(index, call_id)
        # Servers that send neither ids nor distinct indexes name each call as they start it.
        if call is None or (name and call.name and arguments[:1] == "{" and self._is_whole(call)):
            if not (call_id or name or arguments):
                return
            call = self._draft.open("tool-call")
            self._calls.append((index, call))
        call.id = call.id or call_id
        call.name = call.name or name
        call.fresh.append(arguments)

    def _find_call(self, index: object, call_id: str) -> Part | None:
        """The latest call that neither the index nor the id rules out."""
        for known_index, call in reversed(self._calls):
            if index in (None, known_index) and (not call_id or call.id in ("", call_id)):
                return call
        return None

    def _is_whole(self, call: Part) -> bool:
        """Each check reads all of the call, so there are only so many that fail."""
        if self._checks < _MAX_CHECKS:
            with suppress(ValueError):
                return from_json(call.text) is not None
        self._checks += 1
        return False


def _usage(counts: Json) -> Usage:
    details = counts.get("prompt_tokens_details") or {}
    cached = token_count(details.get("cached_tokens"))
    if cached is None:
        cached = token_count(counts.get("prompt_cache_hit_tokens"))
    written = token_count(details.get("cache_write_tokens"))
    prompt = token_count(counts.get("prompt_tokens")) or 0
    reasoning = (counts.get("completion_tokens_details") or {}).get("reasoning_tokens")
    return Usage(
        input_tokens=max(0, prompt - (cached or 0) - (written or 0)),
        output_tokens=token_count(counts.get("completion_tokens")) or 0,
        cache_read_tokens=cached,
        cache_write_tokens=written,
        reasoning_tokens=token_count(reasoning),
    )
