"""Where the grammar may read a script otherwise than bash does. Each check finds such a place."""

import re

from tree_sitter import Node

from dsh_bash_syntax._words import text_of

_SPACE = re.compile(rb"(?:[ \t\n]|\\\n)*+")
_SPACE_IN_A_LINE = re.compile(rb"(?:[ \t]|\\\n)*+")
_GOES_ON = re.compile(rb"(?:\\\n)++[^ \t\n]")
_ONE_LINE = (
    *("command", "declaration_command", "unset_command", "variable_assignments"),
    *("file_redirect", "herestring_redirect", "redirected_statement", "negated_command"),
)
_NO_SPACE = ("concatenation", "variable_assignment", "simple_expansion")
_OWN_TEXT = ("string", "heredoc_body", "expansion")
_DELIMITER = re.compile(r"""(['"]?)([\w.-]+)\1|\\([\w.-]+)""")
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_SUBSTITUTIONS = ("command_substitution", "arithmetic_expansion", "expansion")


def is_misread(node: Node, source: bytes, in_expansion: bool) -> bool:
    if node.type not in _OWN_TEXT and not _has_only_space_between(node, source):
        return True
    match node.type:
        case "word" if not in_expansion:
            return bool(re.search(r"""[ \t\n;&|<>()'"\\]|\$[\w{@*]""", _unescaped(node)))
        case "comment":
            end = node.start_byte
            while source.endswith(b"\\\n", 0, end):
                end -= 2
            before = source[max(end - 2, 0) : end]
            return before[-1:] not in b" \t\n;&|(" or before[-2:-1] == b"\\"
        case "ansi_c_string":
            return "'" in _ESCAPE.sub("", text_of(node)[2:-1]) or _unescaped(node)[-1] != "'"
        case "heredoc_redirect":
            return not _ends_as_in_bash(node, source) or _may_lose_a_semicolon(node, source)
        case "file_redirect" | "herestring_redirect" | "variable_assignment":
            return any(_GOES_ON.match(source, child.end_byte) for child in node.children)
        case "test_command" if not text_of(node).startswith("[["):
            return _has_operators(node, source)
        case "regex" | "extglob_pattern":
            return bool(re.search(r"""[\n;&'"]|[<>]\(""", _unescaped(node)))
        case _:
            return False


def unread_text(node: Node, in_expansion: bool) -> str:
    """The text in which bash looks for substitutions, less those that the grammar found."""
    if node.type == "heredoc_body" and node.parent and is_literal(node.parent):
        return ""
    if node.type in _OWN_TEXT:
        source, pieces, done = node.text or b"", [], 0
        for child in node.children:
            if child.type in _SUBSTITUTIONS or child.type in ("string", "concatenation"):
                pieces.append(source[done : child.start_byte - node.start_byte])
                done = child.end_byte - node.start_byte
        return _plain(b" ".join([*pieces, source[done:]]).decode(errors="replace"))
    # Single quotes do not always protect inside `${...}`.
    is_quoted = node.type in ("raw_string", "ansi_c_string", "comment", "heredoc_content")
    if node.children or not node.is_named or (is_quoted and not in_expansion):
        return ""
    return _plain(text_of(node))


def is_literal(heredoc: Node) -> bool:
    starts = (child for child in heredoc.children if child.type == "heredoc_start")
    return any(text_of(start)[:1] in "'\"\\" for start in starts)


def _plain(text: str) -> str:
    return _ESCAPE.sub(lambda found: "" if found[0] == "\\\n" else "_", text)


def _unescaped(node: Node) -> str:
    return _plain(text_of(node))


def _has_only_space_between(node: Node, source: bytes) -> bool:
    if not (children := node.children) and node.type != "program":
        return True
    start, end = (0, len(source)) if node.type == "program" else node.byte_range
    space = _SPACE_IN_A_LINE if node.type in _ONE_LINE else _SPACE
    starts = [start, *(child.end_byte for child in children)]
    ends = [*(child.start_byte for child in children), end]
    if node.type in _NO_SPACE:
        return starts == ends
    return all(space.fullmatch(source, *gap) for gap in zip(starts, ends, strict=True))


def _ends_as_in_bash(heredoc: Node, source: bytes) -> bool:
    parts = {child.type: child for child in heredoc.children}
    start, body, end = (parts.get(f"heredoc_{name}") for name in ("start", "body", "end"))
    if not (start and body and end and (named := _DELIMITER.fullmatch(text_of(start)))):
        return False
    first = source.find(b"\n", start.end_byte)
    opening = source[start.end_byte : first]
    if b"<<" in opening or opening[:1] not in b" \t" or source[first : body.start_byte].strip():
        return False
    text = source[first + 1 : end.end_byte].decode(errors="replace")
    if not is_literal(heredoc):
        text = _plain(text)
    lines = [line.lstrip("\t") if "<<-" in parts else line for line in text.split("\n")]
    delimiter = named[2] or named[3]
    is_whole_line = source[end.end_byte : end.end_byte + 1] in b"\n"
    return is_whole_line and lines[-1] == delimiter and delimiter not in lines[:-1]


def _may_lose_a_semicolon(heredoc: Node, source: bytes) -> bool:
    """Inside `$(...)`, bash 5.2 can join the two commands that follow a here-document."""
    outer = heredoc.parent
    while outer and outer.type not in ("command_substitution", "process_substitution"):
        outer = outer.parent
    return outer is not None and b";" in source[heredoc.end_byte : outer.end_byte]


def _has_operators(test: Node, source: bytes) -> bool:
    """To bash, `[` is a program like any other, so these end its arguments."""
    pending, done, outside = [test], test.start_byte, []
    while pending:
        node = pending.pop()
        if node.type in (*_SUBSTITUTIONS, "string", "raw_string"):
            outside.append(source[done : node.start_byte])
            done = node.end_byte
        else:
            pending += reversed(node.children)
    text = b" ".join([*outside, source[done : test.end_byte]]).decode(errors="replace")
    return bool(re.search(r"[\n;&|<>()]", _plain(text)))
