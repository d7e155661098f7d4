"""The files below a directory that a policy lets us see. No link is followed."""

from __future__ import annotations

import math
import os
import time
from typing import Iterator, NamedTuple

from dsh_disk._globs import Rule, is_ignored, parse_rules
from dsh_disk.access import Policy, read_refusal, refuses_some_of
from dsh_disk.formats import SAMPLE_BYTES, format_of
from dsh_disk.places import reading, scan
from dsh_disk.private import view_of
from dsh_portable.errors import HostError

_VERSION_CONTROL = frozenset({".git", ".svn", ".hg", ".bzr", ".jj", ".sl"})


class Found(NamedTuple):
    path: str
    relative: str
    """From the root of the walk, with `/` between names."""
    ignored: bool
    entry: os.DirEntry[str]
    """Valid until the walk goes on."""


class _Directory(NamedTuple):
    path: str
    relative: str
    ignored: bool
    rules: list[Rule]


class Walk:
    def __init__(self, root: str, policy: Policy, seconds: float = math.inf) -> None:
        self.root = root
        self.policy = policy
        self.view = view_of(policy)
        self.denied = 0
        self.unreadable = 0
        self.stopped_in: str | None = None
        """The directory in which time ran out."""
        self._deadline = time.monotonic() + seconds

    def files(self, *, with_ignored: bool, within: str = "") -> Iterator[Found]:
        """In a fixed order. Only directories on the way to `within`, or in it, are entered."""
        top = self._top()
        # To name an ignored directory is to ask for what is in it.
        with_ignored = with_ignored or top.ignored
        pending = [top]
        while pending and self.stopped_in is None:
            below: list[_Directory] = []
            try:
                yield from self._visit(pending.pop(), below, with_ignored)
            except OSError:
                self.unreadable += 1
            pending += (
                each
                for each in reversed(below)
                if each.relative.startswith(within) or within.startswith(each.relative)
            )

    def _visit(
        self, here: _Directory, below: list[_Directory], everything: bool
    ) -> Iterator[Found]:
        with scan(here.path, self.view) as entries:
            names = {entry.name for entry in entries}
            rules = [] if here.ignored else self._rules(here.path, here.rules, names)
            inside, may_refuse = _inside(here.path), refuses_some_of(self.policy, here.path)
            for entry in entries:
                if time.monotonic() > self._deadline:
                    self.stopped_in = here.path
                    return
                is_directory = entry.is_dir(follow_symlinks=False)
                plain = is_directory or entry.is_file(follow_symlinks=False)
                if not plain or entry.name in _VERSION_CONTROL:
                    continue
                path, relative = inside + entry.name, here.relative + entry.name
                ignored = here.ignored or is_ignored(rules, _slashed(path), is_directory)
                if ignored and not everything:
                    continue
                if may_refuse and read_refusal(self.policy, path):
                    self.denied += 1
                elif is_directory:
                    below.append(_Directory(path, relative + "/", ignored, rules))
                else:
                    yield Found(path, relative, ignored, entry)

    def _top(self) -> _Directory:
        """The root, with the rules that it inherits from the rest of its repository."""
        chain = [self.root]
        while not os.path.lexists(self.view.stored(os.path.join(chain[0], ".git"))):
            if os.path.dirname(chain[0]) == chain[0]:
                return _Directory(self.root, "", False, [])
            chain.insert(0, os.path.dirname(chain[0]))
        rules: list[Rule] = []
        for directory, child in zip(chain, chain[1:]):
            names = {".gitignore", ".git"} if directory == chain[0] else {".gitignore"}
            rules = self._rules(directory, rules, names)
            if is_ignored(rules, _slashed(child), True):
                return _Directory(self.root, "", True, [])
        return _Directory(self.root, "", False, rules)

    def _rules(self, directory: str, inherited: list[Rule], names: set[str]) -> list[Rule]:
        rules = self._read_rules(directory, ".git/info/exclude") if ".git" in names else inherited
        return rules + self._read_rules(directory, ".gitignore") if ".gitignore" in names else rules

    def _read_rules(self, directory: str, name: str) -> list[Rule]:
        try:
            with reading(os.path.join(directory, name), self.policy) as (path, file):
                data = file.read(SAMPLE_BYTES)
            return parse_rules(format_of(data, path).shown(data), _slashed(_inside(directory)))
        except HostError:
            return []


def _inside(directory: str) -> str:
    return directory.rstrip(os.sep) + os.sep


def _slashed(path: str) -> str:
    return path.replace(os.sep, "/")
