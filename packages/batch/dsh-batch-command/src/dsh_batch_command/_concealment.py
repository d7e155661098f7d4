"""The paths of a batch that would give answers away, as few as will cover them all."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir

from dsh_batch import Folder, Workspace

MAX_PATHS = 100
"""A sandbox makes a mount for each, in every attempt."""


class Concealment:
    def __init__(self, named: Iterable[Path], hidden: Iterable[Path], out: Path) -> None:
        self._hidden = set(hidden)
        # Hiding one of these would leave commands with no tools, or no place to work.
        needed = [Path.home().resolve(), Path(gettempdir()).resolve()]
        self._needed = {each for path in needed for each in (path, *path.parents)}
        paths = {*named, *self._hidden, out, *_other_results(out)} - self._needed
        paths |= set(_histories(paths))
        self.crowded: list[Path] = []
        """Directories that are hidden whole, though they hold other things too."""
        self._paths = self._thinned(self._merged(paths))
        self.paths = tuple(sorted(map(str, self._paths)))
        self._tools = self._inside([*_programs(), *_environments(self.crowded)])

    def visible(self, workspace: Workspace | None, *, is_guarded: bool) -> tuple[str, ...]:
        """A copied environment still runs from its original, and a plain task may lean on more."""
        if not isinstance(workspace, Folder):
            return self._tools
        own = _environments([workspace.path]) if is_guarded else [workspace.path]
        return self._tools + self._inside(own)

    def _inside(self, paths: Iterable[Path]) -> tuple[str, ...]:
        return tuple(
            str(path)
            for path in dict.fromkeys(paths)
            if _within(path, self._paths) and not _within(path, self._hidden)
        )

    def _merged(self, paths: set[Path]) -> set[Path]:
        """A directory stands for its entries if it has no others."""
        while True:
            names = defaultdict[Path, set[str]](set)
            for path in paths:
                names[path.parent].add(path.name)
            full = {
                parent
                for parent, some in names.items()
                if len(some) > 1 and parent not in self._needed and set(_listing(parent)) <= some
            }
            if not full:
                return paths
            paths = {path.parent if path.parent in full else path for path in paths}

    def _thinned(self, paths: set[Path]) -> set[Path]:
        while len(paths) > MAX_PATHS:
            counts = Counter(p for path in paths for p in path.parents if p not in self._needed)
            if not (crowded := [p for p, count in counts.items() if count > MAX_PATHS // 4]):
                break
            self.crowded.append(deepest := max(crowded, key=lambda p: (len(p.parts), p)))
            paths = {deepest, *(path for path in paths if not path.is_relative_to(deepest))}
        return paths


def _within(path: Path, roots: set[Path]) -> bool:
    return path in roots or not roots.isdisjoint(path.parents)


def _listing(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return [os.curdir]


def _other_results(out: Path) -> Iterator[Path]:
    """Runs that are to be compared lie side by side, and the earlier ones hold passing patches."""
    for folder in (out.parent / name for name in _listing(out.parent)):
        if all(os.path.exists(folder / name) for name in ("results.jsonl", "spending.txt")):
            yield folder.resolve()


def _histories(paths: set[Path]) -> Iterator[Path]:
    """`git show` would read a file that is committed, wherever its copy on disk is hidden."""
    for folder in {each for path in paths for each in (path, *path.parents)}:
        if os.path.isdir(git := folder / ".git") and not _within(git.resolve(), paths):
            yield git.resolve()
        elif os.path.isfile(git):  # A linked worktree or a submodule.
            with suppress(OSError, ValueError):
                store = (folder / git.read_text().removeprefix("gitdir:").strip()).resolve()
                if (store / "HEAD").exists():
                    yield store.parent.parent if store.parent.name == "worktrees" else store


def _programs() -> Iterator[Path]:
    for entry in filter(os.path.isabs, (*os.get_exec_path(), sys.prefix, sys.base_prefix)):
        folder = Path(os.path.realpath(entry))
        yield folder.parent if os.path.exists(folder.parent / "pyvenv.cfg") else folder


def _environments(folders: Iterable[Path]) -> list[Path]:
    entries = (folder / name for folder in folders for name in _listing(folder))
    return [entry.resolve() for entry in entries if os.path.exists(entry / "pyvenv.cfg")]
