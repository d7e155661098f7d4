"""Colours for source code, and for what a command prints."""

from functools import cache, lru_cache
from itertools import groupby
from typing import TYPE_CHECKING

from dsh_command import printable
from dsh_web_ui._nodes import Node, element

if TYPE_CHECKING:
    from pygments.lexer import Lexer
    from rich.color import Color
    from rich.text import Text

# Some lexers take quadratic time on a long line, and every session waits for them.
_MOST_HIGHLIGHTED, _LONGEST_LINE = 60_000, 1000
_CLASSES = {
    "Token.Comment": "comment",
    "Token.Keyword": "keyword",
    "Token.Operator.Word": "keyword",
    "Token.Literal.String": "string",
    "Token.Literal": "number",
    "Token.Name.Function": "name",
    "Token.Name.Class": "name",
    "Token.Name.Tag": "name",
    "Token.Name.Decorator": "name",
    "Token.Name.Builtin": "number",
    "Token.Generic.Inserted": "string",
    "Token.Generic.Deleted": "keyword",
    "Token.Generic.Heading": "name",
    "Token.Generic.Subheading": "name",
}


@lru_cache(maxsize=256)
def lexer_for(*, language: str = "", file: str = "") -> "Lexer | None":
    from pygments import lexers
    from pygments.util import ClassNotFound

    try:
        return lexers.get_lexer_for_filename(file) if file else lexers.get_lexer_by_name(language)
    except ClassNotFound:
        return None


def code_lines(code: str, lexer: "Lexer | None") -> list[list[Node]]:
    """The nodes of each line. Their text is exactly that of `code`."""
    plain = code.split("\n")
    if lexer and len(code) <= _MOST_HIGHLIGHTED and max(map(len, plain)) <= _LONGEST_LINE:
        tokens = [
            (_class(kind), text) for _, kind, text in lexer.get_tokens_unprocessed(f"{code}\n")
        ]
        if "".join(text for _, text in tokens) == f"{code}\n":  # A few lexers drop or add text.
            return _lines(tokens)[:-1]
    return [[line] if line else [] for line in plain]


@cache
def _class(kind: object) -> str:
    return next((name for start, name in _CLASSES.items() if str(kind).startswith(start)), "")


def _lines(tokens: list[tuple[str, str]]) -> list[list[Node]]:
    lines: list[list[Node]] = [[]]
    for name, run in groupby(tokens, key=lambda token: token[0]):
        for number, piece in enumerate("".join(text for _, text in run).split("\n")):
            if number:
                lines.append([])
            if piece:
                lines[-1].append(element("span", [piece], className=name) if name else piece)
    return lines


def terminal_nodes(output: str) -> list[Node]:
    """With its colours, and with only the last frame of a line that was drawn again."""
    if "\x1b" not in output and "\r" not in output:
        return [printable(output)]
    from rich.ansi import AnsiDecoder

    decoder, nodes = AnsiDecoder(), list[Node]()
    for line in output.split("\n"):
        frame = line.rstrip("\r").rpartition("\r")[2]
        more = "…" if frame[4 * _LONGEST_LINE :] else ""
        nodes += [*_styled(decoder.decode_line(frame[: 4 * _LONGEST_LINE])), f"{more}\n"]
    nodes[-1] = more
    return nodes


def _styled(line: "Text") -> list[Node]:
    nodes, end = list[Node](), 0
    for start, stop, style in line.spans:
        if not isinstance(style, str):
            look = {"color": _css(style.color), "fontWeight": "bold" if style.bold else ""}
            piece = element("span", [printable(line.plain[start:stop])], style=look)
            nodes += [printable(line.plain[end:start]), piece]
            end = stop
    return [*nodes, printable(line.plain[end:])]


def _css(colour: "Color | None") -> str:
    """The first sixteen follow the page's theme, so that they can be read on either ground."""
    if colour is None or colour.is_default:
        return ""
    if colour.number is not None and colour.number < 16:
        return f"var(--ansi-{colour.number % 8})"
    return f"color-mix(in srgb, {colour.get_truecolor().hex} 70%, var(--text))"
