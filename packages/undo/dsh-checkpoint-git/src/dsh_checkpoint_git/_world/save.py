"""From a workspace to a checkpoint. Beyond one `lstat` for each path, only changes cost."""

from __future__ import annotations

import marshal
import os
import stat
import time

from dsh_checkpoint_git._world.stamps import unchanged
from dsh_checkpoint_git._world.store import Folder, RefusalError, Store, read
from dsh_checkpoint_git._world.survey import NOT_STORED, STORED, Listing, Survey

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from dsh_checkpoint_git._world.survey import Summary

DAY = 86_400
LIMITS = ("max_files", "max_bytes", "max_file_bytes")


def save(store: Store, name: str) -> None:
    if not name.replace("-", "").isalnum():
        raise RefusalError("INVALID_NAME", f"{name!r} is not letters, digits and dashes.")
    terms = store.hidden, [store.settings[limit] for limit in LIMITS]
    old: dict[str, Summary]
    try:
        old_terms, commit, tree, has_rules, old = marshal.loads(read(store.path + "/latest"))
    except (OSError, EOFError, TypeError, ValueError):
        old_terms = None
    if old_terms != terms:
        commit, tree, has_rules, old = b"", b"", False, {}
    paths = sum(summary[4] for summary in old.values())
    same = unchanged(store.root, {folder: summary[0] for folder, summary in old.items()}, paths)
    if not old or len(same) < len(old):
        survey = Survey(store, old, same, has_rules=has_rules)
        new: dict[str, Summary] = {}
        if new_tree := record(store, name, tree, edits(survey, new)):
            commit, tree = read(f"{store.refs}/{name}"), new_tree
        store.write("latest", marshal.dumps((terms, commit, tree, survey.has_rules, new)))
    store.write(f"refs/checkpoints/{name}", commit)
    if is_due_for_pruning(store):
        prune(store, name)


def record(store: Store, name: str, tree: bytes, changes: Iterator[bytes]) -> bytes | None:
    """Commit `tree` with the changes, if there are any, and return the new tree."""
    if (first := next(changes, None)) is None:
        return None

    def stream() -> Iterator[bytes]:
        # It has no parent, or pruning would free nothing.
        yield f"commit refs/checkpoints/{name}\ncommitter dsh <> 0 +0000\ndata 0\n".encode()
        yield (tree and b'M 040000 %s ""\n' % tree) + first
        yield from changes
        yield b'ls ""\n'

    return store.git("fast-import", "--quiet", "--force", "--depth=0", feed=stream()).split()[2]


def edits(survey: Survey, new: dict[str, Summary]) -> Iterator[bytes]:
    """What `git fast-import` must do to the last checkpoint. `new` is filled on the way."""
    store, old = survey.store, survey.old
    for folder in old.keys() - survey.folders:
        yield b"D %s\n" % quoted(folder)
    for folder in survey.folders:
        if listing := survey.fresh.get(folder):
            yield from edits_in(store, listing)
        new[folder] = listing.summary(store.settings["max_file_bytes"]) if listing else old[folder]
    modes, old_modes = (b"".join(each[f][2] for f in sorted(each)) for each in (new, old))
    if modes != old_modes or not old:
        yield b"M 100644 inline modes\ndata %d\n%s\n" % (len(modes), modes)


def edits_in(store: Store, listing: Listing) -> Iterator[bytes]:
    stored = {name for name, (_, fate) in listing.before.items() if fate == STORED}
    for name, (mode, size, *_) in listing.kept():
        path, fate = listing.prefix + name, STORED
        if not (name in stored and listing.is_as_before(name)):
            if stat.S_ISDIR(mode) or (data := content(store, path, mode, size)) is None:
                fate = NOT_STORED
            else:
                yield b"M 100644 inline %s\ndata %d\n%s\n" % (quoted(path), len(data), data)
        listing.fates[name] = fate
    for name in stored:
        if listing.fates.get(name) != STORED:
            yield b"D %s\n" % quoted(listing.prefix + name)


def quoted(path: str) -> bytes:
    escaped = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    return b'"files/%s"' % escaped.replace(b"\n", b"\\n")


def content(store: Store, path: str, mode: int, size: int) -> bytes | None:
    """`None` for what is too large, unreadable, or neither a file nor a link."""
    folder, _, name = path.rpartition("/")
    try:
        with Folder(store.root, folder) as fd:
            if stat.S_ISLNK(mode):
                return os.fsencode(os.readlink(name, dir_fd=fd))
            if stat.S_ISREG(mode) and size <= store.settings["max_file_bytes"]:
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                with open(os.open(name, flags, dir_fd=fd), "rb") as file:
                    data = file.read(size + 1)
                    return data if data is not None and len(data) == size else None
    except OSError:
        pass
    return None


def is_due_for_pruning(store: Store) -> bool:
    """Daily, or when a quarter too many have gathered: collecting garbage is slow."""
    if not os.path.exists(store.path + "/pruned"):
        store.write("pruned", b"")
    is_old = os.path.getmtime(store.path + "/pruned") < time.time() - DAY
    return is_old or len(os.listdir(store.refs)) > store.settings["keep"] * 1.25


def prune(store: Store, newest: str) -> None:
    import shutil

    store.write("pruned", b"")
    oldest = time.time() - store.settings["keep_days"] * DAY
    ages = sorted((each.stat().st_mtime, each.name) for each in os.scandir(store.refs))
    for rank, (saved, name) in enumerate(reversed(ages)):
        if name != newest and (saved < oldest or rank >= store.settings["keep"]):
            os.unlink(f"{store.refs}/{name}")
    store.git("gc", "--quiet", "--prune=now")
    for other in os.scandir(os.path.dirname(store.path)):
        is_ours = other.path != store.path and os.path.exists(other.path + "/pruned")
        if is_ours and other.stat().st_mtime < oldest:
            shutil.rmtree(other.path, ignore_errors=True)
