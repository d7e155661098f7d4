"""From a workspace to a checkpoint."""

from __future__ import annotations

import marshal
import os
import stat
import time

from dsh_checkpoint_git._world.store import (
    LEFT_OUT,
    PARTIAL,
    PLAIN,
    Folder,
    RefusalError,
    Store,
    read,
    unavailable,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from dsh_checkpoint_git._world.store import Entries

    Stamps = dict[str, tuple[int, int, int, int]]  # Mode, size, mtime and ctime.

DAY = 86_400


def stamp_folder(root: str, folder: str, stamps: Stamps, below: list[str]) -> None:
    prefix = folder and folder + "/"
    with Folder(root, folder) as fd:
        for name in os.listdir(fd):
            if name in (".git", PARTIAL):
                continue
            try:
                seen = os.lstat(name, dir_fd=fd)
            except FileNotFoundError:
                continue
            if stat.S_ISDIR(mode := seen.st_mode):
                stamps[prefix + name] = mode, 0, 0, 0
                below.append(prefix + name)
            else:
                stamps[prefix + name] = mode, seen.st_size, seen.st_mtime_ns, seen.st_ctime_ns


def scan(root: str, omit: Callable[[Stamps], Iterable[str]], limit: int) -> Stamps | None:
    """Level by level, so that an omitted directory is never entered. `None` past `limit`."""
    stamps: Stamps = {}
    folders = [""]
    while folders:
        level: Stamps = {}
        below: list[str] = []
        for folder in folders:
            try:
                stamp_folder(root, folder, level, below)
            except OSError:
                if not folder:
                    raise
                stamps[folder] = LEFT_OUT, 0, 0, 0
        for path in omit(level):
            has_rules = path.endswith(".gitignore")
            level[path] = (LEFT_OUT, *level[path][1:]) if has_rules else (LEFT_OUT, 0, 0, 0)
        stamps.update(level)
        if len(stamps) > limit:
            return None
        folders = [path for path in below if level[path][0]]
    return stamps


def is_git(path: str) -> bool:
    """In any case of letters, as some file systems do not tell them apart."""
    return path.rpartition("/")[2].lower() == ".git"


def survey(store: Store) -> tuple[Stamps, set[str]]:
    """Every path, and which of them are ignored or hidden."""
    settings, omitted, has_rules = store.settings, set(), False
    hidden = {os.path.relpath(path, store.root) for path in settings["hidden"]}

    def omit(level: Stamps) -> set[str]:
        nonlocal has_rules
        has_rules = has_rules or any(path.endswith(".gitignore") for path in level)
        ignored = store.ignored(list(level)) if has_rules and level else set()
        found = {p for p in level if p in ignored or p in hidden or is_git(p)}
        omitted.update(found)
        return found

    stamps = scan(store.root, omit, settings["max_files"])
    if stamps is None:
        raise too_large(store, "max_files")
    sizes = (size for _, size, _, _ in stamps.values() if size <= settings["max_file_bytes"])
    if sum(sizes) > settings["max_bytes"]:
        raise too_large(store, "max_bytes")
    return stamps, omitted


def too_large(store: Store, limit: str) -> RefusalError:
    amount = f"{store.settings[limit]:,} {limit[4:]}"
    return unavailable(
        f"{store.root} holds over {amount}. Ignore some or raise checkpoint.{limit}."
    )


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


def record(store: Store, name: str, stamps: Stamps, known: Entries) -> Entries:
    """Commit the workspace. Only paths that are not `known` are read."""
    import hashlib
    import json

    entries: Entries = {}

    def stream() -> Iterable[bytes]:
        yield f"commit refs/checkpoints/{name}\ncommitter dsh <> 0 +0000\ndata 0\n".encode()
        for path, (mode, size, _, _) in stamps.items():
            quoted = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
            quoted = b'"files/%s"' % quoted.replace(b"\n", b"\\n")
            if mode == LEFT_OUT or stat.S_ISDIR(mode):
                entries[path] = mode, ""
            elif path in known and known[path][1]:
                entries[path] = known[path]
                yield b"M 100644 %s %s\n" % (known[path][1].encode(), quoted)
            elif (data := content(store, path, mode, size)) is None:
                entries[path] = LEFT_OUT, ""
            else:
                entries[path] = mode, hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()
                yield b"M 100644 inline %s\ndata %d\n%s\n" % (quoted, len(data), data)
        modes = {path: mode for path, (mode, _) in entries.items() if mode != PLAIN}
        listing = json.dumps(modes, sort_keys=True).encode()
        yield b"M 100644 inline modes\ndata %d\n%s\n" % (len(listing), listing)

    store.git("-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", "--force", feed=stream())
    return entries


def save(store: Store, name: str) -> None:
    if not name.replace("-", "").isalnum():
        raise RefusalError("INVALID_NAME", f"{name!r} is not letters, digits and dashes.")
    rules = repr(store.settings)
    try:
        old_rules, commit, omitted, settled, packed = marshal.loads(read(store.path + "/latest"))
    except (OSError, EOFError, TypeError, ValueError):
        old_rules = None
    known: Entries = {}
    if old_rules == rules and scan(store.root, omitted.intersection, len(settled)) == settled:
        store.write(f"refs/checkpoints/{name}", commit)
    else:
        began = time.time_ns()
        stamps, omitted = survey(store)
        if old_rules == rules:
            known = {p: e for p, e in marshal.loads(packed).items() if stamps.get(p) == settled[p]}
        packed = marshal.dumps(record(store, name, stamps, known))
        settled = {p: s if has_settled(s[3], began) else None for p, s in stamps.items()}
        commit = read(f"{store.refs}/{name}")
        store.write("latest", marshal.dumps((rules, commit, omitted, settled, packed)))
    if is_due_for_pruning(store):
        prune(store, name)


def has_settled(changed_ns: int, now_ns: int) -> bool:
    """Within one tick of the file system's clock, a file could change and keep its timestamps."""
    return now_ns - changed_ns > (50_000_000 if changed_ns % 1_000_000_000 else 2_000_000_000)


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
