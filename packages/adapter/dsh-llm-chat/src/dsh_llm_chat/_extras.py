"""Fields that the wire does not define, which a vendor streams in pieces and wants back whole."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from dsh_llm_http.wire import Json

CALL_FIELDS = frozenset({"index", "id", "type", "function"})
MESSAGE_FIELDS = frozenset(
    {
        *("role", "content", "refusal", "reasoning", "reasoning_content", "tool_calls", "name"),
        # These describe the answer, and are not for sending back.
        *("annotations", "audio", "channel", "citations", "executed_tools", "function_call"),
        *("images", "logprobs", "token_ids"),
    }
)
_STREAMED = ("text", "summary", "thinking")


def extras_of(piece: Json, known: frozenset[str]) -> Json:
    return {
        name: value
        for name, value in piece.items()
        if name not in known and value and isinstance(value, str | list | dict)
    }


def merged(pieces: Sequence[Any], name: str = "") -> Any:
    """One value from its pieces. A string that is only repeated is a label, not a piece."""
    values = [piece for piece in pieces if piece] or pieces
    if len(values) == 1 and not isinstance(values[0], list):
        return values[0]
    values = [value for value in values if type(value) is type(values[-1])]
    match values[-1]:
        case dict():
            by_key: dict[str, list[object]] = {}
            for value in values:
                for key, member in value.items():
                    by_key.setdefault(key, []).append(member)
            return {key: merged(members, key) for key, members in by_key.items()}
        case list():
            entries = (entry for value in values for entry in value)
            return [merged(list(run)) for _, run in groupby(entries, _identity)]
        case str() if name in _STREAMED or len(set(values)) > 1:
            return "".join(values)
    return values[-1]


def _identity(entry: object) -> object:
    """Equal for the pieces of one entry of a list. Encrypted ones arrive whole."""
    if isinstance(entry, dict) and "type" in entry and "data" not in entry:
        return entry["type"], entry.get("index")
    return object()
