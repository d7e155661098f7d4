"""Merging a worktree into the user's checkout. The result is worked out before a file changes."""

from __future__ import annotations

import os
import signal
from typing import Iterator

from dsh_worktree_git._world.git import Git, listed
from dsh_worktree_git._world.records import Record
from dsh_worktree_git._world.repository import RefusalError, some, within
from dsh_worktree_git._world.work import changed_files

_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisection",
}
_ABSENT, _SUBMODULE = "000000", "160000"


def merge(main: Git, record: Record, message: str, protected: list[str]) -> None:
    if not os.path.isdir(record.path):
        raise _refused(f"{record.path} was deleted. `git merge {record.branch}` has its commits.")
    git = Git(main.tools, record.checkout)
    ours, theirs = _settled_head(main), _settled_head(git)
    branch = git.commit(record.ref)
    if branch and not (git.contains(theirs, branch) or git.contains(ours, branch)):
        raise _refused(
            f"The worktree is on {git.branch()}, and {record.branch} has other commits. "
            "Join the two there, or merge the one that you want with git."
        )
    work = _commit_the_rest(git, theirs, message)
    result = _merged(main, record, ours, work)
    _require_unguarded(main, ours, result, protected)
    _require_room(main, git, ours, result)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    main("read-tree", "-m", "-u", ours, result)
    main("update-ref", "-m", f"dsh: merge {record.branch}", "HEAD", result, ours)
    if work != theirs:
        del git.env["GIT_INDEX_FILE"]
        git("update-ref", "-m", "dsh: commit before a merge", "HEAD", work, theirs)
        git("read-tree", "--reset", work)


def _refused(why: str) -> RefusalError:
    return RefusalError("MERGE_REFUSED", f"Nothing was merged. {why}")


def _settled_head(git: Git) -> str:
    for name, what in _UNFINISHED.items():
        if os.path.lexists(f"{git.checkout.gitdir}/{name}"):
            raise _refused(f"A {what} is under way in {git.tree}. Finish or abort it.")
    if git.names("ls-files", "--unmerged"):
        raise _refused(f"{git.tree} has unresolved conflicts. Resolve them.")
    if not (head := git.commit("HEAD")):
        raise _refused(f"{git.tree} is on a branch with no commit. Switch to another.")
    return head


def _commit_the_rest(git: Git, head: str, message: str) -> str:
    """No branch points at the commit yet."""
    changed = changed_files(git)[0]
    _require_unfiltered(git, changed)
    # Removals go first, so that a file can take the place of a folder.
    folders = {path for path in git.submodules() if os.path.isdir(f"{git.tree}/{path}")}
    gone = {path for path in changed if not _is_entry(f"{git.tree}/{path}")} - folders
    git("update-index", "--force-remove", "-z", "--stdin", feed=listed(gone))
    ignored = set(git.names("ls-files", "--others", "--ignored", "--exclude-standard"))
    kept = (path for path in changed if path not in gone and path not in ignored)
    git("update-index", "--add", "--replace", "-z", "--stdin", feed=listed(kept))
    tree = git("write-tree")
    return (
        head if tree == git("rev-parse", f"{head}^{{tree}}") else _commit(git, tree, message, head)
    )


def _is_entry(path: str) -> bool:
    """Whether git can record what is there: a file, a link or a repository."""
    if os.path.realpath(parent := os.path.dirname(path)) != parent:
        return False
    return os.path.islink(path) or os.path.isfile(path) or os.path.lexists(f"{path}/.git")


def _commit(git: Git, tree: str, message: str, *parents: str) -> str:
    if git.attempt("var", "GIT_COMMITTER_IDENT")[0]:
        raise _refused("git does not know who you are. Set user.name and user.email in it.")
    flags = (word for parent in parents for word in ("-p", parent))
    return git("commit-tree", tree, *flags, feed=message.replace("\0", "").strip() + "\n")


def _merged(main: Git, record: Record, ours: str, work: str) -> str:
    if main.contains(work, ours):
        return work
    if main.contains(ours, work):
        return ours
    options = ("--write-tree", "-z", "--name-only", "--no-messages")
    code, output = main.attempt("merge-tree", *options, ours, work)
    tree, *conflicts = filter(None, output.split("\0")) if output else [""]
    into = main.branch()
    remedy = f"Resume the session, and have the agent commit, merge {into} and resolve that."
    if code == 1 and tree:
        raise _refused(f"It conflicts with {into} in {some(conflicts)}. {remedy}")
    if code == 129:
        raise _refused(f"{into} has new commits, and to merge those dsh needs git 2.38. {remedy}")
    if code:
        raise main.failure("merge-tree")
    return _commit(main, tree, f"Merge branch '{record.branch}'", ours, work)


def _require_unfiltered(git: Git, paths: list[str]) -> None:
    """Without its filter, a file that is meant to be encrypted would be committed as it is."""
    if stored := git.filtered(paths):
        raise _refused(
            f"The git filter {some(set(stored.values()))} applies to {some(stored)}, and dsh runs "
            "no filter. Commit in the worktree, and merge with git."
        )


def _require_unguarded(main: Git, ours: str, result: str, protected: list[str]) -> None:
    """The sandbox guards files, and an agent can make a commit without writing one."""
    changed = main.names("diff-tree", "-r", "--name-only", ours, result, "--")
    if guarded := [path for path in changed if within(f"{main.tree}/{path}", protected)]:
        raise _refused(
            f"It changes what the sandbox keeps read-only: {some(guarded)}. "
            "If you want that, merge with git."
        )


def _require_room(main: Git, worktree: Git, ours: str, result: str) -> None:
    fields = main.names("diff-tree", "-r", "--raw", ours, result, "--")
    modes = {path: facts.split()[1] for facts, path in zip(fields[::2], fields[1::2])}
    for git in (main, worktree):
        _require_unfiltered(git, list(modes))
    # Git takes an ignored file for one that may be overwritten.
    tracked = set(main.names("ls-files")).difference(main.submodules())
    found = {each for path, mode in modes.items() for each in _in_the_way(main.tree, path, mode)}
    if not (blockers := found - tracked):
        main.attempt("update-index", "-q", "--ignore-submodules", "--refresh")
        if main.attempt("read-tree", "--dry-run", "-m", "-u", ours, result)[0] == 0:
            return
        blockers = set(changed_files(Git(main.tools, main.checkout))[0]).intersection(modes)
    if not blockers:
        raise main.failure("read-tree")
    raise _refused(
        f"It would overwrite what you have not committed in {main.tree}: {some(blockers)}. "
        "Commit, stash or move that first."
    )


def _in_the_way(root: str, path: str, mode: str) -> Iterator[str]:
    """The files on disk that must go for `path` to be written."""
    if mode == _ABSENT:
        return
    parts = path.split("/")
    for length in range(1, len(parts) + 1):
        place = os.path.join(root, *parts[:length])
        if os.path.islink(place) or not os.path.isdir(place):
            if os.path.lexists(place):
                yield os.path.relpath(place, root)
            return
    for folder, folders, files in () if mode == _SUBMODULE else os.walk(f"{root}/{path}"):
        links = (name for name in folders if os.path.islink(f"{folder}/{name}"))
        yield from (os.path.relpath(f"{folder}/{name}", root) for name in (*files, *links))
