"""Cuts Markdown that is still arriving into pieces that later text cannot change.

Each piece is drawn once, and none is large, so an answer costs time in line with its length.
"""

import re
from typing import NamedTuple

MAX_PIECE = 4000
_FENCE = re.compile(r"( *)(`{3,}(?=[^`]*$)|~{3,})(.*)")
_ITEM = re.compile(r"([-*+]|\d{1,9}[.)]) ")
_TABLE_RULE = re.compile(r"[ |:]*-[ |:-]*\|[ |:-]*$")


class Piece(NamedTuple):
    text: str
    language: str | None
    """`None` for prose. Code comes without its fences."""
    spaced: bool
    """Whether a blank line goes before it."""


class Blocks:
    def __init__(self) -> None:
        self._partial = ""
        self._lines: list[str] = []
        self._size = 0
        self._fence: re.Match[str] | None = None
        self._spaced = True
        self._done: list[Piece] = []

    def feed(self, text: str) -> list[Piece]:
        """The pieces that `text` completes."""
        for start in range(0, len(text), MAX_PIECE):
            *lines, self._partial = (self._partial + text[start : start + MAX_PIECE]).split("\n")
            for line in lines:
                self._add(line.removesuffix("\r"))
            if len(self._partial) > MAX_PIECE:
                cut = self._partial.rfind(" ") + 1 or len(self._partial)
                self._lines.append(self._partial[:cut])
                self._partial = self._partial[cut:]
                self._cut()
        done, self._done = self._done, []
        return done

    def finish(self) -> list[Piece]:
        if self._partial:
            self._add(self._partial)
        self._cut()
        return self._done

    def unfinished(self) -> Piece:
        text = "\n".join([*self._lines, self._partial]).rstrip()
        return Piece(text, self._fence[3].strip() if self._fence else None, self._spaced)

    def _add(self, line: str) -> None:
        fence, opened = _FENCE.match(line), self._fence
        if opened and not (fence and fence[2].startswith(opened[2]) and not fence[3].strip()):
            self._keep(line.removeprefix(opened[1]))
        elif fence or not line.strip():
            self._cut()
            self._fence, self._spaced = None if opened else fence, True
        else:
            if _ITEM.match(line):
                self._cut()
            self._keep(line)

    def _keep(self, line: str) -> None:
        if self._size > MAX_PIECE:
            heading = self._lines[:2]
            self._cut()
            if not self._fence and _TABLE_RULE.match(heading[-1][:500]):
                self._lines = heading
        self._lines.append(line)
        self._size += len(line) + 1

    def _cut(self) -> None:
        if self._lines:
            language = self._fence[3].strip() if self._fence else None
            self._done.append(Piece("\n".join(self._lines), language, self._spaced))
            self._lines, self._size, self._spaced = [], 0, False
