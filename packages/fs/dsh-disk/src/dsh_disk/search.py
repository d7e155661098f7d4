"""Finds files and lines. It runs as a process of its own, as only that can stop a runaway regex."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from itertools import groupby, islice
from typing import Any, Callable, Iterable, Iterator, Mapping, Pattern

from dsh_disk._globs import compile_glob
from dsh_disk._listing import listing
from dsh_disk._matching import MAX_LINE_BYTES, Matcher, compile_regex
from dsh_disk._ripgrep import candidates
from dsh_disk._walk import Walk
from dsh_disk.access import is_within, require_readable
from dsh_disk.places import Place, explained, reach, real_path
from dsh_disk.private import view_of
from dsh_portable.errors import HostError

__all__ = ["MAX_FILES", "MAX_LINE_BYTES", "MAX_MATCHES", "answer"]

MAX_FILES = 100
MAX_MATCHES = 250


def answer(request: Mapping[str, Any]) -> dict[str, str]:
    """The `text` for the model, with the `code` of the error if that is what it tells of."""
    try:
        with explained(request["path"]):
            view = view_of(request["policy"])
            root = real_path(request["path"], view)
            require_readable(request["policy"], root)
            with reach(root, view=view):
                os.stat(view.stored(root))
        walk = Walk(root, request["policy"], request["seconds"])
        text, notes = (_glob if request["tool"] == "glob" else _grep)(walk, request)
    except HostError as error:
        return {"code": error.code, "text": str(error)}
    if walk.stopped_in:
        where = _shown(walk.stopped_in, request["cwd"])
        notes.append(f"Incomplete: time ran out in {where}. Narrow path to search the rest")
    if walk.denied:
        notes.append(f"Paths left out because the sandbox denies them: {walk.denied}")
    if walk.unreadable:
        notes.append(f"Paths left out because they could not be read: {walk.unreadable}")
    return {"text": "\n\n".join([text, *(f"({note})" for note in notes)])}


def _glob(walk: Walk, request: Mapping[str, Any]) -> tuple[str, list[str]]:
    if not os.path.isdir(walk.view.stored(walk.root)):
        raise HostError("FS_NOT_DIRECTORY", f"{request['path']} is not a directory")
    pattern, within = _file_pattern(request["pattern"], walk.root)
    ranked = []
    for found in walk.files(with_ignored=True, within=within):
        if pattern.fullmatch(found.relative):
            with suppress(OSError):
                modified = found.entry.stat(follow_symlinks=False).st_mtime_ns
                ranked.append((found.ignored, -modified, found.path))
    names = (("", _shown(path, request["cwd"])) for _, _, path in sorted(ranked))
    text, notes = listing(names, "files", _page(request, MAX_FILES), request["spill_directory"])
    return text or "No files found", notes


def _grep(walk: Walk, request: Mapping[str, Any]) -> tuple[str, list[str]]:
    mode, multiline = request.get("mode", "content"), request.get("multiline", False)
    ignore_case = request.get("ignore_case", False)
    regex = compile_regex(request["pattern"], ignore_case=ignore_case, multiline=multiline)
    around = (request.get(side, 0) if mode == "content" else 0 for side in ("before", "after"))
    matcher = Matcher(regex, multiline, *around)
    paths: Iterable[str] = [walk.root]
    if os.path.isdir(walk.view.stored(walk.root)):
        paths = _included(walk, request.get("include") or "*", request.get("also") or "*")
        # Python takes some letters outside ASCII for ASCII ones, which ripgrep may not.
        if not multiline and (regex.pattern.isascii() or not ignore_case):
            pattern = "(?i)" * ignore_case + regex.pattern
            paths = candidates(paths, pattern, walk.policy, _storing(walk))
    matches = _matches(walk, paths, matcher, mode, request["cwd"])
    noun = "matches" if mode == "content" else "files"
    text, notes = listing(matches, noun, _page(request, MAX_MATCHES), request["spill_directory"])
    return text or "No matches found", notes


def _included(walk: Walk, glob: str, second: str) -> Iterator[str]:
    if glob.startswith("!"):
        # As in ripgrep, leaving a directory out leaves out what is in it.
        name = glob[1:].rstrip("/")
        below = f"{name}/**" if "/" in name else f"**/{name}/**"
        excluded, glob = [_file_pattern(each, walk.root)[0] for each in (name, below)], "*"
    else:
        excluded = []
    (include, within), (also, _) = (_file_pattern(each, walk.root) for each in (glob, second))
    return (
        found.path
        for found in walk.files(with_ignored=False, within=within)
        if include.fullmatch(found.relative)
        and (second == "*" or also.fullmatch(found.relative))
        and not (excluded and any(each.fullmatch(found.relative) for each in excluded))
    )


def _page(request: Mapping[str, Any], most: int) -> range:
    offset = request.get("offset", 0)
    return range(offset, offset + min(request.get("limit") or most, most))


def _storing(walk: Walk) -> Callable[[str], str]:
    """Where each file really is. Most walks meet no private folder, and need not ask."""
    view = walk.view
    is_real = view.folder_of(walk.root) is None
    if is_real and not any(is_within(folder, [walk.root]) for folder in view.stores):
        return str
    return view.stored


def _matches(
    walk: Walk, paths: Iterable[str], matcher: Matcher, mode: str, cwd: str
) -> Iterator[tuple[str, str]]:
    for place in _places(walk, paths):
        name, matches = _shown(place.path, cwd), matcher.matches(place)
        try:
            with explained(place.path):
                if mode == "content":
                    yield from ((f"\n{name}\n", match) for match in matches)
                elif count := sum(1 for _ in islice(matches, 1 if mode == "files" else None)):
                    # Quoted, so that each line is one whole name.
                    name = name if name.isprintable() and name[0] not in '("' else json.dumps(name)
                    yield "", name if mode == "files" else f"{name}:{count}"
        except HostError as error:
            if place.path == walk.root:
                raise
            walk.unreadable += error.code != "FS_NOT_TEXT"


def _places(walk: Walk, paths: Iterable[str]) -> Iterator[Place]:
    """A directory is reached once, for all of its files."""
    stored = _storing(walk)
    for _, siblings in groupby(paths, lambda path: os.path.dirname(stored(path))):
        rest = iter(siblings)
        first = next(rest)
        try:
            with explained(first), reach(first, view=walk.view) as place:
                yield place
                yield from (place.beside(os.path.basename(path)) for path in rest)
        except HostError:
            if first == walk.root:
                raise
            walk.unreadable += 1 + len(list(rest))


def _file_pattern(glob: str, root: str) -> tuple[Pattern[str], str]:
    """The compiled glob, and the directories that it starts with."""
    for start in (root.rstrip(os.sep) + os.sep, "./"):
        if glob.startswith(start):
            glob = "/" + glob[len(start) :]
            break
    else:
        if os.path.isabs(glob) or glob.startswith(("../", "~/")):
            message = f"{glob} leaves {root}. Give the directory as path, and the rest as the glob."
            raise HostError("SEARCH_INVALID_PATTERN", message)
    literal = re.split(r"[*?[{\\]", glob.lstrip("/"))[0]
    try:
        return compile_glob(glob), literal[: literal.rfind("/") + 1]
    except (re.error, RecursionError):
        message = f"{glob} is not a glob: check its braces and brackets"
        raise HostError("SEARCH_INVALID_PATTERN", message) from None


def _shown(path: str, cwd: str) -> str:
    inside = cwd.rstrip(os.sep) + os.sep
    return path[len(inside) :] if path.startswith(inside) else path
