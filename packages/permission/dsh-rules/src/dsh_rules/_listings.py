"""A result of `grep`, taken apart by file."""

import json
import re
from typing import NamedTuple

from dsh_kernel import DshError

_ENTRIES = {
    "content": re.compile(r"(?s:(.+?))(?:\nLine \d+[:-] [^\n]*)+(?:\n\n|\Z)"),
    "files": re.compile(r"(?!No matches found$)([^(\n][^\n]*)(?:\n|\Z)", re.MULTILINE),
    "count": re.compile(r"([^(\n][^\n]*):\d+(?:\n|\Z)"),
}
_NOTES = re.compile(r"(No matches found)?(\s*\([^\n]*\))*")


class Listing(NamedTuple):
    entries: list[tuple[str, str]]
    """Each file's path, and its part of the text."""
    notes: str

    @classmethod
    def of(cls, text: str, mode: object) -> "Listing":
        """Raises `DENIED` if it is not as expected."""
        entry, entries, done = _ENTRIES.get(str(mode), _ENTRIES["content"]), [], 0
        while found := entry.match(text, done):
            is_quoted = entry is not _ENTRIES["content"] and found[1].startswith('"')
            entries.append((json.loads(found[1]) if is_quoted else found[1], found[0]))
            done = found.end()
        if not _NOTES.fullmatch(text, done):
            message = "the result is withheld: the rules on reading cannot tell its files apart"
            raise DshError("DENIED", message)
        # The file with all of a long result would hold the hidden lines too.
        notes = re.sub(r"(?m)^\((Showing [^.]*)\..*\)$", r"(\1. Narrow the search.)", text[done:])
        return cls(entries, notes.strip())
