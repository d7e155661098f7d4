"""The lines of a long output that are most worth their cost."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from dsh_spill import Line

_VERDICT = r"\b(?:FAILED|FAIL)\b|^\s*(?:not ok\b|[✗✘✕✖×●] )"
_ERROR = (
    r"\b(?:FAILURES?|ERRORS?|FATAL|PANIC|Traceback|panicked|Segmentation fault)\b"
    r"|(?i:\b(?:error|fatal|panic)(?:\[\w+\]| \w+\d)?:)|(?:Error|Exception)\b|ERR!"
    r"|^\s*E {2,}|^\[sandbox: "
)
_DOUBT = r"(?i)\b(?:fail\w*|errors?|warning|denied|cannot|unable|timed out|not found)\b"
_TEST_NAME = r"^\s*(?:ok\b|[✓✔] |# Subtest:|=== [A-Z]+ |--- PASS)|\.\.\. ok$|\bPASSED(?: +\[.*)?$"
"""A test that starts or passes may have any word in its name."""
_SEARCHED_CHARS = 1000
_MARK_BYTES = 50
_FEW_LINES = 10
_MOST_DOUBTS = 3
"""Of lines such as warnings, which are rarely why a command was run."""
_NEIGHBOURS = (1, 2, -1, 3, 4, 5, 6, -2, 7, 8)


def size_of(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def excerpt(lines: Sequence[Line], budget: int, *, numbered: bool) -> str:
    """`numbered` says that the lines' numbers are those of the saved file."""
    if len(lines) < _FEW_LINES:
        return "\n".join(_sharing([line.text for line in lines], budget))
    choice = _Choice(lines, budget // 16)
    choice.take([len(lines) - 1], budget)
    choice.take(reversed(range(len(lines))), budget * 3 // 10)
    choice.take(range(len(lines)), budget * 9 // 20)
    ranks = _failures(lines)
    for rank in ranks:
        found = choice.take(rank, (choice.size + budget) // 2, apart=True)
        around = (index + offset for offset in _NEIGHBOURS for index in found)
        limit = (choice.size + budget * 2) // 3
        choice.take((index for index in around if 0 <= index < len(lines)), limit)
    if not any(ranks):
        choice.take(reversed(range(len(lines))), budget * 7 // 10)
        choice.take(range(len(lines)), budget * 9 // 10)
    return "\n".join(choice.shown(numbered=numbered))


class _Choice:
    def __init__(self, lines: Sequence[Line], width: int) -> None:
        self._lines = lines
        self._width = width
        self._kept: dict[int, str] = {}
        self.size = _MARK_BYTES

    def take(self, indexes: Iterable[int], limit: int, *, apart: bool = False) -> list[int]:
        """Until all that is kept would pass `limit`. Lines that lie `apart` each need a mark."""
        taken = []
        for index in indexes:
            if index not in self._kept:
                text = _clipped(self._lines[index].text, self._width)
                is_alone = apart or not self._kept.keys() & {index - 1, index + 1}
                if (size := self.size + size_of(text) + 1 + _MARK_BYTES * is_alone) > limit:
                    break
                self._kept[index], self.size = text, size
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


def _failures(lines: Sequence[Line]) -> list[list[int]]:
    """Failed tests, errors and doubts. Of each, one of every kind comes before a second of any."""
    patterns, harmless = (
        [re.compile(each) for each in (_VERDICT, _ERROR, _DOUBT)],
        re.compile(_TEST_NAME),
    )
    ranked: list[list[tuple[int, int]]] = [[], [], []]
    seen = Counter[str]()
    for index, (_, whole) in enumerate(lines):
        text = whole[:_SEARCHED_CHARS]
        rank = next((rank for rank, each in enumerate(patterns) if each.search(text)), None)
        if rank is not None and not harmless.search(text):
            kind = re.sub(r"\d+", "", text)
            ranked[rank].append((seen[kind], index))
            seen[kind] += 1
    verdicts, errors, doubts = ([index for _, index in sorted(each)] for each in ranked)
    return [verdicts, errors, doubts[:_MOST_DOUBTS]]


def _sharing(texts: Sequence[str], budget: int) -> list[str]:
    """What the short lines leave goes to the long ones."""
    width, room = budget, budget - len(texts) * _MARK_BYTES
    for done, size in enumerate(sorted(map(size_of, texts))):
        width = room // (len(texts) - done)
        if size > width:
            break
        room -= size
    return [_clipped(text, width) for text in texts]


def _clipped(text: str, width: int) -> str:
    if len(text) <= width and size_of(text) <= width:
        return text
    head = text[:width].encode(errors="replace")[: width // 2].decode(errors="ignore")
    tail = text[-width:].encode(errors="replace")[-width // 2 :].decode(errors="ignore")
    return f"{head}[... {len(text) - len(head) - len(tail):,} characters omitted ...]{tail}"
