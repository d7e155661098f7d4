"""Walks a script's tree, and those of the scripts inside it."""

import re
from collections.abc import Sequence
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node

from dsh_bash_syntax._checks import is_literal, is_misread, unread_text
from dsh_bash_syntax._values import SOME_WORDS, Part, Redirect, Script, is_known, program_name
from dsh_bash_syntax._words import text_of, words_of
from dsh_bash_syntax._wrappers import inside
from dsh_bash_syntax.parsing import parse_cheaply

MAX_BYTES = 128 << 10
MAX_DEPTH = 12
MAX_PARTS = 1000
MAX_WORDS = 20_000
MAX_LEVELS = 200
MAX_HEREDOCS = 64

_UNREADABLE = "it is not bash that dsh can read"
_COMMANDS = ("command", "declaration_command", "unset_command")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_EFFECTS = (
    *("variable_assignment", "function_definition", "for_statement", "c_style_for_statement"),
    *("declaration_command", "arithmetic_expansion", "subscript", "(("),
)
_PLAIN = frozenset({
    *("program", "list", "pipeline", "command", "command_name", "concatenation", "word", "number"),
    *("string", "string_content", "raw_string", '"', ";", "&&", "||", "|"),
})  # fmt: skip
_KEYWORDS = frozenset({
    *("!", "{", "}", "[[", "]]", "case", "coproc", "do", "done", "elif", "else", "esac", "fi"),
    *("for", "function", "if", "select", "then", "until", "while"),
})  # fmt: skip
_HARMLESS_REDIRECT = re.compile(r"\d*(<|[<>]&[\d-]*$|&?>>?\s*/dev/null$)")
# bash runs what it finds in an array's index or a prompt, even in a value that was quoted.
_LATE_CODE = re.compile(r"\w\[[^\]\n]{0,80}(\$\(|`)|@P\}|\b(PROMPT_COMMAND|PS[0-4]|BASH_ENV)\+?=")
_BASH_ONLY = re.compile(r"""\$['"\[]|(?<!\$)\(\(|\[\[|&>""")


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


class Reading:
    def __init__(self) -> None:
        self._parts: list[Part] = []
        self._redirects: list[Redirect] = []
        self._doubts: list[str] = []
        self._has_effects = False
        self._is_plain = True
        self._bytes = self._words = 0

    def of(self, text: str) -> Script:
        self._read(text, 0)
        doubt = next(iter(self._doubts), None)
        is_plain = self._is_plain and not doubt
        return Script(tuple(self._parts), doubt, self._has_effects, is_plain, (*self._redirects,))

    def _read(self, text: str, depth: int) -> None:
        source = text.encode(errors="replace")
        self._bytes += len(source)
        if self._bytes > MAX_BYTES or depth > MAX_DEPTH or text.count("<<") > MAX_HEREDOCS:
            self._doubts.append("it is too long or too deeply nested")
            return
        if not is_known(text) or "\x02" in text:
            self._doubts.append("its script is made only when it runs")
            source = re.sub(rb"[\x00-\x02]", b"${_}", source)
        # The grammar loses the dash of `python - <<END`. To bash, the backslash changes nothing.
        source = re.sub(rb"(?<= )-(?= +<<)", rb"\\-", source)
        if (root := parse_cheaply(_language(), source)) is None:
            self._doubts.append("it has too many pipes, or is too tangled to read")
            return
        if root.has_error:
            self._doubts.append(_UNREADABLE)
        # The grammar hangs the redirections of `a | b >x y` on the pipeline, with b's argument.
        redirects: dict[int, list[Node]] = {}
        pending = [(root, 0, False)]
        while pending and len(self._parts) <= MAX_PARTS:
            node, level, in_expansion = pending.pop()
            if level > MAX_LEVELS:
                self._doubts.append("it is too deeply nested")
                return
            if node.type == "redirected_statement":
                self._hand_down(node, redirects)
            if self._visit(node, source, redirects.get(node.id, []), depth, in_expansion):
                # Asking a node for its parent takes as long as it has siblings.
                within = node.type == "expansion" or (in_expansion and node.type == "concatenation")
                pending += ((child, level + 1, within) for child in reversed(node.children))
        if pending:
            self._doubts.append("it has too many commands")

    def _visit(
        self, node: Node, source: bytes, redirects: list[Node], depth: int, in_expansion: bool
    ) -> bool:
        """Gives whether to go on to the node's children."""
        kind = node.type
        self._is_plain &= kind in _PLAIN
        self._has_effects |= kind in _EFFECTS or _changes_something(node)
        if is_misread(node, source, in_expansion):
            self._doubts.append(_UNREADABLE)
        if kind == "command_substitution" and (text := text_of(node).lstrip())[:1] != "$":
            if "`" in text[1:-1] or "\\" in text:
                self._doubts.append(_UNREADABLE)
            self._read(re.sub(r"\\([$`\\])", r"\1", text[1:-1]), depth + 1)
            return False
        unread = unread_text(node, in_expansion)
        if "`" in unread or "$(" in unread or "$[" in unread or kind == "``":
            self._doubts.append(_UNREADABLE)
            for quoted, bracketed in re.findall(r"`([^`]*)`|\$\(([^()]*)\)", unread)[:MAX_DEPTH]:
                self._read(quoted or bracketed, depth + 1)
        self._record(node, source, redirects, depth)
        return True

    def _record(self, node: Node, source: bytes, redirects: list[Node], depth: int) -> None:
        if (kind := node.type) in ("raw_string", "expansion", "variable_assignment"):
            if _LATE_CODE.search(text_of(node)):
                self._doubts.append("it holds text that bash may run later")
        elif kind in _COMMANDS:
            self._command(node, source, redirects, depth)
        elif kind == "file_redirect":
            if words := words_of(node.children_by_field_name("destination"), source):
                writes = not text_of(node).lstrip("0123456789").startswith("<")
                self._redirects.append(Redirect(words[0], writes))
        elif kind == "test_command":
            self._parts.append(Part((text_of(node.children[0]), SOME_WORDS)))

    def _hand_down(self, statement: Node, redirects: dict[int, list[Node]]) -> None:
        own = [child for child in statement.children if child.type in _REDIRECTS]
        own += redirects.get(statement.id, [])
        last = statement.child_by_field_name("body")
        while last and last.type in ("list", "pipeline", "negated_command"):
            last = last.children[-1]
        if last and last.type in (*_COMMANDS, "redirected_statement"):
            redirects[last.id] = own
        elif any(map(_arguments_after, own)):
            self._doubts.append(_UNREADABLE)

    def _command(self, node: Node, source: bytes, outer: list[Node], depth: int) -> None:
        nodes, redirects = [], []
        for child in (*node.children, *outer):
            if child.type in _REDIRECTS:
                redirects += [child, *(c for c in child.children if c.type in _REDIRECTS)]
                nodes += _arguments_after(child)
            elif nodes or child.type != "variable_assignment":
                nodes.append(child)
        words = words_of(nodes, source)
        if words and node.type != "command":
            words[0] = text_of(nodes[0])
        if words:
            self._run(words, _input_of(redirects, source), depth)

    def _run(self, words: Sequence[str], fed: str | None, depth: int) -> None:
        self._words += len(words)
        if depth > MAX_DEPTH or self._words > MAX_WORDS:
            self._doubts.append("it is too long or too deeply nested")
            return
        name = words[0]
        self._is_plain &= all(map(is_known, words))
        if SOME_WORDS in name or not is_known(program_name(name)):
            self._doubts.append("the name of a program is known only when it runs")
        if name in _KEYWORDS or re.match(r"\w+\+?=|\d+$|-", name):
            self._doubts.append(_UNREADABLE)
        inner = inside(words)
        # A program of the same name in some other directory may do anything.
        self._parts.append(Part(tuple(words), inner.only_wraps and "/" not in name))
        if inner.is_unclear or (inner.reads_input and fed is None):
            self._doubts.append(f"dsh cannot tell what {program_name(name)} will run")
        own = len(self._parts)
        for command in inner.commands:
            self._run(command, fed, depth + 1)
        if inner.is_guess:
            self._parts[own:] = (part._replace(is_guess=True) for part in self._parts[own:])
        for script in (*inner.scripts, *([fed] if inner.reads_input and fed else [])):
            if program_name(name) != "bash" and _BASH_ONLY.search(script):
                self._doubts.append("its script means something else to other shells than bash")
            self._read(script, depth + 1)


def _arguments_after(redirect: Node) -> list[Node]:
    if redirect.type == "file_redirect":
        closes = any(child.type in (">&-", "<&-") for child in redirect.children)
        return redirect.children_by_field_name("destination")[0 if closes else 1 :]
    inner = (child for child in redirect.children if child.type in _REDIRECTS)
    later = [argument for child in inner for argument in _arguments_after(child)]
    return [*redirect.children_by_field_name("argument"), *later]


def _changes_something(node: Node) -> bool:
    if node.type == "expansion":  # Beyond `${name}`, it can assign or evaluate.
        return not re.fullmatch(r"\s*\$\{\w+\}", text_of(node))
    if node.type != "file_redirect":
        return False
    end = min((each.start_byte for each in _arguments_after(node)), default=node.end_byte)
    text = (node.text or b"")[: end - node.start_byte].decode(errors="replace").strip()
    return not _HARMLESS_REDIRECT.match(text) or "/dev/tcp" in text or "/dev/udp" in text


def _input_of(redirects: Sequence[Node], source: bytes) -> str | None:
    """What a here-document or a here-string feeds the command, if that is its only input."""
    inputs = [each for each in redirects if text_of(each).lstrip("0123456789").startswith("<")]
    if len(inputs) != 1 or not text_of(fed := inputs[0]).startswith("<<"):
        return None
    if fed.type == "herestring_redirect":
        return " ".join(words_of(fed.children[1:], source))
    body = "".join(text_of(child) for child in fed.children if child.type == "heredoc_body")
    return body if is_literal(fed) or not re.search(r"[$`\\]", body) else None
