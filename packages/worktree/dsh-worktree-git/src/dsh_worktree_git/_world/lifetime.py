"""Making and removing a worktree, in the layout that `git help gitrepository-layout` gives.

`git worktree` itself would read the repository's config, and run its hooks and filters.
"""

from __future__ import annotations

import os
import shutil

from dsh_portable.trees import unlock_tree
from dsh_worktree_git._world.git import Git
from dsh_worktree_git._world.records import Record
from dsh_worktree_git._world.repository import (
    Checkout,
    checkout_at,
    invalid,
    points_at,
    read,
    some,
    within,
    write,
)
from dsh_worktree_git._world.work import changed_files


def create(main: Git, record: Record, workspace: str) -> list[str]:
    """What the user should know of the new worktree."""
    if not (head := main.commit("HEAD")):
        raise invalid(f"{main.tree} has no commit yet, and a worktree starts from one. Commit.")
    folder = os.path.relpath(workspace, main.tree)
    if folder != "." and main.attempt("cat-file", "-t", f"{head}:{folder}")[1] != "tree\n":
        raise invalid(f"The last commit lacks {folder}, so a worktree would too. Commit it first.")
    # What a deleted worktree had committed is still on its branch.
    start = main.commit(record.ref)
    taken = start or os.path.lexists(record.path) or os.path.lexists(record.checkout.gitdir)
    if taken and not record.exists:
        raise invalid(f"The branch {record.branch} or its worktree exists. Choose another name.")
    _remove_files(main, record)
    record.base, record.is_whole, record.submodules = record.base if start else head, False, []
    record.save()
    try:
        if not start:
            main("update-ref", "-m", "dsh: new worktree", record.ref, head, "")
        remarks = _check_out(main, record, record.checkout, f"ref: {record.ref}")
    except BaseException:
        remove(main, record, keep_branch=bool(start))
        raise
    record.is_whole = True
    record.save()
    if not start and (dirty := changed_files(Git(main.tools, main.checkout))[0]):
        remarks.append(f"The worktree lacks what you have not committed: {some(dirty)}.")
    return remarks


def _check_out(source: Git, record: Record, new: Checkout, head: str) -> list[str]:
    os.makedirs(new.tree, exist_ok=True)
    os.makedirs(new.gitdir)
    files = {
        # In a sandbox the worktree is hidden from other sessions, whose git would prune it.
        "locked": f"To remove it: dsh worktrees drop {record.name}",
        "gitdir": f"{new.tree}/.git",
        "commondir": "../..",
        "HEAD": head,
    }
    for name, text in files.items():
        write(f"{new.gitdir}/{name}", f"{text}\n")
    write(f"{new.tree}/.git", f"gitdir: {new.gitdir}\n")
    git = Git(source.tools, new)
    git("read-tree", "--reset", "-u", "HEAD")
    remarks = []
    if "git lfs logs" in git.complaints or "Error downloading" in git.complaints:
        remarks.append("LFS files that were never fetched are pointers in the worktree.")
    if git.filters and (stored := git.filtered(git.names("ls-files"))):
        remarks.append(f"dsh runs no git filter, so these are as git stores them: {some(stored)}.")
    for path, commit in git.submodules().items():
        remarks += _check_out_submodule(source, record, f"{new.tree}/{path}", path, commit)
    return remarks


def _check_out_submodule(parent: Git, record: Record, to: str, path: str, commit: str) -> list[str]:
    """From the user's own clone of it, so that nothing is downloaded."""
    tree, inside = f"{parent.tree}/{path}", os.path.relpath(to, record.path)
    theirs = checkout_at(tree) if os.path.realpath(tree) == tree else None
    if theirs and within(theirs.common, [record.main.common, record.main.tree]):
        source, new = Git(parent.tools, theirs), record.linked(inside, theirs.common)
        if source.commit(commit) and not os.path.lexists(new.gitdir):
            record.submodules.append([inside, theirs.common, commit])
            record.save()
            return _check_out(source, record, new, commit)
    return [f"The submodule {inside} is empty in the worktree, as your checkout lacks its commit."]


def remove(main: Git, record: Record, *, keep_branch: bool = False) -> None:
    record.is_whole = False
    record.save()
    _remove_files(main, record)
    if keep_branch:
        return
    if not _is_checked_out(record):
        main("update-ref", "--no-deref", "-d", record.ref)
    os.unlink(record.file)
    record.tidy_up()


def _is_checked_out(record: Record) -> bool:
    """The user may have switched a checkout of their own to the branch."""
    common = record.main.common
    others = next(os.walk(f"{common}/worktrees"), ("", [], []))[1]
    heads = [f"{common}/HEAD", *(f"{common}/worktrees/{name}/HEAD" for name in others)]
    return any(read(head) == f"ref: {record.ref}\n" for head in heads)


def _remove_files(main: Git, record: Record) -> None:
    for path, common, start in [*record.submodules, ["", record.main.common, ""]]:
        tree, gitdir, _ = record.linked(path, common)
        if os.path.realpath(gitdir) != gitdir or not points_at(gitdir, tree):
            continue
        if path:
            # Only a branch keeps a submodule's commits, and a merged commit may name one.
            git = Git(main.tools, Checkout(main.tree, gitdir, common))
            if (head := git.commit("HEAD")) and head != start:
                git("update-ref", f"{record.ref}-{head[:7]}", head)
        _remove_tree(gitdir)
    if os.path.lexists(record.path):
        _remove_tree(record.path)


def _remove_tree(root: str) -> None:
    try:
        shutil.rmtree(root)
    except PermissionError:
        unlock_tree(root)
        shutil.rmtree(root)
