"""The commands that a bash script would run, as far as its text tells."""

from functools import lru_cache

from dsh_bash_syntax._values import (
    SOME_TEXT,
    SOME_WORDS,
    Part,
    Redirect,
    Script,
    is_known,
    program_name,
)

__all__ = [
    "SOME_TEXT",
    "SOME_WORDS",
    "Part",
    "Redirect",
    "Script",
    "is_known",
    "program_name",
    "read_script",
]


@lru_cache(maxsize=8)
def read_script(text: str) -> Script:
    """It never raises: what is too long, too deep or not bash has a `doubt`."""
    from dsh_bash_syntax._reader import Reading

    return Reading().of(text)
