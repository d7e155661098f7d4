import math
from contextlib import suppress

from pydantic_core import from_json

from dsh_llm import Usage
from dsh_llm_chat._extras import CALL_FIELDS, MESSAGE_FIELDS, extras_of, merged
from dsh_llm_chat._think_tags import ThinkTags
from dsh_llm_http.wire import Draft, Json, Part, dump, string, token_count

_MAX_CHECKS = 1024


class Reader:
    def __init__(self, draft: Draft, *, reports_cost: bool = False) -> None:
        self._draft = draft
        self._reports_cost = reports_cost
        self._reasoning = draft.open("reasoning")
        """It also holds the state of the message as a whole."""
        self._add_reasoning = self._reasoning.fresh.append
        self._text = ThinkTags(self._add_reasoning, draft.open("text").fresh.append)
        self._extras: dict[Part, list[Json]] = {}
        draft.before_finish = self._finish
        self._calls: list[tuple[object, Part]] = []
        """Each with the index that the server gave it, if any."""
        self._checks = 0

    def read(self, event: Json) -> None:
        if choices := event.get("choices"):
            if delta := choices[0].get("delta"):
                self._extend(delta)
            if reason := choices[0].get("finish_reason"):
                self._end(reason)
        if counts := event.get("usage"):
            self._draft.usage = _usage(counts, _cost(counts) if self._reports_cost else None)
        if error := event.get("error"):
            self._draft.error = error

    def _extend(self, delta: Json) -> None:
        if content := delta.get("content") or delta.get("refusal"):
            if isinstance(content, list):
                self._add_parts(content)
            else:
                self._text.add(content)
        if reasoning := delta.get("reasoning_content") or delta.get("reasoning"):
            self._add_reasoning(reasoning)
        elif details := delta.get("reasoning_details"):
            for detail in details:
                self._add_reasoning(detail.get("text") or detail.get("summary") or "")
        for piece in delta.get("tool_calls") or ():
            self._extend_call(piece)
        self._keep_extras(self._reasoning, delta, MESSAGE_FIELDS)

    def _add_parts(self, parts: list[Json]) -> None:
        for part in parts:
            if part.get("type") == "text":
                self._text.add(part["text"])
            elif part.get("type") == "thinking":
                thought = part.get("thinking") or ""
                for piece in thought if isinstance(thought, list) else [{"text": thought}]:
                    self._add_reasoning(piece.get("text") or "")
                self._reasoning.signature += string(part.get("signature"))

    def _keep_extras(self, part: Part, piece: Json, known: frozenset[str]) -> None:
        if not known.issuperset(piece) and (extras := extras_of(piece, known)):
            self._extras.setdefault(part, []).append(extras)
            self._draft.state_size += len(dump(extras))

    def _finish(self) -> None:
        self._text.flush()
        for part, pieces in self._extras.items():
            with suppress(RecursionError):
                part.state = merged(pieces)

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
        self._keep_extras(call, piece, CALL_FIELDS)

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


def _usage(counts: Json, cost: float | None) -> Usage:
    details = counts.get("prompt_tokens_details") or {}
    cached = token_count(details.get("cached_tokens"))
    if cached is None:
        cached = token_count(counts.get("prompt_cache_hit_tokens"))
    written = token_count(details.get("cache_write_tokens"))
    prompt = token_count(counts.get("prompt_tokens")) or 0
    reasoning = (counts.get("completion_tokens_details") or {}).get("reasoning_tokens")
    output = token_count(counts.get("completion_tokens")) or 0
    # Gemini counts its thinking only in the total, and bills it as output.
    unlisted = max(0, (token_count(counts.get("total_tokens")) or 0) - prompt - output)
    return Usage(
        input_tokens=max(0, prompt - (cached or 0) - (written or 0)),
        output_tokens=output + unlisted * bool(prompt),
        cache_read_tokens=cached,
        cache_write_tokens=written,
        reasoning_tokens=token_count(reasoning),
        cost=cost,
    )


def _cost(counts: Json) -> float | None:
    """With the user's own key for the vendor behind it, OpenRouter's `cost` is only its fee."""
    amounts = [counts.get("cost")]
    if counts.get("is_byok"):
        amounts.append((counts.get("cost_details") or {}).get("upstream_inference_cost"))
    known = [each for each in amounts if isinstance(each, int | float) and 0 <= each < 1e9]
    return math.fsum(known) if known == amounts else None
