"""The lines of a long output that are most worth their cost."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from dsh_spill import Line

_FAILURE = (
    r"\b(?:FAIL(?:ED|URES?)?|ERRORS?|FATAL|PANIC|Traceback|panicked|Segmentation fault)\b"
    r"|(?i:\b(?:error|fatal|panic)(?:\[\w+\]| \w+\d)?:)|(?:Error|Exception)\b|ERR!"
    r"|^\s*(?:not ok\b|E {2,}|[✗✘✕✖×●] )|^\[sandbox: "
)
_DOUBT = r"(?i)\b(?:fail\w*|errors?|warning|denied|cannot|unable|timed out|not found)\b"
_SUCCESS = r"\b(?:PASS|PASSED)\b|^\s*(?:ok\b|[✓✔])|\bok$"
_SEARCHED_CHARS = 1000
_MARK_BYTES = 50
_MOST_DOUBTS = 3
"""Of lines such as warnings, which are rarely why a command was run."""
_NEIGHBOURS = (1, 2, -1, 3, 4, 5, 6, -2, 7, 8)


def size_of(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def excerpt(lines: Sequence[Line], budget: int, *, numbered: bool) -> str:
    """`numbered` says that the lines' numbers are those of the saved file."""
    choice = _Choice(lines, budget // (4 if len(lines) < 10 else 16))
    choice.take([len(lines) - 1], budget)
    choice.take(reversed(range(len(lines))), budget * 3 // 10)
    choice.take(range(len(lines)), budget * 9 // 20)
    failures = choice.take(_failures(lines), budget * 15 // 20, apart=True)
    around = (index + offset for offset in _NEIGHBOURS for index in failures)
    choice.take((index for index in around if 0 <= index < len(lines)), budget)
    if not failures:
        choice.take(reversed(range(len(lines))), budget * 7 // 10)
        choice.take(range(len(lines)), budget * 9 // 10)
    return "\n".join(choice.shown(numbered=numbered))


class _Choice:
    def __init__(self, lines: Sequence[Line], width: int) -> None:
        self._lines = lines
        self._width = width
        self._kept: dict[int, str] = {}
        self._size = _MARK_BYTES

    def take(self, indexes: Iterable[int], limit: int, *, apart: bool = False) -> list[int]:
        """Until all that is kept would pass `limit`. Lines that lie `apart` each need a mark."""
        taken = []
        for index in indexes:
            if index not in self._kept:
                text = _clipped(self._lines[index].text, self._width)
                is_alone = apart or not self._kept.keys() & {index - 1, index + 1}
                if (size := self._size + size_of(text) + 1 + _MARK_BYTES * is_alone) > limit:
                    break
                self._kept[index], self._size = text, size
            taken.append(index)
        return taken

    def shown(self, *, numbered: bool) -> Iterator[str]:
        following = 0
        for index, text in sorted(self._kept.items()):
            gap = [line.text for line in self._lines[following : min(index, following + 9)]]
            if len(gap) < 9 and size_of("\n".join(gap)) < _MARK_BYTES:
                yield from gap
            else:
                first, last = self._lines[following].number, self._lines[index].number - 1
                what = f"lines {first}-{last}" if numbered else "lines"
                yield f"[... {what} omitted ...]"
            yield text
            following = index + 1


def _failures(lines: Sequence[Line]) -> list[int]:
    """The plainest first, and one of each kind before a second of any."""
    ranked, seen, doubts = [], Counter[str](), 0
    failure, doubt, success = map(re.compile, (_FAILURE, _DOUBT, _SUCCESS))
    for index, (_, whole) in enumerate(lines):
        text = whole[:_SEARCHED_CHARS]
        is_plain = failure.search(text)
        if (is_plain or doubt.search(text)) and not success.search(text):
            kind = re.sub(r"\d+", "", text)
            if is_plain or (not seen[kind] and (doubts := doubts + 1) <= _MOST_DOUBTS):
                ranked.append((not is_plain, seen[kind], index))
            seen[kind] += 1
    return [index for *_, index in sorted(ranked)]


def _clipped(text: str, width: int) -> str:
    if len(text) <= width and size_of(text) <= width:
        return text
    head = text[:width].encode(errors="replace")[: width // 2].decode(errors="ignore")
    tail = text[-width:].encode(errors="replace")[-width // 2 :].decode(errors="ignore")
    return f"{head}[... {len(text) - len(head) - len(tail):,} characters omitted ...]{tail}"
