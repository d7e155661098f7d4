"""What output leaves on a terminal that is wide and tall enough for all of it.

A full emulator will not do: it wraps lines, and takes seconds for a megabyte.
"""

import re

_DRAWS = re.compile(r"[\x1b\x08]|\r(?!\n)")
_PIECE = (
    r"\x1b\[(?P<numbers>[0-?]{0,64})[ -/]{0,4}(?P<command>[@-~])"
    r"|\x1b[\]PX^_][^\x07\x1b\n]{0,4096}(?:\x07|\x1b\\)?"
    r"|\x1b[ -/]{0,4}[0-~]?"
    r"|(?P<move>[\r\n\x08])"
    r"|(?P<text>[^\x1b\r\n\x08]+)"
)
_MAX_COLUMN = 1000
"""How far the cursor can be sent past the end of a line."""
_SCREEN_ROWS = 200


def on_screen(output: str) -> str:
    """Without colours, and with only the last frame of whatever was redrawn."""
    if not _DRAWS.search(output):
        return output
    screen = _Screen(len(output))
    for piece in re.finditer(_PIECE, output):
        if piece["text"]:
            screen.write(piece["text"])
        elif piece["move"]:
            screen.move(piece["move"])
        elif piece["command"]:
            first = piece["numbers"].partition(";")[0]
            screen.obey(piece["command"], int(first) if first.isdecimal() else 0)
    return "\n".join("".join(row) for row in screen.rows)


class _Screen:
    def __init__(self, padding: int) -> None:
        self.rows: list[list[str]] = [[]]
        self._row = self._column = 0
        self._padding = padding + _MAX_COLUMN
        """How many spaces may still be made up, so that the text cannot far outgrow the output."""

    def write(self, text: str) -> None:
        row = self.rows[self._row]
        if gap := min(max(self._column - len(row), 0), self._padding):
            row += " " * gap
            self._padding -= gap
        self._column = min(self._column, len(row))
        row[self._column : self._column + len(text)] = text
        self._column += len(text)

    def move(self, character: str) -> None:
        self._column = max(self._column - 1, 0) if character == "\b" else 0
        if character == "\n":
            self._row += 1
            self.rows += [[]] * (self._row == len(self.rows))

    def obey(self, command: str, number: int) -> None:
        row, count = self.rows[self._row], number or 1
        if command in "AF":
            self._row = max(self._row - count, len(self.rows) - _SCREEN_ROWS, 0)
        elif command in "BE":
            self._row = min(self._row + count, len(self.rows) - 1)
        elif command in "CG":
            wanted = self._column + count if command == "C" else count - 1
            self._column = min(wanted, len(row) + _MAX_COLUMN)
        elif command == "D":
            self._column = max(self._column - count, 0)
        elif command == "K":
            self._erase(row, number)
        elif command == "J" and not number:
            # Clearing all of the screen would only scroll it away, so that is ignored.
            del row[self._column :], self.rows[self._row + 1 :]
        if command in "EF":
            self._column = 0

    def _erase(self, row: list[str], part: int) -> None:
        if part == 1 and self._column < min(len(row), _MAX_COLUMN):
            row[: self._column + 1] = " " * (self._column + 1)
        else:
            del row[0 if part else self._column :]
