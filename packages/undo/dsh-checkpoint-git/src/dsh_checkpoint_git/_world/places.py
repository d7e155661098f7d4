"""Where a work tree's repository is. Git is not asked: it would believe what an agent wrote."""

from __future__ import annotations

import os
from contextlib import suppress

from dsh_checkpoint_git._world.store import Store, content, within

POINTER_BYTES = 1 << 16
MOST_ALTERNATES = 32


def text(path: str) -> str:
    return os.fsdecode(content("/", path, POINTER_BYTES) or b"").partition("\0")[0].strip()


def followed(base: str, path: str) -> str:
    return os.path.realpath(os.path.join(base, path))


def locate(store: Store, top: str) -> tuple[str, str] | None:
    """The repository's directory, and the folder in it that holds this work tree's HEAD.

    A pointer out of the work tree counts only if its target points back.
    """
    marker = os.path.join(top, ".git")
    if os.path.islink(marker):
        directory = os.path.realpath(marker)
    elif os.path.isdir(marker):
        directory = marker
    elif (pointer := text(marker)).startswith("gitdir: "):
        directory = followed(top, pointer[len("gitdir: ") :])
    else:
        return None
    common, own = directory, ""
    worktrees, name = os.path.split(directory)
    if os.path.basename(worktrees) == "worktrees":
        common, own = os.path.dirname(worktrees), f"worktrees/{name}/"
        points_back = followed(directory, text(directory + "/gitdir")) == marker
    else:
        settings = (line.partition("=") for line in text(directory + "/config").split("\n"))
        trees = (value.strip() for key, _, value in settings if key.strip() == "worktree")
        points_back = any(followed(directory, tree) == top for tree in trees)
    is_inside = within(common, [store.root]) and os.path.exists(common + "/HEAD")
    is_trusted = directory == marker or points_back or (is_inside and common != store.root)
    return (common, own) if is_trusted and not is_hidden(store, common) else None


def is_hidden(store: Store, path: str) -> bool:
    """A workspace may itself lie in a hidden directory, and is then readable all the same."""
    around = [place for place in store.untrusted if within(path, [place])]
    hidden = (each for each in store.settings["hidden"] if within(path, [each]))
    return any(all(within(each, [place]) for place in around) for each in hidden)


def borrows_hidden(store: Store, folders: list[str]) -> bool:
    """Whether git would get from these folders of objects to any that the agent may not read."""
    waiting = list(dict.fromkeys(map(os.path.realpath, folders)))
    for folder in waiting:
        if len(waiting) > MOST_ALTERNATES or is_hidden(store, folder) or links_out(store, folder):
            return True
        file = os.path.realpath(folder + "/info/alternates")
        data = content("/", file, POINTER_BYTES) if os.path.exists(file) else b""
        if data is None or b'"' in data or b"\0" in data:  # Git reads those in a way of its own.
            return True
        named = [os.path.join(folder, line) for line in os.fsdecode(data).split("\n")]
        # Some versions of git drop a `..` before they follow links, and some after.
        found = set(map(os.path.realpath, [*named, *map(os.path.normpath, named)]))
        waiting += found.difference(waiting)
    return False


def links_out(store: Store, objects: str) -> bool:
    """Single loose objects are not looked at, as there may be a million."""
    for folder in (objects, objects + "/pack", objects + "/info"):
        with suppress(OSError), os.scandir(folder) as entries:
            links = (entry.path for entry in entries if entry.is_symlink())
            if any(is_hidden(store, os.path.realpath(link)) for link in links):
                return True
    return False


def upwards(root: str) -> list[str]:
    """From `root` to the top of the work tree that it is in, or else to the file system's."""
    folders = [root]
    while folders[-1] != "/" and not os.path.lexists(folders[-1] + "/.git"):
        folders.append(os.path.dirname(folders[-1]))
    return folders


def name_of(store: Store, path: str) -> str:
    """Relative for what lies in the workspace."""
    return path[len(store.root) + 1 :] if within(path, [store.root]) else path
