"""Markdown as nodes: CommonMark with tables, task lists and bare links, and no raw HTML."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from dsh_web_ui._colours import code_lines, lexer_for
from dsh_web_ui._nodes import Element, Node, element, link

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

# Past any of these, the text is shown as it was written.
_MOST_CHARACTERS, _MOST_TOKENS, _DEEPEST = 500_000, 200_000, 40
_MOST_STEPS, _MOST_IN_LINKS = 200_000, 2_000_000
_SHORT_BLOCK = 4000


@cache
def _parser() -> "MarkdownIt":
    from linkify_it import LinkifyIt  # type: ignore[import-untyped]
    from markdown_it import MarkdownIt

    parser = MarkdownIt("gfm-like", {"html": False, "tasklists": True, "maxNesting": _DEEPEST + 2})
    # Many names of files, such as setup.py and README.md, are also those of hosts.
    parser.linkify = LinkifyIt(options={"fuzzy_link": False, "fuzzy_email": False})
    parser.block.ruler.before("table", "budget", _spend)
    parser.inline.ruler.before("text", "budget", _spend)
    return parser


def _spend(state: "StateBlock | StateInline", *_: object) -> bool:
    """A rule that matches nothing. A bracket can cost 40 steps, and a short table 65,000 cells."""
    state.env["steps"] = state.env.get("steps", 0) + 1
    if state.env["steps"] > _MOST_STEPS or len(state.tokens) > _MOST_TOKENS:
        raise OverflowError
    return False


def markdown_nodes(text: str) -> list[Node]:
    return _blocks(text, _parse(text))


def with_links(text: str) -> list[Node]:
    """Plain text, in which addresses can be followed."""
    nodes, end = list[Node](), 0
    finder = _parser().linkify
    for found in (finder.match(text) if finder and len(text) <= _SHORT_BLOCK else None) or ():
        nodes += [text[end : found.index], link(found.url, [found.raw])]
        end = found.last_index
    return [*nodes, text[end:]]


def _parse(text: str) -> "list[Token] | None":
    if len(text) > _MOST_CHARACTERS:
        return None
    try:
        tokens = _parser().parse(text)
    except OverflowError:
        return None
    every = [each for token in tokens for each in (token, *(token.children or ()))]
    # Each use of a reference repeats its address.
    in_links = sum(len(str(value)) for each in every for value in each.attrs.values())
    is_too_much = len(tokens) > _MOST_TOKENS or in_links > _MOST_IN_LINKS
    return None if is_too_much or any(each.level > _DEEPEST for each in every) else tokens


def _blocks(text: str, tokens: "Sequence[Token] | None") -> list[Node]:
    return [element("p", [text], className="plain")] if tokens is None else _tree(tokens)


def _tree(tokens: "Sequence[Token]") -> list[Node]:
    open_lists: list[list[Node]] = [[]]
    for token in tokens:
        if token.hidden:  # The paragraphs of a tight list.
            continue
        if token.nesting > 0:
            open_lists[-1].append(opened := _container(token))
            open_lists.append(opened[2])
        elif token.nesting < 0:
            open_lists.pop()
        else:
            open_lists[-1] += _leaf(token)
    return open_lists[0]


def _container(token: "Token") -> Element:
    match token.tag, token.attrs:
        case "a", {"href": str(address)}:
            return link(address)
        case "ol", {"start": start}:
            return element("ol", start=start)
        case "th" | "td", {"style": str(style)}:
            return element(token.tag, style={"textAlign": style.partition(":")[2]})
        case "li", _ if "checked" in token.meta:
            return element(
                "li", [element("input", checked=token.meta["checked"])], className="task"
            )
    return element(token.tag)


def _leaf(token: "Token") -> Iterator[Node]:
    match token.type:
        case "inline":
            yield from _tree(token.children or ())
        case "fence" | "code_block":
            yield _code(token.content.removesuffix("\n"), next(iter(token.info.split()), ""))
        case "code_inline":
            yield element("code", [token.content])
        case "image":  # Loading it would tell its host whatever the model put in the address.
            words = "".join(_words(token.children or ()))
            yield link(str(token.attrs["src"]), [f"Image: {words}" if words else "Image"])
        case "softbreak":
            yield "\n"
        case "hardbreak" | "hr":
            yield element(token.tag)
        case _:
            yield token.content


def _words(tokens: "Sequence[Token]") -> Iterator[str]:
    for token in tokens:
        yield from _words(token.children) if token.children else [token.content]


def _code(code: str, language: str) -> Element:
    lines = code_lines(code, lexer_for(language=language[:40]) if language else None)
    nodes = [node for line in lines for node in (*line, "\n")]
    return element("pre", [element("code", nodes[:-1])])


class Drawn(NamedTuple):
    """How a growing answer has changed."""

    done: list[Node]
    """More blocks that later text cannot change."""
    open: list[Node] | None
    """The blocks after those, anew. `None` leaves them, and the text after them, as they are."""
    raw: str
    """More text to show as it was written, after the open blocks."""


class Stream:
    """An answer that is arriving. Its cost is linear in its length.

    A finished block is parsed no more. A long open one is parsed only each time that it has grown
    by a fifth, and meanwhile its new text is shown raw.
    """

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._size = self._parsed_size = 0

    def add(self, text: str) -> Drawn:
        self._pieces.append(text)
        self._size += len(text)
        if self._parsed_size > _SHORT_BLOCK and self._size < 1.2 * self._parsed_size:
            return Drawn([], None, text)
        source = "".join(self._pieces)
        tokens = _parse(source)
        at, cut = _last_start(source, tokens or ())
        rest = source[cut:]
        self._pieces, self._size = [rest], len(rest)
        self._parsed_size = self._size
        if tokens is None:
            return Drawn([], _blocks(source, None), "")
        return Drawn(_tree(tokens[:at]), _tree(tokens[at:]), "")


def _last_start(source: str, tokens: "Sequence[Token]") -> tuple[int, int]:
    """The token and the character at which the last block with a whole first line starts."""
    lines = source.split("\n")
    if "\r" not in source.replace("\r\n", ""):  # The parser would count such a line, too.
        for index in reversed(range(len(tokens))):
            token = tokens[index]
            if token.level == 0 and token.map and token.map[0] < len(lines) - 1:
                return index, sum(len(line) + 1 for line in lines[: token.map[0]])
    return 0, 0
