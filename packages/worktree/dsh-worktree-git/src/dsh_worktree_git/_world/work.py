"""What a worktree holds that the user's checkout lacks."""

from __future__ import annotations

import os

from dsh_worktree_git._world.git import Git, listed
from dsh_worktree_git._world.records import Record
from dsh_worktree_git._world.repository import checkout_at


def work_in(main: Git, record: Record) -> list[object]:
    """The fields of `Work`."""
    there = os.path.isdir(record.path)
    git = Git(main.tools, record.checkout) if there else main
    tips = [tip for tip in (there and git.commit("HEAD"), git.commit(record.ref)) if tip]
    merged = [each for each in (main.commit("HEAD"), git.commit(record.base)) if each]
    commits = git("rev-list", "--oneline", *tips, "--not", *merged, "--") if tips else ""
    committed: set[str] = set()
    for tip in tips if commits and merged else ():
        fork = git.attempt("merge-base", merged[0], tip)[1].strip() or merged[0]
        committed.update(git.names("diff-tree", "-r", "--name-only", fork, tip, "--"))
    uncommitted, unmergeable = _files_of(git, record) if there else ([], [])
    subjects = commits.split("\n") if commits else []
    return [main.branch(), subjects, sorted(committed), uncommitted, sorted(unmergeable)]


def changed_files(git: Git) -> tuple[list[str], list[str]]:
    """The files that differ from HEAD, and all that is untracked but not ignored.

    From here on, `git` works on a copy of the index.
    """
    git.use_a_copy_of_the_index()
    # These marks make git overlook a change.
    marked = [
        line[2:] for line in git.names("ls-files", "-v") if line[0].islower() or line[0] == "S"
    ]
    if present := listed(path for path in marked if os.path.lexists(f"{git.tree}/{path}")):
        for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
            git("update-index", flag, "-z", "--stdin", feed=present)
    untracked = git.names("ls-files", "--others", "--exclude-standard")
    changed = {path for path in untracked if not path.endswith("/")}
    changed.update(git.names("ls-files", "--modified", "--deleted"))
    if git.commit("HEAD"):
        changed.update(git.names("diff-index", "--cached", "--name-only", "HEAD", "--"))
    else:
        changed.update(git.names("ls-files"))
    return sorted(changed), untracked


def _files_of(git: Git, record: Record) -> tuple[list[str], list[str]]:
    changed, untracked = changed_files(git)
    unmergeable = {path for path in untracked if path.endswith("/")} | _ignored(git, untracked)
    ours = [record.linked(path, common) for path, common, _ in record.submodules]
    for path in git.submodules():
        tree = f"{git.tree}/{path}"
        if os.path.realpath(tree) != tree or not (os.path.isdir(tree) and os.listdir(tree)):
            continue
        if (checkout := checkout_at(tree)) and checkout in ours:
            inner = _files_of(Git(git.tools, checkout), record)
            unmergeable.update(f"{path}/{name}" for names in inner for name in names)
        else:
            unmergeable.add(f"{path}/")
    return changed, list(unmergeable)


def _ignored(git: Git, untracked: list[str]) -> set[str]:
    """An ignored folder stands for the files in it."""
    folders = set(git.names("ls-files", "-o", "--ignored", "--exclude-standard", "--directory"))

    def shown(path: str) -> str:
        above = (path[: at + 1] for at, letter in enumerate(path) if letter == "/")
        return next((folder for folder in above if folder in folders), path)

    return set(map(shown, set(git.names("ls-files", "--others")).difference(untracked)))
