"""Text on its way into FTS5 and back out.

Its tokenizer splits at spaces and punctuation, which some scripts do not put between words. Each of
their characters is made a token of its own, so that a word of any length is found as a phrase.
"""

import re
from collections import Counter

from dsh_kernel import well_formed

OPEN, CLOSE, _GAP = "\x02", "\x03", "\x1f"
_QUERY_CHARACTERS, _QUERY_TERMS = 1000, 32
_MARKS_WEIGHED = 2000

_UNSPACED = re.compile(
    "(["
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
    "\u3005-\u3007\u3040-\u30ff\uff66-\uff9f"  # Japanese
    "\uac00-\ud7af"  # Korean, which joins particles to its words
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Chinese
    "]+)"
)
# Colours too, whose last letter would join the word that follows.
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f]")
_MARKED = re.compile(f"{OPEN}([^{CLOSE}]*)")
_TERM = re.compile(r'["“]([^"”]*)["”]?|([^\s"“]+)')


def indexed(text: str) -> str:
    text = _CONTROLS.sub(" ", text)
    if text.isascii():
        return text
    return _UNSPACED.sub(lambda run: _GAP.join(["", *run[0], ""]), well_formed(text))


def expression(query: str, *, prefix: bool, any_word: bool) -> str:
    """For MATCH. Every term is a string, so nothing in it is syntax. Empty if it has no word."""
    terms = (quoted or bare for quoted, bare in _TERM.findall(query[:_QUERY_CHARACTERS]))
    words = [indexed(term) for term in terms if any(map(str.isalnum, term))][:_QUERY_TERMS]
    strings = ['"{}"'.format(word.replace('"', " ")) for word in words]
    return (" OR " if any_word else " ").join(strings) + "*" * bool(prefix and strings)


def snippet(marked: str, width: int) -> str:
    """The part of a highlighted text in which most of the different matches lie."""
    marked = " ".join(marked.replace(_GAP, "").split())
    text = marked.replace(OPEN, "").replace(CLOSE, "")
    first, last = _densest(marked, width)
    start = max(0, min(first - max(0, width - (last - first)) // 3, len(text) - width))
    if start and (space := text.find(" ", start - 1, min(first, start + 20))) >= 0:
        start = space + 1
    end = start + width
    return "…" * (start > 0) + text[start:end].strip() + "…" * (end < len(text))


def _densest(marked: str, width: int) -> tuple[int, int]:
    """From the start of one match to the end of a later one, counted without the marks."""
    matches = [
        (match.start() - 2 * number, match[1])
        for number, match in zip(range(_MARKS_WEIGHED), _MARKED.finditer(marked), strict=False)
    ]
    inside, oldest, most, best = Counter[str](), 0, 0, (0, 0)
    for newest, (start, word) in enumerate(matches):
        inside[word.casefold()] += 1
        while oldest < newest and start + len(word) - matches[oldest][0] > width:
            inside -= Counter([matches[oldest][1].casefold()])
            oldest += 1
        if len(inside) > most:
            most, best = len(inside), (matches[oldest][0], start + len(word))
    return best
