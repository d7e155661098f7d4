"""Uses ripgrep to rule files out quickly.

It never supplies a line: those come from reads that the policy has checked. So results are the same
without it, provided that it keeps every file that could match.
"""

from __future__ import annotations

import os
import re
import subprocess
from typing import Callable, Iterable, Iterator

from dsh_disk.access import Policy, write_refusal

_WINDOWS = os.name == "nt"
_MAX_ARGUMENT_CHARS = 24_000 if _WINDOWS else 100_000
# What both dialects accept, but read differently.
_AMBIGUOUS = re.compile(r"\\[<>AZz]|\\b\{|\[[^\]]*(\[|&&|--|~~)|\{,|\{[\d,]* |\(\?\w*x")


def candidates(
    paths: Iterable[str], pattern: str, policy: Policy, stored: Callable[[str], str] = str
) -> Iterator[str]:
    """`stored` says where a path really is."""
    program = None if _AMBIGUOUS.search(pattern) or "\0" in pattern else _program(policy)
    if program is None:
        yield from paths
        return
    # ripgrep sees raw bytes, so it cannot judge other encodings, nor where a CR ends a line.
    unusual = r"\x00\x1c-\x1f\x80-\xff" + (r"\r" if "^" in pattern or "$" in pattern else "")
    command = [program, "--no-config", "--files-with-matches", "--null", "--text"]
    command += ["--encoding=none", "-e", f"(?-u:[{unusual}])", "-e", pattern, "--"]
    for batch in _batches(paths):
        named = {stored(path): path for path in batch}
        yield from (named[path] for path in _matching(command, list(named)))


def _matching(command: list[str], batch: list[str]) -> list[str]:
    try:
        done = subprocess.run([*command, *batch], capture_output=True, stdin=subprocess.DEVNULL)
    except (OSError, UnicodeError):
        return batch
    if done.returncode not in (0, 1):
        return batch
    matching = set(map(os.fsdecode, done.stdout.split(b"\0")))
    return [path for path in batch if path in matching]


def _batches(paths: Iterable[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for path in paths:
        batch.append(path)
        size += len(path) + 9
        if size > _MAX_ARGUMENT_CHARS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _program(policy: Policy) -> str | None:
    """Search is not confined, so it must never run what a confined command could have written."""
    writer = policy and {**policy, "mode": "workspace-write"}
    for directory in filter(os.path.isabs, os.get_exec_path()):
        program = os.path.realpath(os.path.join(directory, "rg.exe" if _WINDOWS else "rg"))
        places = (os.path.realpath(directory), program)
        planted = writer and not all(write_refusal(writer, place) for place in places)
        if not planted and os.path.isfile(program) and os.access(program, os.X_OK):
            return program
    return None
