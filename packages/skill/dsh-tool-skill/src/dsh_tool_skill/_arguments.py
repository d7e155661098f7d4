"""Puts what was typed after a command's name into its text."""

import re
import shlex
from collections.abc import Sequence

# `$1.50` is a price.
_NUMBERED = r"ARGUMENTS\[(?P<index>\d{1,2})\]|(?P<number>\d{1,2})(?!\w|[.,]\d)"


def filled(body: str, typed: str, parameters: Sequence[str] = ()) -> str:
    """Whatever no placeholder takes is added at the end."""
    words, taken = _words(typed), set[int]()
    names = "|".join(map(re.escape, parameters)) or "(?!)"
    pattern = re.compile(rf"(\\?)\$(?:{_NUMBERED}|(?P<name>{names})(?![\w-])|ARGUMENTS(?!\w))")
    # Claude Code counts from $0 today, and counted from $1 when many commands were written.
    from_zero = any(not m[1] and (m["index"] or m["number"] == "0") for m in pattern.finditer(body))

    def value(found: re.Match[str]) -> str:
        if found[1]:
            return found[0][1:]
        if found["name"]:
            index = parameters.index(found["name"])
        elif digits := found["index"] or found["number"]:
            index = int(digits) - (not from_zero)
        else:
            taken.update(range(len(words)))
            return typed
        if not 0 <= index < len(words):
            return "" if found["name"] else found[0]
        taken.add(index)
        return words[index]

    text = pattern.sub(value, body)
    return text if len(taken) == len(words) else f"{text}\n\nARGUMENTS: {typed}"


def _words(typed: str) -> list[str]:
    lexer = shlex.shlex(typed, posix=True)
    # A Windows path keeps its backslashes, and `#12` is an argument.
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        return list(lexer)
    except ValueError:  # An apostrophe, as in "don't".
        return typed.split()
