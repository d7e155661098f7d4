"""JSON as people write it in settings files."""

import json
import re
from collections.abc import Callable

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = rf"(?s)({_STRING})|//[^\r\n]*|/\*.*?(?:\*/|\Z)"
_LAST_COMMA = rf"({_STRING}|[{{\[]\s*,)|,(?=\s*[}}\]])"


def _without_conflicts(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise ValueError(f'"{key}" is given twice')
    return found


def parse_loose_json(
    text: str, make_object: Callable[[list[tuple[str, object]]], object] = _without_conflicts
) -> object:
    """JSON that may have comments and trailing commas. Raises `ValueError` or `RecursionError`.

    A key with two different values is an error, unless `make_object` takes the pairs otherwise.
    """
    text = text.removeprefix("\ufeff")
    for extra in (_COMMENT, _LAST_COMMA):
        # Blanks stand in for what goes, so that an error names the right line and column.
        text = re.sub(extra, lambda match: match[1] or re.sub(".", " ", match[0]), text)
    try:
        return json.loads(text, object_pairs_hook=make_object)
    except RecursionError:  # Python 3.14 calls it a stack overflow.
        raise RecursionError("its values are nested past the recursion limit") from None
