"""A terminal's output as lines of text, after the edits that prompts and progress bars make."""

from collections import deque
from collections.abc import Iterable
from itertools import islice

MAX_LINES = 10_000
MAX_CHARACTERS = 4 * 2**20
MAX_LINE = 16_000
_REACH = 200
"""How many lines the cursor can go back up."""


class Transcript:
    """A line that wraps on the screen stays one line here."""

    def __init__(self, columns: int) -> None:
        self.columns = columns
        self._above: deque[str] = deque()
        self._line = ""
        self._below: list[str] = []
        self._at = 0
        self._size = 0
        self._number = 0
        """Of the cursor's line, counting those that were dropped."""
        self._first_unread: int | None = None

    def lines(self) -> list[str]:
        return self._from(0)

    def unread(self) -> list[str]:
        first, self._first_unread = self._first_unread, None
        if first is None:
            return []
        dropped = self._number - len(self._above) - first
        note = [f"[... {dropped:,} lines dropped ...]"] if dropped > 0 else []
        return note + self._from(max(-dropped, 0))

    def write(self, text: str) -> None:
        if self._at >= MAX_LINE:
            self.newline()
        self._touch()
        end = self._at + len(text)
        self._line = self._line[: self._at].ljust(self._at) + text + self._line[end:]
        self._at = end

    def newline(self) -> None:
        self._touch()
        self._above.append(self._line)
        self._size += len(self._line)
        self._line = self._below.pop() if self._below else ""
        self._number += 1
        self._at = 0
        self._drop_the_oldest()

    def write_lines(self, lines: Iterable[str]) -> None:
        """As `write` and `newline` for each."""
        remaining = iter(lines)
        for line in remaining:
            if line:
                self.write(line)
            self.newline()
            if not (self._line or self._below):
                break
        if rest := list(remaining):
            self._above += rest
            self._size += sum(map(len, rest))
            self._number += len(rest)
            self._drop_the_oldest()

    def to_column(self, column: int) -> None:
        self._at = self._row_start() + min(column, self.columns - 1)

    def move(self, columns: int) -> None:
        self._at = min(max(self._at + min(columns, self.columns), 0), MAX_LINE)

    def up(self, rows: int) -> None:
        for _ in range(min(rows, _REACH)):
            if self._at >= self.columns:
                self._at -= self.columns
            elif self._above and len(self._below) < _REACH:
                self._below.append(self._line)
                self._line = self._above.pop()
                self._size -= len(self._line)
                self._number -= 1
                self._at += max(len(self._line) - 1, 0) // self.columns * self.columns

    def erase(self, *, whole_row: bool = False, below: bool = False) -> None:
        self._line = self._line[: self._row_start() if whole_row else self._at]
        if below:
            self._below.clear()

    def _drop_the_oldest(self) -> None:
        while len(self._above) > MAX_LINES or self._size > MAX_CHARACTERS:
            self._size -= len(self._above.popleft())

    def _row_start(self) -> int:
        # A cursor that has just filled a row is still on it.
        at_end = self._at > 0 and self._at >= len(self._line)
        return (self._at - at_end) // self.columns * self.columns

    def _touch(self) -> None:
        if self._first_unread is None or self._number < self._first_unread:
            self._first_unread = self._number

    def _from(self, index: int) -> list[str]:
        lines = [*islice(self._above, index, None), self._line, *reversed(self._below)]
        return lines if lines[-1] else lines[:-1]
