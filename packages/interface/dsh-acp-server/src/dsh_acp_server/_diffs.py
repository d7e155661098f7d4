"""A unified diff, as the old and new text that an editor wants."""

import re
from typing import NamedTuple

_HUNK = re.compile(r"^@@ -\d+(?:,\d+)? \+(\d+)(?:,\d+)? @@\n", re.MULTILINE)
_NO_NEWLINE = "\n\\ No newline at end of file\n"


class Hunk(NamedTuple):
    line: int
    """The first that differs, in the new file."""
    old: str
    new: str


class Diff(NamedTuple):
    path: str
    is_new: bool
    hunks: list[Hunk]
    is_cut: bool


def parse_diff(text: str) -> Diff | None:
    header, *parts = _HUNK.split(text)
    before, found, path = header.partition("\n+++ ")
    if not (found and before.startswith("--- ") and parts):
        return None
    hunks = [_hunk(int(start), body) for start, body in zip(parts[::2], parts[1::2], strict=True)]
    last_line = text.removesuffix("\n").rpartition("\n")[2]
    is_cut = last_line.startswith("\\") and not text.endswith(_NO_NEWLINE)
    return Diff(path.removesuffix("\n"), before == "--- /dev/null", hunks, is_cut)


def _hunk(start: int, body: str) -> Hunk:
    lines = re.findall(f"([ +-])([^\n]*)(?:{re.escape(_NO_NEWLINE)}|(\n))|[^\n]*\n", body)
    old = "".join(text + ending for sign, text, ending in lines if sign != "+")
    new = "".join(text + ending for sign, text, ending in lines if sign != "-")
    unchanged = next((index for index, line in enumerate(lines) if line[0] != " "), 0)
    return Hunk(max(start + unchanged, 1), old, new)
