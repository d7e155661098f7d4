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
    results: Iterable[tuple[str, str]], noun: str, page: range, spill_directory: str
) -> tuple[str, list[str]]:
    """The text of a page of the results, and notes on the rest. Each is a heading and a body."""
    kept: list[bytes] = []
    shown: list[bytes] = []
    size, room, previous = 0, MAX_SHOWN_BYTES, ""
    for number, (heading, body) in enumerate(results):
        headed = f"{heading}{body}\n".encode(errors="replace")
        kept.append(headed if heading != previous else f"{body}\n".encode(errors="replace"))
        size, previous = size + len(kept[-1]), heading
        if number in page:
            room -= len(kept[-1])
            if room >= 0 or not shown:
                shown.append(kept[-1] if shown else headed[:MAX_SHOWN_BYTES])
        if size > MAX_SAVED_BYTES:
            break
    text, end = b"".join(shown).decode(errors="ignore").strip("\n"), page.start + len(shown)
    if len(shown) == len(kept):
        return text, []
    if end >= len(kept) and size <= MAX_SAVED_BYTES:
        return text, [f"Showing the last {len(shown)} of {len(kept)} {noun}"]
    stopped = size > MAX_SAVED_BYTES
    total = f"{len(kept)} {noun}" + (", where the search stopped: narrow it" if stopped else "")
    showing = f"Showing {len(shown)} of {total}. {_saved(kept, spill_directory)}"
    return text, [showing, f"Use offset={end} to continue"]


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
