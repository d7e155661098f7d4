"""Copies of a checkpoint to work in, and the way back from one into the store."""

from __future__ import annotations

import errno
import os
import stat
import time

from dsh_checkpoint_git._world.fork_git import lend_repository
from dsh_checkpoint_git._world.rules import Reader, Rules
from dsh_checkpoint_git._world.save import DAY, Taking, give_name, record, valid
from dsh_checkpoint_git._world.sharing import Sharing, is_cache, names_in
from dsh_checkpoint_git._world.since import uncover
from dsh_checkpoint_git._world.snapshot import load, of_commit
from dsh_checkpoint_git._world.store import LEFT_OUT, UNREAD, Store, content, put, status
from dsh_checkpoint_git._world.survey import Survey
from dsh_checkpoint_git._world.watch import is_rebuilt
from dsh_portable.trees import remove_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from dsh_checkpoint_git._world.store import Entries

KEEP_DAYS = 7
BLOBS_AT_ONCE, WORTH_A_WRITER, MOST_WRITERS = 5000, 1000, 4


def folder_of(store: Store, name: str = "") -> str:
    """Among the stores, which sandboxes hide."""
    return os.path.join(os.path.dirname(store.path), "forks", name and valid(name))


def fork(store: Store, name: str, number: int) -> tuple[str, str, dict[str, str], list[str]]:
    snapshot, directory = load(store, name), f"{folder_of(store, name)}/{number:d}"
    if number == 1:
        remove_old(store)
    _, tree, repository, *_ = Taking(store).rules.get("") or Reader(store).rules("")
    # Under their own names, since some tools name a project after its folder.
    top = f"{directory}/{os.path.basename(tree)}"
    root = top + store.root[len(tree) :]
    os.makedirs(directory, 0o700)
    os.makedirs(root)
    os.umask(0)  # Modes are given exactly.
    write_out(store, snapshot.entries, root)
    sharing, inside = Sharing(store, tree, top), store.root[len(tree) + 1 :]
    for path in snapshot.left_out:
        sharing.left_out(os.path.join(inside, path))
    sharing.surroundings(inside)
    if repository:
        lend_repository(store, repository, top, inside)
        sharing.shared.add(repository[0])
    folders = [(path, mode) for path, (mode, _) in snapshot.entries.items() if stat.S_ISDIR(mode)]
    for path, mode in sorted(folders, reverse=True):
        os.chmod(f"{root}/{path}", stat.S_IMODE(mode))
    return root, directory, sharing.variables(), sorted(sharing.shared)


def write_out(store: Store, entries: Entries, root: str) -> None:
    """Into a new directory, so it needs none of a restore's care for what is there."""
    for path in sorted(path for path, (mode, _) in entries.items() if stat.S_ISDIR(mode)):
        os.mkdir(f"{root}/{path}", 0o700)
    files = [(path, mode, blob) for path, (mode, blob) in entries.items() if blob]
    # Making files is most of the cost, and the file system can do that side by side.
    count = min(os.cpu_count() or 1, MOST_WRITERS, 1 + len(files) // WORTH_A_WRITER)
    share, writers = len(files) // count + 1, []
    for start in range(share, len(files), share):
        if pid := os.fork():
            writers.append(pid)
            continue
        try:
            write_files(store, files[start : start + share], root)
            os._exit(0)
        except OSError as error:
            os._exit(error.errno or errno.EIO)
        finally:
            os._exit(errno.EIO)
    write_files(store, files[:share], root)
    if failure := max([0, *(os.waitpid(pid, 0)[1] for pid in writers)]):
        number = failure >> 8 or errno.EIO
        raise OSError(number, os.strerror(number), root)


def write_files(store: Store, files: list[tuple[str, int, str]], root: str) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    folder = os.open(root, os.O_RDONLY)
    for start in range(0, len(files), BLOBS_AT_ONCE):
        some = files[start : start + BLOBS_AT_ONCE]
        blobs = store.blobs({blob for _, _, blob in some})
        for path, mode, blob in some:
            data = blobs[blob]
            if stat.S_ISLNK(mode):
                os.symlink(data, path, dir_fd=folder)
                continue
            fd = os.open(path, flags, stat.S_IMODE(mode), dir_fd=folder)
            while data:
                data = data[os.write(fd, data) :]
            os.close(fd)


def save_fork(store: Store, name: str, root: str, directory: str, new_name: str) -> list[str]:
    before, original = load(store, name), store.root
    store.root, store.untrusted = root, [*store.untrusted, directory]
    survey = Survey(store, {}, set(), Rules(store, {}, has_files=False))
    edits = Taking(store, remembers=False).file_edits(survey)
    commit, tree = record(store, b"", edits) or (b"", b"")
    taken, known = (
        of_commit(store, commit.decode().strip()),
        before.entries.keys() - before.left_out,
    )
    if hiding := taken.left_out & known:
        commit, tree = record(store, tree, uncover(store, taken, hiding, known)) or (commit, tree)
        taken = of_commit(store, commit.decode().strip())
    if links := list(links_turned_back(store, taken.entries, original)):
        commit, tree = record(store, tree, links) or (commit, tree)
    give_name(store, new_name, commit)
    unheld = (path for path, (mode, _) in taken.entries.items() if mode in (LEFT_OUT, UNREAD))
    return sorted(each for path in unheld for each in work_in(store, original, path))


def links_turned_back(store: Store, entries: Entries, original: str) -> Iterator[bytes]:
    """A link that names the copy would lead nowhere once that is removed."""
    start = os.fsencode(store.root)
    for path in (path for path, (mode, _) in entries.items() if stat.S_ISLNK(mode)):
        if ((target := content(store.root, path, 0) or b"") + b"/").startswith(start + b"/"):
            yield put(f"files/{path}", os.fsencode(original) + target[len(start) :])


def work_in(store: Store, original: str, path: str) -> list[str]:
    """What differs from the original at or below a path that is left out, and might be missed."""
    above = os.path.dirname(path)
    is_installed = any(status(store.root, f"{p}/pyvenv.cfg") for p in (path, above) if p)
    if is_installed or is_rebuilt(path) or any(map(is_cache, path.split("/"))):
        return []
    if path in store.hidden or not (seen := status(store.root, path)):
        return []
    if not status(original, path):
        return [path]
    if stat.S_ISDIR(seen.st_mode):
        inside = (f"{path}/{name}" for name in names_in(store.root, path))
        return [found for each in inside for found in work_in(store, original, each)]
    if not stat.S_ISREG(seen.st_mode):
        return []
    data = content(store.root, path, largest := store.settings["max_file_bytes"])
    return [path] if data is None or data != content(original, path, largest) else []


def drop_forks(store: Store, name: str) -> None:
    remove_tree(folder_of(store, name))


def remove_old(store: Store) -> None:
    if os.path.isdir(folder := folder_of(store)):
        for each in list(os.scandir(folder)):
            if each.stat().st_mtime < time.time() - KEEP_DAYS * DAY:
                remove_tree(each.path)
