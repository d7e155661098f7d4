"""A unified diff whose size and cost are bounded."""

from __future__ import annotations

import difflib
import itertools
import re
from typing import Iterator, Sequence

MAX_DIFF_CHARS = 32_000
_MAX_COMPARED_LINES = 2000
_CONTEXT = 3
_CUT = "\\ The rest of the diff is not shown\n"


def unified_diff(before: str | None, after: str, path: str) -> str:
    """`before` is `None` for a new file."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before or "", after))
    shown = [f"--- {'/dev/null' if before is None else path}\n+++ {path}\n"]
    room = MAX_DIFF_CHARS
    for line in _hunks(old, new):
        if len(line) > room:
            shown += [line[:room] + "\n", _CUT]
            break
        shown.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
        room -= len(line)
    return "".join(shown)


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    skipped = max(shared_start(old, new) - _CONTEXT, 0)
    old, new = old[skipped:], new[skipped:]
    unneeded = max(shared_start(old[_CONTEXT:][::-1], new[_CONTEXT:][::-1]) - _CONTEXT, 0)
    old, new = old[: len(old) - unneeded], new[: len(new) - unneeded]
    # Comparing takes quadratic time, so a long stretch is compared a part at a time.
    for start in range(0, max(len(old), len(new)), _MAX_COMPARED_LINES):
        a, b = (lines[start : start + _MAX_COMPARED_LINES] for lines in (old, new))
        a_offset, b_offset = (skipped + min(start, len(lines)) for lines in (old, new))
        for group in difflib.SequenceMatcher(None, a, b).get_grouped_opcodes(_CONTEXT):
            removed = _range(a_offset + group[0][1], a_offset + group[-1][2])
            added = _range(b_offset + group[0][3], b_offset + group[-1][4])
            yield f"@@ -{removed} +{added} @@\n"
            for kind, a_start, a_end, b_start, b_end in group:
                yield from ((" " if kind == "equal" else "-") + line for line in a[a_start:a_end])
                yield from ("+" + line for line in b[b_start:b_end] if kind != "equal")


def shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(old, new)))


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"
