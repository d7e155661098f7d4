"""From a checkpoint to a repository, by writing its files as git would. No hook can run."""

from __future__ import annotations

import hashlib
import os
import shlex
import time
import zlib
from contextlib import suppress

from dsh_checkpoint_git._world.history import file_of
from dsh_checkpoint_git._world.keep import Keeper, lexists
from dsh_checkpoint_git._world.pool import COPIED_BYTES, copy, share
from dsh_checkpoint_git._world.repository import LFS, OBJECTS, STASH, Repository, packed_refs, split
from dsh_checkpoint_git._world.restore import IN_THE_WAY, act_on, write
from dsh_checkpoint_git._world.store import PLAIN, Folder, skeleton, status

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class Rewinding:
    def __init__(self, keeper: Keeper, place: str, now: Repository, target: Repository) -> None:
        self.keeper, self.place, self.now, self.target = keeper, place, now, target
        self.directory = target.directory
        self.live = Repository.live(keeper.store, self.directory)
        self.problems: list[str] = []

    def apply(self, chosen: list[str]) -> list[str]:
        """Returns a sentence for each thing that went wrong. It may be repeated."""
        live, target = self.live, self.target
        keys = [key for key in chosen if key not in (OBJECTS, LFS) and not live.agrees(target, key)]
        # After an interruption, anything may have happened.
        if any(live.value(key) and not live.agrees(self.now, key) for key in keys):
            return [f"{self.place} has changed meanwhile."]
        for lock in (f"{key}.lock" for key in [*keys, "packed-refs"]):
            if status("/", f"{self.directory}/{lock}"):
                return [f"{self.place}/{lock} exists. If no git is running, remove it."]
        try:
            self.note_commits(keys)
            if not target.files and not os.path.isabs(self.place):
                self.remove_all()
                return []
            if "" not in target.files:
                self.make_room()
                self.objects()
            self.rewind(keys)
        except OSError as error:
            if error.errno not in IN_THE_WAY:
                raise
            self.problems.append(f"{self.place} could not be written: {error}.")
        return self.problems

    def kept_as(self, name: str) -> str:
        parts = ("dot-git" if part == ".git" else part for part in self.place.split("/"))
        return "/".join(filter(None, ("git", *parts, name)))

    def note_commits(self, keys: list[str]) -> None:
        """Its pool is a repository, so that what the undo drops can be fetched from there."""
        pool = os.path.dirname(self.now.objects)
        dropped = [(key, tip) for key in keys for tip in self.live.commits(key)]
        if dropped and os.path.isdir(pool):
            os.makedirs(pool + "/refs", exist_ok=True)
            for name, data in skeleton(self.live.files.get("config", b"")).items():
                with open(f"{pool}/{name}", "wb") as file:
                    file.write(data)
            for key, tip in dropped:
                about = ascii(f"{key} in {self.place}")
                self.keeper.note(f"git fetch {shlex.quote(pool)} {tip.decode()}  # {about}")

    def remove_all(self) -> None:
        if status("/", self.directory):
            act_on("/", self.directory, self.keeper.sweep, self.kept_as(""))

    def make_room(self) -> None:
        if "" in self.live.files:  # A pointer has taken the directory's place.
            self.remove_all()
        for name in ("refs/heads", "refs/tags", "objects/pack", "objects/info"):
            with Folder("/", f"{self.directory}/{name}", makes=True):
                pass

    def objects(self) -> None:
        """Before any ref names them, and a pack before its index."""
        pool, copied, damaged = os.path.dirname(self.target.objects), 0, 0
        for path, size in sorted(self.target.held.items(), reverse=True):
            there = status("/", f"{self.directory}/{path}")
            if there and there.st_size == size and not self.now.is_damaged:
                continue
            if not is_sound(f"{pool}/{path}", size):
                damaged += 1
                continue
            folder, _, name = path.rpartition("/")
            with Folder(pool, folder) as source:  # noqa: SIM117 - Python 3.8
                with Folder("/", f"{self.directory}/{folder}", makes=True) as fd:
                    if there and os.path.samestat(there, os.lstat(name, dir_fd=source)):
                        continue
                    if there or copied + size <= COPIED_BYTES or not share(name, source, fd):
                        copy(name, source, name, fd)
                        copied += size
        if damaged:
            self.problems.append(
                f"{damaged:,} object files of {self.place} were overwritten in place or never "
                "held, and are lost. Run `git fsck` there."
            )

    def rewind(self, keys: list[str]) -> None:
        live, target = self.live, self.target
        refs = [key for key in keys if key.startswith("refs/")]
        self.unpack({key for key in refs if key not in target.refs})
        packed = packed_refs(target.files.get("packed-refs", b""))
        if packed and "packed-refs" not in live.files and packed.keys() <= set(refs):
            self.put("packed-refs")
        else:
            packed = {}
        # What goes makes way for what comes. HEAD makes it a repository, so that is last.
        for key in sorted(
            keys, key=lambda key: (target.value(key) is not None, key == "HEAD", key)
        ):
            tree, name = split(key)
            for other in target.files.keys() - live.files.keys() if name == "index" else ():
                if other.startswith(tree + "sharedindex."):
                    self.put(other)
            if key in refs or name == "HEAD":
                self.log(key, f"{tree}logs/{name}")
            if key not in refs or key in target.files or key not in target.refs:
                self.put(key)
            elif key not in packed or key in live.files:
                self.set(key, target.refs[key] + b"\n")
        for tree in {split(key)[0] for key in keys} - {split(name)[0] for name in target.files}:
            if tree and status("/", folder := f"{self.directory}/{tree[:-1]}"):
                act_on("/", folder, self.keeper.sweep, self.kept_as(tree[:-1]))

    def unpack(self, removed: set[str]) -> None:
        lines, is_kept = [], True
        for line in (old := self.live.files.get("packed-refs", b"")).splitlines(keepends=True):
            if not line.startswith(b"^"):  # Which continues the line before it.
                is_kept = os.fsdecode(line.strip().partition(b" ")[2]) not in removed
            lines += [line] * is_kept
        if (new := b"".join(lines)) != old:
            self.set("packed-refs", new)

    def log(self, key: str, name: str) -> None:
        """The reflog gains a line, so that git itself keeps and shows what the undo dropped."""
        old, new = (tip_of(side, key) for side in (self.live, self.target))
        logged = file_of(self.directory, name)
        if key == STASH or not logged or self.target.value(key) is None:
            self.put(name)
        elif old and new and old != new:
            line = b"%s %s dsh <> %d +0000\tdsh undo\n" % (old, new, time.time())
            self.set(name, logged + line, keeps=False)

    def put(self, name: str) -> None:
        self.set(name, self.target.files.get(name), self.target.modes.get(name, PLAIN))

    def set(self, name: str, data: bytes | None, mode: int = PLAIN, *, keeps: bool = True) -> None:
        path = f"{self.directory}/{name}".rstrip("/")
        folder, _, leaf = path.rpartition("/")
        if data is not None:
            with Folder("/", folder, makes=True) as fd:
                if lexists(leaf, fd) and keeps:
                    clear = self.keeper.keep if name in self.live.files else self.keeper.sweep
                    if not name or name in self.live.files or not self.holds_refs(name):
                        clear(fd, leaf, self.kept_as(name))
                write(fd, leaf, mode, data)
        elif name in self.live.files:
            act_on("/", path, self.keeper.sweep, self.kept_as(name))
            # An empty `rebase-merge` would still count as a rebase.
            parts = name.split("/")[:-1]
            with suppress(OSError):
                while len(parts) > (2 if parts[:1] in (["refs"], ["logs"]) else 0):
                    act_on("/", "/".join([self.directory, *parts]), remove_folder)
                    parts.pop()

    def holds_refs(self, name: str) -> bool:
        """Such as `topic/mine`, made since, where `topic` is to come back."""
        inside = (each for each in self.live.files if each.startswith(name + "/"))
        return any(status("/", f"{self.directory}/{each}") for each in inside)


def remove_folder(fd: int, name: str) -> None:
    os.rmdir(name, dir_fd=fd)


def tip_of(side: Repository, key: str) -> bytes:
    branch = side.branch(split(key)[0]) if split(key)[1] == "HEAD" else None
    return b"".join(side.commits(branch or key)[:1])


def is_sound(path: str, size: int) -> bool:
    """A linked file changes with the workspace's. Each kind carries its own checksum."""
    name = os.path.basename(path)
    if not os.path.isfile(path) or os.path.getsize(path) != size:
        return False
    if name.endswith(".promisor"):
        return True
    with open(path, "rb") as file:

        def pass_to(take: Callable[[bytes], object], count: int) -> None:
            for start in range(0, count, 1 << 16):
                take(file.read(min(1 << 16, count - start)))

        if name.endswith((".pack", ".idx", ".mtimes")):
            digest = hashlib.sha256() if len(name) > 64 else hashlib.sha1()
            pass_to(digest.update, size - digest.digest_size)
            return file.read() == digest.digest()
        if len(name) == 64:
            pass_to((digest := hashlib.sha256()).update, size)
            return digest.hexdigest() == name
        try:
            pass_to((stream := zlib.decompressobj()).decompress, size)
        except zlib.error:
            return False
        return stream.eof
