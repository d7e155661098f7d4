"""Draws a piece of Markdown. rich is slow to import, so this is loaded at the first answer."""

import os
import re
from functools import lru_cache
from typing import ClassVar

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Heading, Markdown, MarkdownElement, TableElement
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme
from typing_extensions import override

from dsh_chat._blocks import Piece
from dsh_command import printable

# rich would drop `<T>` and `[1]: url`, and an entity could spell a mark that reorders text.
_PARSER = MarkdownIt("js-default").disable(["entity", "reference"])
_THEME = Theme({"markdown.code": "cyan", "markdown.h2": "bold", "markdown.h3": "bold"})
_MAX_TOKENS = 10_000
_STYLING = re.compile(r"\x1b\[[\d;]*m")
_PADDING = re.compile(r"(?<! ) +((?:\x1b\[0m)?)$")


class _Heading(Heading):
    LEVEL_ALIGN = dict.fromkeys(Heading.LEVEL_ALIGN, "left")


class _Table(TableElement):
    @override
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Prose(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "heading_open": _Heading,
        "table_open": _Table,
    }


# Made once: each `Markdown` builds a parser of its own, which takes longer than the drawing.
_PROSE = _Prose("", code_theme="ansi_dark", hyperlinks=False)


@lru_cache(maxsize=1)
def _console(width: int) -> Console:
    plain = bool(os.environ.get("NO_COLOR"))
    return Console(width=width, height=24, theme=_THEME, color_system=None if plain else "standard")


@lru_cache(maxsize=4)  # The unfinished piece is often the same as in the last frame.
def markdown_lines(piece: Piece, width: int) -> list[str]:
    console, text = _console(width), printable(piece.text)
    with console.capture() as captured:
        if piece.language is None:
            _PROSE.parsed = _PARSER.parse(text)
            # A table's short rows are filled out, so a few lines can make a million cells.
            console.print(_PROSE if len(_PROSE.parsed) <= _MAX_TOKENS else Text(text))
        else:
            # Not wrapped, so that a long line is still one line when it is copied.
            syntax = Syntax("", piece.language.partition(" ")[0] or "text", theme="ansi_dark")
            console.print(syntax.highlight(f"{text}\n"), soft_wrap=True, end="")
    lines = [_PADDING.sub(r"\1", line) for line in captured.get().removesuffix("\n").split("\n")]
    if piece.language is None:
        for end in (0, -1):
            while lines and not _STYLING.sub("", lines[end]).strip():
                del lines[end]
    else:
        lines = [f"  {line}" for line in lines]
    return [""] * piece.spaced + lines
