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
        lines = ["".join(cells[y][x].data for x in range(columns)).rstrip() for y in range(rows)]
        return Screen(lines, self.cursor())

    def _drawn(self) -> "pyte.Screen":
        if self._pyte is None:
            import pyte

            screen = pyte.Screen(self.size[1], self.size[0])
            self._pyte = screen, pyte.Stream(screen)
        screen, stream = self._pyte
        while self._backlog:
            token = self._backlog.popleft()
            if scroll := _SCROLL.fullmatch(token):
                _scroll(screen, int(scroll[1] or 1), up=scroll[2] == "S")
            else:
                with suppress(Exception):  # pyte raises on sequences with unexpected parameters.
                    stream.feed(token)
        if self._waiting:
            _trim(screen)
        self._waiting = 0
        return screen


def _scroll(screen: "pyte.Screen", count: int, *, up: bool) -> None:
    row, (top, bottom) = screen.cursor.y, screen.margins or (0, screen.lines - 1)
    screen.cursor.y = bottom if up else top
    for _ in range(min(count, screen.lines)):
        (screen.index if up else screen.reverse_index)()
    screen.cursor.y = row


def _trim(screen: "pyte.Screen") -> None:
    """pyte keeps every saved cursor and every combining mark."""
    del screen.savepoints[:-1]
    for row in screen.buffer.values():
        for x, cell in row.items():
            if len(cell.data) > _LONGEST_CELL:
                row[x] = cell._replace(data=cell.data[:_LONGEST_CELL])
