"""Between what a model sees, characters counted from 1, and the protocol's UTF-16 units."""

import re
from collections.abc import Sequence

from dsh_kernel import DshError
from dsh_lsp import Position

_NEARBY = 5


def lines_of(text: str) -> list[str]:
    """`str.splitlines` would also split at form feeds, which servers do not."""
    return re.split(r"\r\n|\r|\n", text)


def column_of(text: str, units: int) -> int:
    before = text.encode("utf-16-le", "surrogatepass")[: 2 * units]
    return len(before.decode("utf-16-le", "ignore")) + 1


def position_of(
    lines: Sequence[str], line: int, symbol: str | None, character: int | None
) -> Position:
    """With both `symbol` and `character`, the occurrence nearest to that column."""
    if line > len(lines):
        raise _invalid(f"line {line} is past the end of the file")
    text = lines[line - 1]
    if symbol:
        if not (starts := _occurrences(text, symbol)):
            raise _invalid(_not_there(lines, line, symbol))
        start = min(starts, key=lambda index: abs(index + 1 - (character or 0)))
        # In `os.path.join` or `def join(`, the last name is the one that is meant.
        index = start + max((name.start() for name in re.finditer(r"\w+", symbol)), default=0)
    elif character is None:
        raise _invalid("give symbol, the name as it is written on that line")
    elif (index := character - 1) > len(text):
        raise _invalid(f"line {line} has only {len(text)} characters; give symbol instead")
    return Position(line - 1, len(text[:index].encode("utf-16-le", "surrogatepass")) // 2)


def _occurrences(text: str, symbol: str) -> list[int]:
    before = r"(?<!\w)" if re.match(r"\w", symbol[0]) else ""
    after = r"(?!\w)" if re.match(r"\w", symbol[-1]) else ""
    return [found.start() for found in re.finditer(before + re.escape(symbol) + after, text)]


def _not_there(lines: Sequence[str], line: int, symbol: str) -> str:
    others = [n for n, text in enumerate(lines, 1) if symbol in text and _occurrences(text, symbol)]
    nearest = sorted(sorted(others, key=lambda n: abs(n - line))[:_NEARBY])
    hint = f"It is on line {', '.join(map(str, nearest))}" if nearest else "It is not in the file"
    return f"{symbol!r} is not on line {line}, which reads {lines[line - 1][:200]!r}. {hint}."


def _invalid(message: str) -> DshError:
    return DshError("INVALID_ARGS", message)
