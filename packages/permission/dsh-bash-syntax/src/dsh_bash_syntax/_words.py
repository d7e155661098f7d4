"""From the nodes of a command to the words that its program gets."""

import re
from collections.abc import Iterable
from itertools import pairwise

from tree_sitter import Node

from dsh_bash_syntax._values import SOME_TEXT, SOME_WORDS

_EXPANSIONS = ("simple_expansion", "expansion", "command_substitution", "arithmetic_expansion")
_BARE = ("word", "number", "variable_name", "brace_expression", "==", "=", "+=", "$")
_JOINED = ("command_name", "concatenation", "variable_assignment")
_UNQUOTED = re.compile(r"\\(.)|([*?])|(\[)", re.DOTALL)
_QUOTED = re.compile(r'\\([$`"\\\n])')
_C_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", "'": "'", '"': '"'}


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def words_of(nodes: Iterable[Node], source: bytes) -> list[str]:
    """The grammar splits a word at a continued line, where bash does not."""
    groups: list[list[Node]] = []
    end = None
    for node in nodes:
        if end is None or source[end : node.start_byte].replace(b"\\\n", b""):
            groups.append([])
        groups[-1] += _pieces(node)
        end = node.end_byte
    return [_word(group) for group in groups]


def _pieces(node: Node) -> list[Node]:
    if node.type in _JOINED:
        return [piece for child in node.children for piece in _pieces(child)]
    return [node]


def _word(pieces: list[Node]) -> str:
    bare = "".join(text_of(piece) for piece in pieces if piece.type in _BARE)
    inside_braces = bare.partition("{")[2].rpartition("}")[0]
    if "," in inside_braces or ".." in inside_braces:
        return SOME_WORDS
    if any(text_of(piece).endswith("$") and piece.type in _BARE for piece, _ in pairwise(pieces)):
        return SOME_WORDS  # A translated string, or an expansion that the grammar missed.
    word = "".join(_piece(piece, "]" in bare) for piece in pieces)
    # What stood between brackets is one character of a file's name.
    before, bracket, rest = word.partition("\x02")
    return f"{before}{SOME_TEXT}{rest.rpartition(']')[2]}" if bracket else word


def _piece(node: Node, has_bracket: bool) -> str:
    def unquoted(found: re.Match[str]) -> str:
        if found[3]:
            return "\x02" if has_bracket else "["
        return SOME_TEXT if found[2] else found[1].strip("\n")

    text = text_of(node)
    if node.type in _BARE:
        return _UNQUOTED.sub(unquoted, text)
    match node.type:
        case "raw_string":
            return text[1:-1]
        case "ansi_c_string":
            return re.sub(r"(?s)\\(?:([nt\\'\"])|.*)", _c_escape, text[2:-1])
        case "string":
            return _string(node)
        case "process_substitution":
            return f"/dev/fd/{SOME_TEXT}"
        case _:
            return SOME_WORDS


def _c_escape(found: re.Match[str]) -> str:
    return _C_ESCAPES.get(found[1], SOME_TEXT)


def _string(node: Node) -> str:
    source, start = node.text or b"", node.start_byte
    pieces, done = [], 1
    for child in node.children:
        if child.type in _EXPANSIONS:
            # The grammar counts the spaces before an expansion as part of it.
            inner = child.text or b""
            begins = child.end_byte - len(inner.lstrip()) - start
            is_list = child.type.endswith("expansion") and b"@" in inner
            pieces += [_unescaped(source[done:begins]), SOME_WORDS if is_list else SOME_TEXT]
            done = child.end_byte - start
    return "".join([*pieces, _unescaped(source[done:-1])])


def _unescaped(quoted: bytes) -> str:
    def plain(found: re.Match[str]) -> str:
        return SOME_WORDS if found[1] is None else found[1].strip("\n")

    return re.sub(rf"{_QUOTED.pattern}|\$[\w{{@*\[\\]", plain, quoted.decode(errors="replace"))
