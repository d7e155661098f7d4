"""Literal replacement that matches any line ending and leaves the rest of the text alone."""

from __future__ import annotations

import bisect
import difflib
import re
from typing import Any, Sequence

from dsh_host.files._diff import shared_start
from dsh_portable.errors import HostError


def with_lf(text: str, ending: str) -> str:
    return text.replace("\r", "\n") if ending == "\r" else text.replace("\r\n", "\n")


def splice(text: str, old: str, new: str, ending: str, replace_all: bool) -> tuple[str, int]:
    """The edited text, and how many places were replaced."""
    view = with_lf(text, ending)
    old, new = (with_lf(each.replace("\r\n", "\n"), ending) for each in (old, new))
    starts = _matches(view, old, replace_all)
    # What `old` and `new` share is only context: its line endings stay, even if they are mixed.
    head = shared_start(old, new)
    tail = shared_start(old[head:][::-1], new[head:][::-1])
    inserted = new[head : len(new) - tail].replace("\n", ending)
    pairs = re.finditer("\r\n", text if ending != "\r" else "")
    shortened = [pair.start() - count for count, pair in enumerate(pairs)]

    def in_text(index: int) -> int:
        return index + bisect.bisect_left(shortened, index)

    kept, position = [], 0
    for start in starts:
        kept.append(text[position : in_text(start + head)])
        position = in_text(start + len(old) - tail)
    return inserted.join([*kept, text[position:]]), len(starts)


def replace_lines(text: str, spans: Sequence[Any], ending: str) -> str:
    """Each span is a start, an end and the new lines, as in `dsh_fs.Span`."""
    mark = "\r" if ending == "\r" else "\n"
    lines = re.findall(f"[^{mark}]*{mark}|[^{mark}]+", text)
    for start, end, new in reversed(spans):
        if new and start and not lines[start - 1].endswith(mark):
            lines[start - 1] += ending
        lines[start:end] = [line + ending for line in new]
    return "".join(lines)


def _matches(view: str, old: str, replace_all: bool) -> list[int]:
    starts = []
    start = view.find(old) if old else -1
    while start >= 0:
        starts.append(start)
        start = view.find(old, start + len(old))
    if not starts:
        message = "the text to replace was not found. It must match exactly, white space too."
        raise HostError("FS_EDIT_NOT_FOUND", message + _nearest_line(view, old))
    if len(starts) > 1 and not replace_all:
        lines = ", ".join(str(view.count("\n", 0, start) + 1) for start in starts[:5])
        raise HostError(
            "FS_AMBIGUOUS_EDIT",
            f"the text to replace occurs {len(starts)} times, first on lines {lines}. "
            "Include more of the surrounding text, or set replace_all.",
        )
    return starts


def _nearest_line(view: str, old: str) -> str:
    """A hint: the line most like the first line of `old` that the file lacks."""
    wanted = [line for line in old.split("\n", 200)[:200] if line.strip()]
    if not wanted:
        return ""
    lacking = next((line for line in wanted if line not in view), wanted[0])[:200]
    lines = view.split("\n", 20_000)[:20_000]
    words = set(re.findall(r"\w+", lacking))
    # Comparing is slow, so it is kept for the lines that share the most words.
    likely = sorted(lines, key=lambda line: -sum(word in line for word in words))[:200]
    by_start = {line[: len(lacking) * 2]: line for line in reversed(likely)}
    for start in difflib.get_close_matches(lacking, by_start, n=1, cutoff=0.4):
        line = by_start[start]
        shown = line[:300].encode(errors="replace").decode()
        return f" The nearest line is:\n{lines.index(line) + 1}: {shown}"
    return ""
