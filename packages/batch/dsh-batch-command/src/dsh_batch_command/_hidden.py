"""A task's hidden files, on the driver. Links travel as what they lead to."""

import io
import os
import tarfile
from collections.abc import Iterator
from pathlib import Path

from dsh_batch import Archive


def places_of(hidden: Path) -> set[Path]:
    """The directory, and what its links lead to. Raises `ValueError` with words for the user."""
    if not (entries := list(_entries(hidden))):
        raise ValueError(f"hidden: {hidden} is empty.")
    targets = {path.resolve() for path in entries if path.is_symlink()}
    return {hidden, *(path for path in targets if not path.is_relative_to(hidden))}


def files_of(place: Path) -> Iterator[Path]:
    return filter(Path.is_file, _entries(place) if place.is_dir() else [place])


def packed(hidden: Path) -> Archive:
    """It blocks."""
    tar = io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w", dereference=True) as archive:
        for path in _entries(hidden):
            archive.add(path, path.relative_to(hidden).as_posix(), recursive=False)
    return Archive(tar.getvalue())


def _entries(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        raise ValueError(f"hidden: the link {folder} leads in a circle. Remove it.")
    for path in sorted(folder.iterdir()):
        if not ((path.is_dir() or path.is_file()) and os.access(path, os.R_OK)):
            raise ValueError(f"hidden: {path} is not a file or directory that can be read.")
        yield path
        if path.is_dir():
            yield from _entries(path, (*above, real))
