"""The files of a workspace that a command line may run."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

_SCRIPT = r"\.(py|[cm]?[jt]sx?|sh|bash|zsh|rb|php|pl|lua|go|ps1|jar)"
_PROJECT_VARIABLE = r"\$\{?(?:CLAUDE_PROJECT_DIR|PWD|workspaceFolder)(?::-[^}]*)?\}?"
_MAX_FOLDERS = 8
_MAX_LEXED = 32_768
"""shlex takes quadratic time in the length of a word."""


def scripts_of(line: str, workspace: Path) -> Iterator[Path]:
    """Any folder in the line may be where it starts, as with `cd` or `--directory`."""
    line = re.sub(_PROJECT_VARIABLE, ".", line)
    # The second pass opens `bash -c '...'`.
    words = [each for word in _words(line) for each in (word, *_words(word))]
    names = list(dict.fromkeys(re.sub(r"^--[\w-]+=", "", word) for word in words))
    folders = [workspace / name for name in names if os.path.isdir(workspace / name)]
    if "-m" in names:
        modules = (name.replace(".", "/") for name in names if re.fullmatch(r"\w[\w.]*", name))
        names += [each + end for each in modules for end in (".py", "/__main__.py")]
    for folder in (workspace, *folders[:_MAX_FOLDERS]):
        for path in (folder / name for name in names):
            if os.path.isfile(path) and (re.fullmatch(_SCRIPT, path.suffix) or _runs(path)):
                yield path


def _runs(path: Path) -> bool:
    return os.access(path, os.X_OK)


def _words(line: str) -> list[str]:
    if len(line) > _MAX_LEXED:
        return re.findall(r"""[^\s'";&|<>()]+""", line)
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return line.split()
