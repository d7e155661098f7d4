"""Answers a shell that asks what may follow. It starts no plugin, and loads no profile."""

import os
from argparse import Action, ArgumentParser
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import cast

from argcomplete import CompletionFinder
from argcomplete.completers import BaseCompleter, DirectoriesCompleter, FilesCompleter

_PATHS = ("FILE", "TASKS")


def complete(parser_for: Callable[[list[str]], ArgumentParser], shipped: Path) -> None:
    """`parser_for` gets the words that are finished. It ends the process."""
    line = os.environ.get("COMP_LINE", "")[: int(os.environ.get("COMP_POINT") or 0)]
    home = Path(os.environ.get("DSH_HOME") or "~/.dsh").expanduser()

    def values(prefix: str, action: Action, **rest: object) -> Iterable[str]:
        if action.dest == "profile" and "/" not in prefix:
            folders = (shipped, home / "profiles")
            return [path.stem for folder in folders for path in folder.glob("*.toml")]
        if action.dest in ("resume", "session", "id", "ids"):
            return sorted((path.stem for path in home.glob("sessions/*.jsonl")), reverse=True)[:200]
        if action.metavar == "DIR":
            return list(DirectoriesCompleter()(prefix, **rest))
        is_a_path = action.metavar in _PATHS or action.dest == "profile"
        return list(FilesCompleter()(prefix, **rest)) if is_a_path else []

    words = line.split()[1 : None if line[-1:].isspace() else -1]
    completer = cast("BaseCompleter", values)  # argcomplete documents plain functions.
    finder = CompletionFinder()
    finder(parser_for(words), always_complete_options=False, default_completer=completer)
