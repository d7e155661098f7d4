"""The screen, drawn by pyte. That is slow, so it is done only when someone looks."""

import re
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from dsh_terminal import Screen

if TYPE_CHECKING:
    import pyte

_BACKLOG = 32_000
_LONGEST_CELL = 8
_SCROLL = re.compile(r"\x1b\[([0-9]{0,4})([ST])")
_ERASE = re.compile(r"\x1b\[([0-3]?)J")
_DRAWN_AT_ONCE = 256


class Grid:
    def __init__(self, rows: int, columns: int, *, scrolls: bool) -> None:
        """If it `scrolls`, old output is out of sight, and need never be drawn."""
        self.size = (rows, columns)
        self._scrolls = scrolls
        self._backlog: deque[str] = deque()
        self._waiting = 0
        self._pyte: tuple[pyte.Screen, pyte.Stream] | None = None

    def feed(self, token: str) -> None:
        """Take some text, or one whole control sequence."""
        self._backlog.append(token)
        self._waiting += len(token)
        if self._waiting > _BACKLOG and not self._scrolls:
            self._drawn()
        while self._waiting > _BACKLOG:
            self._waiting -= len(self._backlog.popleft())

    def resize(self, rows: int, columns: int) -> None:
        screen = self._drawn()
        # pyte drops the top rows, even if they are the only ones in use.
        excess = max(screen.cursor.y + 1 - rows, 0)
        screen.set_margins()
        _scroll(screen, excess, up=True)
        screen.cursor.y -= excess
        screen.lines = min(screen.lines, rows)
        screen.resize(rows, columns)
        self.size = (rows, columns)

    def cursor(self) -> tuple[int, int]:
        screen = self._drawn()
        return screen.cursor.y + 1, min(screen.cursor.x + 1, screen.columns)

    def look(self) -> Screen:
        cells, (rows, columns) = self._drawn().buffer, self.size
        lines = [
            "".join(cells[y][x].data[:_LONGEST_CELL] for x in range(columns)).rstrip()
            for y in range(rows)
        ]
        return Screen(lines, self.cursor())

    def _drawn(self) -> "pyte.Screen":
        if self._pyte is None:
            import pyte

            screen = pyte.Screen(self.size[1], self.size[0])
            self._pyte = screen, pyte.Stream(screen)
        screen, stream = self._pyte
        while self._backlog:
            with suppress(Exception):  # pyte raises on sequences with unexpected parameters.
                _draw(screen, stream, self._backlog.popleft())
        del screen.savepoints[:-1]  # pyte keeps every saved cursor.
        self._waiting = 0
        return screen


def _draw(screen: "pyte.Screen", stream: "pyte.Stream", token: str) -> None:
    """No token costs more than a pass over the rows, so a flood cannot hold up the harness."""
    if scroll := _SCROLL.fullmatch(token):
        _scroll(screen, int(scroll[1] or 1), up=scroll[2] == "S")
    elif erase := _ERASE.fullmatch(token):
        _drop_rows(screen, int(erase[1] or 0))
        stream.feed(token)
    elif token.isascii():
        stream.feed(token)
    else:
        for start in range(0, len(token), _DRAWN_AT_ONCE):
            stream.feed(token[start : start + _DRAWN_AT_ONCE])
            _trim_marks(screen)


def _scroll(screen: "pyte.Screen", count: int, *, up: bool) -> None:
    top, bottom = screen.margins or (0, screen.lines - 1)
    rows = {y: screen.buffer.pop(y) for y in range(top, bottom + 1) if y in screen.buffer}
    step = -count if up else count
    screen.buffer.update({y + step: row for y, row in rows.items() if top <= y + step <= bottom})


def _drop_rows(screen: "pyte.Screen", how: int) -> None:
    """pyte would blank each cell, and go on visiting it at every later erasure."""
    y = screen.cursor.y
    for row in {0: range(y + 1, screen.lines), 1: range(y)}.get(how, range(screen.lines)):
        screen.buffer[row].clear()


def _trim_marks(screen: "pyte.Screen") -> None:
    """pyte keeps every combining mark, in the cell before the cursor."""
    x, y = screen.cursor.x, screen.cursor.y
    row, x = (screen.buffer[y], x - 1) if x else (screen.buffer[y - 1], screen.columns - 1)
    if len((cell := row[x]).data) > _LONGEST_CELL:
        row[x] = cell._replace(data=cell.data[:_LONGEST_CELL])
