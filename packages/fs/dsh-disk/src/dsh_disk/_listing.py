"""A search's results: the start for the model, and the whole in a file."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from typing import Iterable

from dsh_disk.places import reach, scan

MAX_SHOWN_BYTES = 51_200
MAX_SAVED_BYTES = 20_000_000
MAX_SAVED_LISTS = 10

_SAVED = re.compile(r"search-[0-9a-f]{24}\.txt")


def listing(
    results: Iterable[str], noun: str, max_shown: int, spill_directory: str
) -> tuple[str, list[str]]:
    """The text of the first results, and notes on the rest."""
    kept: list[bytes] = []
    size = shown = 0
    for result in results:
        kept.append(result.encode(errors="replace") + b"\n")
        size += len(kept[-1])
        shown += shown < max_shown and size <= MAX_SHOWN_BYTES
        if size > MAX_SAVED_BYTES:
            break
    text = b"".join(kept[:shown]).decode().strip("\n")
    if shown == len(kept):
        return text, []
    stopped = size > MAX_SAVED_BYTES
    total = f"{len(kept)} {noun}" + (", where the search stopped: narrow it" if stopped else "")
    return text, [f"Showing {shown} of {total}. {_saved(kept, spill_directory)}"]


def _saved(results: list[bytes], directory: str) -> str:
    name = f"search-{time.time_ns():016x}{os.urandom(4).hex()}.txt"
    path = os.path.join(os.path.realpath(directory), name)
    try:
        with scan(os.path.dirname(path)) as entries:
            earlier = [entry.name for entry in entries if _SAVED.fullmatch(entry.name)]
        with reach(path) as place:
            for oldest in map(place.beside, earlier[: 1 - MAX_SAVED_LISTS]):
                with suppress(OSError):
                    os.unlink(oldest.name, dir_fd=oldest.directory)
            descriptor = place.open(os.O_WRONLY | os.O_CREAT | os.O_EXCL)
        with open(descriptor, "wb") as file:
            file.write(results[0].lstrip(b"\n"))
            file.writelines(results[1:])
    except OSError as error:
        return f"The list could not be saved: {error.strerror}"
    return f"The list is in {path}"
