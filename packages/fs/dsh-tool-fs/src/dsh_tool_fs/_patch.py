"""The patch format that OpenAI's models write."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

MAX_FILES = 200
MAX_HUNKS = 2000
"""Each may cost a search of its whole file."""

_HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File:(.*)")
_NUMBERED = re.compile(r"@@ -(\d{1,9})[\d,]* \+[\d,]+ @@")
_MOVE = "*** Move to:"
_HEREDOC = re.compile(r"(?:apply_patch\s*)?<<-?\s*['\"]?(\w+)['\"]?")
_HEADERS = '"*** Add File: PATH", "*** Update File: PATH" or "*** Delete File: PATH"'


@dataclass
class Hunk:
    anchors: list[str] = field(default_factory=list)
    """Lines that come before it in the file, in order."""
    lines: list[str] = field(default_factory=list)
    """Each starts with a space, a plus or a minus."""
    at_end: bool = False
    line: int | None = None
    """Where the header of a unified diff says that it starts, from 0."""

    def side(self, sign: Literal["-", "+"]) -> list[str]:
        return [line[1:] for line in self.lines if line[0] in (" ", sign)]


@dataclass
class Section:
    action: str
    """`Add`, `Update` or `Delete`."""
    path: str
    destination: str | None = None
    hunks: list[Hunk] = field(default_factory=list)

    def text(self, sign: Literal["-", "+"]) -> str:
        return "".join(f"{line}\n" for hunk in self.hunks for line in hunk.side(sign))


@lru_cache(maxsize=1)  # Each policy asks what the same call would change.
def parse_patch(text: str) -> list[Section]:
    """Raises `ValueError`, which names the line. The result is shared, so do not change it."""
    lines = re.split(r"\r?\n", text.strip().removeprefix("\ufeff"))
    if (wrapped := _HEREDOC.fullmatch(lines[0].strip())) and lines[-1].strip() == wrapped[1]:
        lines = lines[1:-1]
    if not lines or lines[0].strip() != "*** Begin Patch":
        raise ValueError('the first line must be "*** Begin Patch"')
    if lines[-1].strip() != "*** End Patch":
        raise ValueError('the last line must be "*** End Patch"')
    if sum(line.startswith("@@") for line in lines) > MAX_HUNKS:
        raise ValueError(f"a patch has at most {MAX_HUNKS:,} lines of @@. Send the rest in another")
    sections: list[Section] = []
    for number, line in enumerate(lines[1:-1], 2):
        try:
            _take(line, sections)
        except ValueError as error:
            raise ValueError(f"line {number}, {line[:100]!r}: {error}") from None
    if not sections:
        raise ValueError(f"it changes nothing. Start each file with {_HEADERS}")
    for section in sections:
        _finish(section)
    return sections


def _take(line: str, sections: list[Section]) -> None:
    section = sections[-1] if sections else None
    # In an update, a line that starts with a space is context, whatever follows.
    bare = line.rstrip() if section and section.action == "Update" else line.strip()
    if header := _HEADER.fullmatch(bare):
        if len(sections) == MAX_FILES:
            raise ValueError(f"a patch has at most {MAX_FILES} files. Send the rest in another")
        sections.append(Section(header[1], _path(header[2])))
    elif section is None or section.action == "Delete":
        if bare:
            raise ValueError(f"expected {_HEADERS}")
    elif section.action == "Add":
        if line and not line.startswith("+"):
            raise ValueError("each line of a new file starts with +")
        section.hunks = section.hunks or [Hunk()]
        section.hunks[0].lines.append(line)
    elif bare.startswith(_MOVE) and not (section.hunks or section.destination):
        section.destination = _path(bare.removeprefix(_MOVE))
    else:
        _take_into_hunk(line, section.hunks)


def _take_into_hunk(line: str, hunks: list[Hunk]) -> None:
    if line.startswith("@@"):
        if not hunks or any(hunks[-1].lines):
            hunks.append(Hunk())
        hunks[-1].lines.clear()
        if numbered := _NUMBERED.match(line):
            hunks[-1].line = max(int(numbered[1]) - 1, 0)
        rest = line[numbered.end() if numbered else 2 :].rstrip().removeprefix(" ")
        if rest.strip() not in ("", "@@"):
            hunks[-1].anchors.append(rest)
    elif line.rstrip() == "*** End of File" and hunks and hunks[-1].lines:
        hunks[-1].at_end = True
    elif line[:1] not in ("", " ", "+", "-"):
        raise ValueError("each line of a hunk starts with a space, + or -")
    elif hunks and hunks[-1].at_end:
        if line.strip():
            raise ValueError('after "*** End of File" comes @@ or another file')
    else:
        hunks += [] if hunks else [Hunk()]
        hunks[-1].lines.append(line)


def _finish(section: Section) -> None:
    """An empty line is a blank one that lost its sign, unless it only sets sections apart."""
    for hunk in section.hunks:
        while hunk.lines and not hunk.lines[-1]:
            hunk.lines.pop()
        hunk.lines = [line or ("+" if section.action == "Add" else " ") for line in hunk.lines]
    section.hunks = [hunk for hunk in section.hunks if hunk.lines]
    if section.action == "Update" and not (section.hunks or section.destination):
        raise ValueError(f"the update of {section.path} has no hunk")


def _path(text: str) -> str:
    if not (path := text.strip()):
        raise ValueError("the path is missing")
    return path
