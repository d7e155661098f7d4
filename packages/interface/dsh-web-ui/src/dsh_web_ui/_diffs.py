"""A unified diff, as files and as numbered, coloured lines."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from dsh_command import printable
from dsh_web_ui._colours import code_lines, lexer_for
from dsh_web_ui._nodes import Node
from dsh_web_ui._outbox import Update

_HUNK = re.compile(r"@@ -(\d{1,12})(?:,\d+)? \+(\d{1,12})")
_NOTES = {
    "new file": "new",
    "deleted file": "deleted",
    "Binary files": "binary or very large",
    "old mode": "mode changed",
}
_LONGEST_LINE = 2000


class Line(NamedTuple):
    sign: str
    """`+`, `-`, a space, or `@` for a line that is about the diff."""
    old: int | None
    new: int | None
    text: str


class FileDiff(NamedTuple):
    path: str
    note: str
    added: int
    removed: int
    hunks: str


def files_of(diff: str) -> list[FileDiff]:
    """From git's output. Of two diffs of one file, the first counts."""
    files: dict[str, FileDiff] = {}
    for section in f"\n{diff}".split("\ndiff --git ")[1:]:
        heading, mark, hunks = section.partition("\n@@ ")
        names, *facts = heading.split("\n")
        path = names[len(names) // 2 + 1 :].replace("b/", "", 1)  # `a/PATH b/PATH`
        notes = [note for fact in facts for start, note in _NOTES.items() if fact.startswith(start)]
        for fact in facts:
            if fact.startswith("rename to "):
                path = fact.removeprefix("rename to ")
            elif fact.startswith("rename from "):
                notes.append(f"moved from {_unquoted(fact.removeprefix('rename from '))}")
        path = _unquoted(path)
        counts = hunks.count("\n+"), hunks.count("\n-")
        files.setdefault(path, FileDiff(path, ", ".join(notes), *counts, mark[1:] + hunks))
    return list(files.values())


def _unquoted(path: str) -> str:
    """git writes a name with a quote, a backslash or a control as a string of C."""
    if not (path.startswith('"') and path.endswith('"')):
        return path
    return path[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def lines_of(hunks: str) -> Iterator[Line]:
    old = new = 0
    for line in hunks.removesuffix("\n").split("\n") if hunks else ():
        sign, text = line[:1] or " ", line[1:]
        if found := _HUNK.match(line):
            old, new = int(found[1]), int(found[2])
        if sign in "+- ":
            yield Line(sign, None if sign == "+" else old, None if sign == "-" else new, text)
            old, new = old + (sign != "+"), new + (sign != "-")
        else:
            yield Line("@", None, None, line)


def coloured(lines: list[Line], path: str) -> list[Update]:
    """Each side is coloured by itself, so that a string on one cannot run into the other."""
    lexer = lexer_for(file=path.rpartition("/")[2])
    texts = [_shown(line.text) for line in lines]
    nodes: list[list[Node]] = [[text] for text in texts]
    for side in ("- ", "+ "):
        rows = [index for index, line in enumerate(lines) if line.sign in side]
        code = "\n".join(texts[index] for index in rows)
        for index, drawn in zip(rows, code_lines(code, lexer), strict=False):
            nodes[index] = drawn
    return [
        {"sign": line.sign, "old": line.old, "new": line.new, "nodes": drawn}
        for line, drawn in zip(lines, nodes, strict=True)
    ]


def _shown(text: str) -> str:
    more = f"… and {len(text) - _LONGEST_LINE:,} more characters" if text[_LONGEST_LINE:] else ""
    return printable(text[:_LONGEST_LINE].removesuffix("\r")) + more
