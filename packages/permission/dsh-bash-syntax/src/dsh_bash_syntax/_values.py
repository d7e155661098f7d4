from typing import NamedTuple

SOME_TEXT = "\x00"
"""Stands in a word for text that is known only when the command runs."""
SOME_WORDS = "\x01"
"""Like `SOME_TEXT`, but it may also split the word, or make it vanish."""


def is_known(word: str) -> bool:
    return SOME_TEXT not in word and SOME_WORDS not in word


def program_name(word: str) -> str:
    """Without its directory, and in lower case, since some disks ignore case."""
    return word.rpartition("/")[2].lower().removesuffix(".exe")


class Part(NamedTuple):
    """One simple command."""

    words: tuple[str, ...]
    """With quotes removed. There is at least one."""
    only_wraps: bool = False
    """Whether it does nothing but run other parts, as `timeout 5 ...` does."""
    is_guess: bool = False
    """Whether it is what a runner such as `uv run` seems to run. The runner is a part too."""


class Redirect(NamedTuple):
    path: str
    writes: bool


class Script(NamedTuple):
    parts: tuple[Part, ...]
    doubt: str | None = None
    """Why it may run something that is not among the parts."""
    has_effects: bool = False
    """Whether it sets a variable, defines a function or redirects to a file."""
    is_plain: bool = False
    """Whether it is only commands of literal words, joined by `;`, `&&`, `||` or `|`."""
    redirects: tuple[Redirect, ...] = ()
