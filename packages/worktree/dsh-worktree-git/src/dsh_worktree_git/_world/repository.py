"""Finding a checkout's data. Git is not asked: it would believe whatever an agent has written."""

from __future__ import annotations

import os
import re
from typing import Iterable, NamedTuple


class RefusalError(Exception):
    """Its arguments are a code and a message."""


def invalid(message: str) -> RefusalError:
    return RefusalError("INVALID_WORKTREE", message)


class Checkout(NamedTuple):
    tree: str
    gitdir: str
    """Where its HEAD and index are."""
    common: str
    """Where the objects and branches are."""


def find_checkout(folder: str) -> Checkout:
    tree = folder
    while not os.path.lexists(os.path.join(tree, ".git")):
        if tree == "/":
            raise invalid(
                f"{folder} is not in a git repository, and a worktree needs one. "
                "Run `git init` and commit, or work without a worktree."
            )
        tree = os.path.dirname(tree)
    if checkout := checkout_at(tree):
        return checkout
    raise invalid(
        f"{tree}/.git is no repository, or leads to one that does not point back at it. "
        "If it was moved, run `git worktree repair` there."
    )


def checkout_at(tree: str) -> Checkout | None:
    """A pointer that leaves the tree counts only if its target points back."""
    marker = os.path.join(tree, ".git")
    named = re.match(r"gitdir: (.+)", read(marker))
    gitdir = resolved(tree, named[1] if named else ".git")
    worktrees = os.path.dirname(gitdir)
    if os.path.basename(worktrees) == "worktrees" and points_at(gitdir, tree):
        return Checkout(tree, gitdir, os.path.dirname(worktrees))
    if not all(os.path.exists(os.path.join(gitdir, name)) for name in ("HEAD", "objects")):
        return None
    back = re.search(r"(?m)^[ \t]*worktree = (.+)", read(os.path.join(gitdir, "config")))
    if within(gitdir, [tree]) or (back and resolved(gitdir, back[1]) == tree):
        return Checkout(tree, gitdir, gitdir)
    return None


def points_at(gitdir: str, tree: str) -> bool:
    backlink = read(os.path.join(gitdir, "gitdir")).rstrip("\n")
    return os.path.normpath(os.path.join(gitdir, backlink)) == os.path.join(tree, ".git")


def require_plain(checkout: Checkout) -> None:
    """Git writes through links, so one that an agent planted would aim it at another file."""
    redirect = os.path.join(checkout.gitdir, "commondir")
    suspects = [redirect] if resolved(checkout.gitdir, read(redirect)) != checkout.common else []
    for root in {checkout.gitdir, checkout.common}:
        written = ["HEAD", "index", "packed-refs", "objects", "lfs", "logs", "refs", "worktrees"]
        paths = [os.path.join(root, name) for name in written]
        for name in ("logs", "refs"):
            for folder, folders, files in os.walk(os.path.join(root, name)):
                paths += (os.path.join(folder, each) for each in folders + files)
        suspects += filter(os.path.islink, [root, *paths])
    if suspects:
        raise invalid(f"{suspects[0]} leads git somewhere else. Check it, and remove it.")


def within(path: str, roots: Iterable[str]) -> bool:
    return any((path + "/").startswith(root.rstrip("/") + "/") for root in roots)


def resolved(base: str, path: str) -> str:
    return os.path.realpath(os.path.join(base, path.strip()))


def read(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        return os.fsdecode(file.read(1 << 20)).partition("\0")[0]


def write(path: str, text: str) -> None:
    """All at once, and never through a link."""
    partial = f"{path}.{os.urandom(4).hex()}"
    with open(partial, "xb") as file:
        file.write(os.fsencode(text))
    os.replace(partial, path)


def some(paths: Iterable[str]) -> str:
    names = sorted(paths)
    return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if names[8:] else "")
