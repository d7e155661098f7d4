"""Output for people. Text from a model, a file or a command never controls the terminal."""

import json
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, TextIO

Style = Literal["bold", "dim", "red", "green", "yellow", "cyan"]
_CODES: dict[Style, int] = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red", "@": "cyan"}

# C0 and C1 controls except tab and newline, and the marks that reorder what is displayed.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Controls are shown as escapes, not dropped, so that nothing can hide behind one."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int) -> str:
    line = printable(" ".join(text[: width * 20].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def paint(text: str, style: Style | None, stream: TextIO) -> str:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not stream.isatty()
    return text if plain or not style else f"\x1b[{_CODES[style]}m{text}\x1b[0m"


def note(text: str, style: Style | None = None) -> None:
    """A line on stderr, in place of the status line if there is one."""
    with suppress(OSError):  # The terminal may be gone, and the log must still be closed.
        erase = "\r\x1b[K" if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else ""
        print(erase + paint(printable(text), style, sys.stderr), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    cells = [[printable(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(paint(line.rstrip(), "bold" if row is cells[0] else None, sys.stdout))


def print_diff(diff: str, stream: TextIO) -> None:
    for line in printable(diff).split("\n"):
        is_heading = line.startswith(("diff ", "--- ", "+++ "))
        print(
            paint(line, "bold" if is_heading else _DIFF_STYLES.get(line[:1]), stream), file=stream
        )
