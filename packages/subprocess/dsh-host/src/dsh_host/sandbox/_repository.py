"""Where a workspace's git repository keeps its data, and the parts of it that git executes.

Git itself is not asked: it would believe whatever an agent wrote in an earlier session.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import Iterator

from dsh_host.sandbox._path_policy import inside

_GUARDED = ("hooks", "config", "config.worktree", "commondir")


def git_paths(workspace: str) -> tuple[list[str], list[str]]:
    """The directories that a commit writes outside the workspace, and the paths to protect."""
    marker = os.path.join(workspace, ".git")
    if os.path.islink(marker):
        target = os.path.realpath(marker)
        return [], list(_guarded(target)) if inside(target, workspace) else []
    if not os.path.exists(marker):
        return [], []
    if os.path.isdir(marker):
        return [], list(_guarded(marker))
    named = re.match(r"gitdir: (.+)", _read(marker))
    directory = _resolved(workspace, named[1]) if named else workspace
    if inside(directory, workspace):
        return [], [marker, *(_guarded(directory) if _is_repository(directory) else ())]
    # The pointer lies in the workspace, so it counts only if its target, outside, points back.
    worktrees = os.path.dirname(directory)
    common, backlink = os.path.dirname(worktrees), os.path.join(directory, "gitdir")
    if os.path.basename(worktrees) == "worktrees" and _is_repository(common):
        if _resolved(directory, _read(backlink)) == marker:
            return [common], [marker, backlink, *_guarded(common)]
    elif _is_repository(directory):
        tree = re.search(r"(?m)^[ \t]*worktree = (.+)", _read(os.path.join(directory, "config")))
        if tree and _resolved(directory, tree[1]) == workspace:
            return [directory], [marker, *_guarded(directory)]
    return [], [marker]


def _guarded(repository: str) -> Iterator[str]:
    if _is_repository(repository):
        # Only what exists can be guarded, and an empty hooks directory means nothing to git.
        with suppress(OSError):
            os.mkdir(os.path.join(repository, "hooks"))
    for name in _GUARDED:
        yield os.path.realpath(os.path.join(repository, name))
    worktrees = os.path.join(repository, "worktrees")
    for worktree in next(os.walk(worktrees), ("", [], []))[1]:
        for name in ("commondir", "config.worktree"):
            yield os.path.realpath(os.path.join(worktrees, worktree, name))
    modules = os.path.join(repository, "modules")
    # A planted link would have the whole machine searched, and written to.
    for folder, children, _ in () if os.path.islink(modules) else os.walk(modules):
        if _is_repository(folder) and not os.path.islink(folder):
            children.clear()
            yield from _guarded(folder)


def _is_repository(path: str) -> bool:
    return all(os.path.exists(os.path.join(path, name)) for name in ("HEAD", "objects"))


def _resolved(base: str, path: str) -> str:
    return os.path.realpath(os.path.join(base, path.strip()))


def _read(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            text = file.read(1 << 16).decode("utf-8-sig", "surrogateescape")
    except OSError:
        return ""
    return text.partition("\0")[0]
