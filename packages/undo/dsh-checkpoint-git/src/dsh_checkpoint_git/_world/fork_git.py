"""A repository for a copy. It reads the original's objects, and writes only its own."""

from __future__ import annotations

import os

from dsh_checkpoint_git._world.rules import MOST_BYTES
from dsh_checkpoint_git._world.sharing import names_in
from dsh_checkpoint_git._world.store import GitError, Store, content, skeleton

SHARED = ("packed-refs", "shallow", "info/exclude", "info/attributes")


def lend_repository(store: Store, repository: tuple[str, str], top: str, inside: str) -> None:
    """`inside` is the workspace's folder in the work tree, if it is not the top."""
    common, own = repository
    if "\n" in common or os.path.exists(common + "/reftable"):
        return
    directory = top + "/.git"
    for folder in ("refs", "info", "objects/info"):
        os.makedirs(f"{directory}/{folder}", 0o755)

    def write(name: str, data: bytes | None) -> None:
        if data is not None:
            os.makedirs(os.path.dirname(f"{directory}/{name}"), 0o755, exist_ok=True)
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
            with open(os.open(f"{directory}/{name}", flags, 0o644), "wb") as file:
                file.write(data)

    config = skeleton(content(common, "config", MOST_BYTES) or b"")["config"]
    write("config", config)
    write("objects/info/alternates", os.fsencode(f"{common}/objects\n"))
    indexes = (name for name in names_in(common, own) if name.startswith("sharedindex."))
    for name in ("HEAD", "index", *indexes):
        write(name, content(common, own + name, MOST_BYTES))
    for name in (*SHARED, *references(common, "refs")):
        write(name, content(common, name, MOST_BYTES))
    if inside:
        overlook_the_rest(store, top, inside)
    # Only now, as dsh's own git must not obey it. Git takes no work tree from an included file.
    quoted = os.fsencode(common).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    write("config", config + b'[include]\npath = "%s/config"\n[gc]\nauto = 0\n' % quoted)


def references(common: str, folder: str) -> list[str]:
    paths = [f"{folder}/{name}" for name in names_in(common, folder)]
    return [*paths, *(each for path in paths for each in references(common, path))]


def overlook_the_rest(store: Store, top: str, inside: str) -> None:
    """Outside the workspace there are only links, and git would call the files deleted."""
    env, start = {"GIT_DIR": top + "/.git", "GIT_WORK_TREE": top}, os.fsencode(inside + "/")
    try:
        paths = store.git("ls-files", "-z", env=env).split(b"\0")[:-1]
        feed = (path + b"\0" for path in paths if not path.startswith(start))
        store.git("update-index", "--skip-worktree", "-z", "--stdin", feed=feed, env=env)
    except GitError:  # As in the middle of a merge. It makes only `git status` longer.
        pass
