"""Finding where a patch's hunks belong in a file."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from heapq import nlargest
from itertools import accumulate, pairwise

from dsh_fs import Edit, FsError, Span
from dsh_tool_fs._patch import Hunk

_PLAIN = str.maketrans(
    {
        **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-"),
        **dict.fromkeys("\u2018\u2019\u201a\u201b", "'"),
        **dict.fromkeys("\u201c\u201d\u201e\u201f", '"'),
        **dict.fromkeys([*map(chr, range(0x2002, 0x200B)), *"\xa0\u202f\u205f\u3000"], " "),
    }
)
_LEVELS: Sequence[Callable[[str], str]] = (
    str,
    str.rstrip,
    str.strip,
    lambda line: line.translate(_PLAIN).strip(),
)
"""Each is tried on the rest of the file before the next."""
_MAX_SPARE_BLANKS = 10
_MAX_COMPARED = 20


def edit_for(text: str, hunks: Sequence[Hunk], path: str) -> Edit:
    """One edit of the whole text. Raises `FS_EDIT_NOT_FOUND`."""
    whole = re.findall(r"[^\n]*\n|[^\n]+" if "\n" in text else r"[^\r]*\r|[^\r]+", text)
    lines = _Lines([line.removesuffix("\n").removesuffix("\r") for line in whole], path)
    spans, cursor = [], 0
    for given in hunks:
        hunk = replace(given, lines=[*given.lines])  # Placing it may drop its last line.
        start, found = lines.place(hunk, cursor)
        spans += _spans(hunk, start)
        cursor = found
    spans.sort(key=lambda span: span[:2])
    made, done = list[str](), 0
    for start, end, new in spans:
        made += whole[done:start]
        if new and made and not made[-1].endswith(("\n", "\r")):
            made[-1] += "\n"
        made += (f"{line}\n" for line in new)
        done = end
    changed = "".join([*made, *whole[done:]])
    return Edit(text, changed.replace("\r\n" if "\n" in text else "\r", "\n"), spans=spans)


class _Lines:
    def __init__(self, lines: list[str], path: str) -> None:
        self._lines = lines
        self._path = path
        self._joined = cache(lambda level: _joined(list(map(level, lines))))

    def place(self, hunk: Hunk, cursor: int, spare: int = _MAX_SPARE_BLANKS) -> tuple[int, int]:
        """Where it starts, and where the search for the next begins."""
        old, after = hunk.side("-"), cursor
        if old and hunk.line is not None and self._find(old, max(hunk.line, cursor)) == hunk.line:
            return hunk.line, hunk.line + len(old)
        for anchor in hunk.anchors:
            cursor = self._anchor(anchor, after)
            after = cursor + 1
        if not old and hunk.line is not None:
            raise FsError("FS_AMBIGUOUS_EDIT", f"a hunk for {self._path} needs a line of context")
        if not old:
            return len(self._lines), after  # With no context, the format means the file's end.
        if hunk.at_end:
            after = cursor = max(cursor, len(self._lines) - len(old))
        # A hunk may repeat its anchor as its first line.
        start = self._find(old, after)
        if hunk.anchors and self._find(old, cursor) == cursor:
            start = cursor
        if start is None and hunk.lines[-1] == " " and len(old) > 1 and spare:
            hunk.lines.pop()  # The line that a final line ending seems to open.
            return self.place(Hunk([], hunk.lines, hunk.at_end, hunk.line), cursor, spare - 1)
        if start is None:
            raise self._not_found(old, after)
        if hunk.line is not None and not hunk.anchors and self._find(old, start + 1) is not None:
            message = f"{self._path} has that hunk's lines twice, and not at line {hunk.line + 1}."
            raise FsError("FS_AMBIGUOUS_EDIT", f"{message} Give more context.")
        return start, start + len(old)

    def _find(self, wanted: Sequence[str], first: int) -> int | None:
        for level in _LEVELS:
            text, starts = self._joined(level)
            skipped = starts[min(first, len(self._lines))]
            at = text.find("".join(f"\n{level(line)}" for line in wanted) + "\n", skipped)
            if at >= 0:
                return bisect_left(starts, at)
        return None

    def _anchor(self, anchor: str, first: int) -> int:
        if (found := self._find([anchor], first)) is None:
            found = self._starting_with(anchor, first)
        if found is None:
            raise self._not_found([anchor], first)
        return found

    def _starting_with(self, anchor: str, first: int) -> int | None:
        """Models shorten an anchor to `def name` or `class Name`."""
        start = re.compile(rf"\s*{re.escape(anchor.strip())}(?!\w)")
        return next(
            (n for n in range(first, len(self._lines)) if start.match(self._lines[n])), None
        )

    def _not_found(self, wanted: Sequence[str], first: int) -> FsError:
        from difflib import get_close_matches

        have = {line.strip(): n for n, line in reversed(list(enumerate(self._lines[:20_000])))}
        lacking = next((line for line in wanted if line.strip() not in have), None)
        if (earlier := self._find(wanted, 0)) is not None and earlier < first:
            hint = f"They are on line {earlier + 1}, but hunks and anchors go in the file's order."
        elif lacking is None:
            hint = "Each is there, but not in this order, or not next to the others."
        else:
            hint = f"No line reads: {lacking[:200]}"
            short = [line for line in have if len(line) < 400]
            pairs = set(pairwise(sought := lacking.strip()[:400]))
            # A full comparison takes quadratic time, so only the likeliest get one.
            likely = nlargest(_MAX_COMPARED, short, lambda line: -len(pairs ^ {*pairwise(line)}))
            for near in get_close_matches(sought, likely, 1):
                hint += f"\nThe nearest line is:\n{have[near] + 1}: {self._lines[have[near]]:.300}"
        shown = "\n".join(line[:200] for line in wanted[:6])
        return FsError("FS_EDIT_NOT_FOUND", f"{self._path} lacks these lines:\n{shown}\n{hint}")


def _joined(lines: list[str]) -> tuple[str, Sequence[int]]:
    """Each line between two line feeds, and where each of those is."""
    starts = array("q", accumulate((len(line) + 1 for line in lines), initial=0))
    return "\n".join(["", *lines, ""]), starts


def _spans(hunk: Hunk, start: int) -> list[Span]:
    """Context is no part of any, so it keeps its own bytes however loosely it matched."""
    spans: list[Span] = []
    position, new = start, list[str]()
    for line in [*hunk.lines, " "]:
        if line[0] == "+":
            new.append(line[1:])
        elif line[0] == "-":
            position += 1
        else:
            if new or position > start:
                spans.append(Span(start, position, new))
            start = position = position + 1
            new = []
    return spans
