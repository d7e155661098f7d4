"""The files that a script plainly names. What a program opens by itself, only a sandbox sees."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dsh_bash_syntax import SOME_TEXT, Script, is_known, program_name

MAX_FILES = 1000

_READERS = (
    *("cat", "head", "tail", "less", "more", "nl", "tac", "cut", "sort", "uniq", "diff", "cmp"),
    *("base64", "xxd", "od", "hexdump", "strings", "source", ".", "cp", "mv", "gc", "get-content"),
)
_TAKE_A_PROGRAM = ("grep", "egrep", "fgrep", "rg", "sed", "awk", "jq")
_WRITERS = (
    *("rm", "rmdir", "unlink", "mv", "tee", "touch", "truncate", "shred", "chmod", "mkdir"),
    *("remove-item", "set-content", "add-content", "out-file", "move-item", "new-item"),
)
_COPIERS = ("cp", "ln", "install", "copy-item")
_MAX_DIRECTORIES = 8


class File(NamedTuple):
    path: str
    is_written: bool


def files_of(script: Script, workdir: str) -> list[File]:
    """Which `cd` comes before which command is not followed, so each is tried."""
    directories = [workdir]
    for name, *arguments in (part.words for part in script.parts):
        if name in ("cd", "pushd") and len(directories) < _MAX_DIRECTORIES:
            directories += (_joined(directories[-1], each) for each in _operands(arguments)[:1])
    named = [File(*each) for each in script.redirects]
    named += (file for part in script.parts for file in _named_by(part.words))
    found = (File(_joined(base, path), writes) for path, writes in named for base in directories)
    # `secrets/*` is some file in that folder. Of `$X` or `*`, nothing is known.
    plain = (file._replace(path=file.path.replace(SOME_TEXT, "_")) for file in found)
    return [file for file in dict.fromkeys(plain) if file.path and is_known(file.path)]


def _named_by(words: Sequence[str]) -> Iterator[File]:
    name, operands = program_name(words[0]), _operands(words[1:])
    if name in _TAKE_A_PROGRAM:
        is_given_apart = any(re.match(r"-[ef]|--(regexp|expression|file)", w) for w in words)
        operands = operands if is_given_apart else operands[1:]
    if name in _READERS or name in _TAKE_A_PROGRAM:
        yield from (File(path, False) for path in operands)
    if name in _WRITERS or (name == "sed" and any(re.match(r"-\w*i|--in-", w) for w in words)):
        yield from (File(path, True) for path in operands)
    elif name in _COPIERS and len(operands) > 1:
        yield File(operands[-1], True)


def _operands(arguments: Sequence[str]) -> list[str]:
    return [word for word in arguments if not word.startswith("-")]


def _joined(directory: str, path: str) -> str:
    return path if path.startswith("~") else posixpath.join(directory, path)
