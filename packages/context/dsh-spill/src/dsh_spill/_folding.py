"""Lines that repeat, told once with their count. Nothing is lost by it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_LONGEST_BLOCK = 6
_FEWEST_REPEATS, _FEWEST_CHARACTERS = 8, 100
"""What folding must save. A short run may be code, which the model has to quote exactly."""
_MARK = r"\[the (?:line above is|([2-6]) lines above are) repeated ([\d,]{1,12}) more times\]"
_MOST_UNFOLDED = 8_000_000
"""Characters."""


class Line(NamedTuple):
    number: int
    """Counted from 1. A mark has the number of the first line that it stands for."""
    text: str


def folded(lines: Sequence[str]) -> Iterator[Line]:
    start = 0
    while start < len(lines):
        size, repeats = _repetition(lines, start)
        yield from (Line(n + 1, lines[n]) for n in range(start, start + size))
        if repeats:
            what = "line above is" if size == 1 else f"{size} lines above are"
            yield Line(start + size + 1, f"[the {what} repeated {repeats:,} more times]")
        start += size * (repeats + 1)


def unfolded(text: str) -> str:
    lines, left = list[str](), _MOST_UNFOLDED
    for line in text.split("\n"):
        if line.startswith("[the ") and (mark := re.fullmatch(_MARK, line)):
            block = lines[-int(mark[1] or 1) :]
            size = sum(map(len, block)) + len(block) or 1
            repeats = min(int(mark[2].replace(",", "") or 0), left // size)
            lines += block * repeats
            left -= size * repeats
        else:
            lines.append(line)
    return "\n".join(lines)


def _repetition(lines: Sequence[str], start: int) -> tuple[int, int]:
    """The size of the block that starts here, and how often it follows itself."""
    if lines[start] in lines[start + 1 : start + 1 + _LONGEST_BLOCK]:
        for size in range(1, _LONGEST_BLOCK + 1):
            block, end = lines[start : start + size], start + size
            while lines[end : end + size] == block:
                end += size
            repeats = (end - start) // size - 1
            characters = repeats * sum(len(line) + 1 for line in block)
            if repeats >= _FEWEST_REPEATS and characters >= _FEWEST_CHARACTERS:
                return size, repeats
    return 1, 0
