"""A unified diff whose size and cost are bounded.

difflib will not do: it takes quadratic time, and takes a line that is frequent for a changed one.
"""

from __future__ import annotations

import itertools
import re
from typing import Iterator, NamedTuple, Sequence

MAX_DIFF_CHARS = 32_000
_MAX_CHANGED_LINES = MAX_DIFF_CHARS // 2
"""More cannot be shown, so comparing stops there, and all the rest counts as replaced."""
_WINDOW = 6000
"""Lines compared at once. The table of one window takes its square in bits."""
_CONTEXT = 3
_CUT = "\\ The rest of the diff is not shown\n"


class _Change(NamedTuple):
    old_start: int
    old_end: int
    new_start: int
    new_end: int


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
    for group in _groups(_changes(old, new)):
        first, last = group[0], group[-1]
        above, below = min(first.old_start, _CONTEXT), min(len(old) - last.old_end, _CONTEXT)
        removed = _range(first.old_start - above, last.old_end + below)
        added = _range(first.new_start - above, last.new_end + below)
        yield f"@@ -{removed} +{added} @@\n"
        shown = first.old_start - above
        for change in group:
            yield from (" " + line for line in old[shown : change.old_start])
            yield from ("-" + line for line in old[change.old_start : change.old_end])
            yield from ("+" + line for line in new[change.new_start : change.new_end])
            shown = change.old_end
        yield from (" " + line for line in old[shown : shown + below])


def _groups(changes: Iterator[_Change]) -> Iterator[list[_Change]]:
    """Changes whose context touches make one hunk."""
    group: list[_Change] = []
    for change in changes:
        if group and change.old_start - group[-1].old_end > 2 * _CONTEXT:
            yield group
            group = []
        group.append(change)
    if group:
        yield group


def _changes(old: list[str], new: list[str]) -> Iterator[_Change]:
    head = shared_start(old, new)
    tail = shared_start(old[head:][::-1], new[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    # A line that the other side lacks cannot match. Without those, most edits leave equal lists.
    shared = set(old[head:old_end]).intersection(new[head:new_end])
    old_at = [n for n in range(head, old_end) if old[n] in shared]
    new_at = [n for n in range(head, new_end) if new[n] in shared]
    old_next, new_next, changed = head, head, 0
    for i, j in _matches([old[n] for n in old_at], [new[n] for n in new_at]):
        if skipped := old_at[i] - old_next + new_at[j] - new_next:
            yield _Change(old_next, old_at[i], new_next, new_at[j])
            changed += skipped
        old_next, new_next = old_at[i] + 1, new_at[j] + 1
        if changed > _MAX_CHANGED_LINES:
            break
    if (old_next, new_next) != (old_end, new_end):
        yield _Change(old_next, old_end, new_next, new_end)


def _matches(a: list[str], b: list[str]) -> Iterator[tuple[int, int]]:
    """The places of a common subsequence. It is the longest, if both lists fit a window."""
    i = j = skipped = 0
    rows: list[int] = []
    a_end = b_end = a_trusted = b_trusted = 0
    while i < len(a) and j < len(b) and skipped <= _MAX_CHANGED_LINES:
        if a[i] == b[j]:
            yield i, j
            i, j = i + 1, j + 1
            continue
        if i >= a_trusted or j >= b_trusted:
            a_end, b_end = min(i + _WINDOW, len(a)), min(j + _WINDOW, len(b))
            rows = _table(a[i:a_end], b[j:b_end])
            # Near its end, a window cannot see the lines that would match. So windows overlap.
            last = (a_end, b_end) == (len(a), len(b))
            a_trusted, b_trusted = (a_end, b_end) if last else (i + _WINDOW // 2, j + _WINDOW // 2)
        if rows[a_end - i] >> (b_end - 1 - j) & 1:
            j += 1
        else:
            i += 1
        skipped += 1


def _table(a: list[str], b: list[str]) -> list[int]:
    """Bit k of row n is set if `a[-n:]` has as much in common with `b[-k:]` as with `b[-k - 1:]`.

    This is the bit-parallel form of the table for a longest common subsequence: a row is one sum.
    """
    places: dict[str, int] = {}
    for k, line in enumerate(reversed(b)):
        places[line] = places.get(line, 0) | 1 << k
    row = every = (1 << len(b)) - 1
    rows = [row]
    for line in reversed(a):
        matched = row & places.get(line, 0)
        row = ((row + matched) | (row - matched)) & every
        rows.append(row)
    return rows


def shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(old, new)))


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"
