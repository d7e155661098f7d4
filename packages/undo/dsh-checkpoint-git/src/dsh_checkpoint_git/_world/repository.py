"""A repository's files, and what they mean: refs, HEAD, the index and the stash."""

from __future__ import annotations

import os

from dsh_checkpoint_git._world.history import ALTERNATES, file_of, state
from dsh_checkpoint_git._world.places import borrows_hidden
from dsh_checkpoint_git._world.pool import listed
from dsh_checkpoint_git._world.store import GitError, Store, store_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from dsh_checkpoint_git._world.snapshot import Snapshot

STASH, OBJECTS, LFS = "refs/stash", "objects", "lfs"
COMPANIONS = ("logs/", "sharedindex.", "packed-refs", "ORIG_HEAD", "AUTO_MERGE")
"""Files that change by themselves. They follow what they accompany, and are never a change."""


def split(key: str) -> tuple[str, str]:
    """A linked work tree's folder, and the name within it."""
    parts = key.split("/", 2)
    return (
        (f"worktrees/{parts[1]}/", parts[2]) if parts[0] == "worktrees" and parts[2:] else ("", key)
    )


def is_id(value: bytes) -> bool:
    return len(value) in (40, 64) and not value.strip(b"0123456789abcdef")


def packed_refs(data: bytes) -> dict[str, bytes]:
    pairs = (line.partition(b" ") for line in data.split(b"\n"))
    return {os.fsdecode(name): value for value, _, name in pairs if is_id(value) and is_ref(name)}


def is_ref(name: bytes) -> bool:
    """A name becomes a path, and `packed-refs` may hold anything."""
    parts = name.split(b"/")
    is_plain = all(part and not part.startswith(b".") for part in parts) and b"\0" not in name
    return is_plain and parts[0] == b"refs" and len(parts) > 1


class Repository:
    """A key is a ref's name, a file's name, `OBJECTS` or `LFS`."""

    def __init__(
        self, store: Store, files: dict[str, bytes], modes: dict[str, int], objects: str
    ) -> None:
        self.store, self.files, self.modes, self.objects = store, files, modes, objects
        self.directory = ""
        self.held: dict[str, int] = {}
        self.is_damaged = False
        self.exists = "HEAD" in files
        self.refs = packed_refs(files.get("packed-refs", b""))
        self.refs.update((name, files[name].strip()) for name in files if name.startswith("refs/"))
        self._indexes: dict[str, bytes | None] = {}

    @classmethod
    def live(cls, store: Store, directory: str) -> Repository:
        stamps = state(store, directory)
        files = {name: data for name in stamps if (data := file_of(directory, name)) is not None}
        made = cls(store, files, {name: stamps[name][0] for name in files}, directory + "/objects")
        made.directory = directory
        return made

    @classmethod
    def recorded(cls, snapshot: Snapshot, place: str) -> Repository:
        store, key = snapshot.store, store_name(place)
        files, manifests = (
            {p[len(start) :]: blob for p, blob in snapshot.others.items() if p.startswith(start)}
            for start in (f"git/{key}/_", f"held/{key}/")
        )
        blobs = store.blobs({*files.values(), *manifests.values()}) if files or manifests else {}
        _, modes, is_damaged, _ = snapshot.places.get(place, ([], {}, False, 0))
        contents = {name: blobs[blob] for name, blob in files.items()}
        made = cls(store, contents, modes, f"{store.path}/pool/{key}/objects")
        made.held = listed(b"".join(blobs[blob] for blob in manifests.values()))
        made.directory, made.is_damaged = os.path.join(store.root, place), is_damaged
        return made

    def keys(self) -> set[str]:
        files = (name for name in self.files if not split(name)[1].startswith(COMPANIONS))
        return {*files, *self.refs}

    def value(self, key: str) -> object:
        """`None` if there is no such thing."""
        if key == STASH and key in self.refs:
            return self.refs[key], self.stashes()
        if key.startswith("refs/"):
            return self.refs.get(key)
        if split(key)[1] == "index":
            if key not in self._indexes:
                self._indexes[key] = self._staged(key)
            return self._indexes[key]
        return (self.modes.get(key), self.files[key]) if key in self.files else None

    def agrees(self, other: Repository, key: str) -> bool:
        if split(key)[1] == "index" and self.files.get(key) == other.files.get(key):
            return True
        return self.value(key) == other.value(key)

    def differences(self, later: Repository) -> set[str]:
        keys = {key for key in self.keys() | later.keys() if not self.agrees(later, key)}
        if later.is_damaged and not self.is_damaged:
            keys.add(OBJECTS)
        if any(path.startswith("lfs/") for path, _ in self.held.items() - later.held.items()):
            keys.add(LFS)
        return keys

    def _staged(self, key: str) -> bytes | None:
        """`git status` rewrites the index, so its bytes say little."""
        if key not in self.files:
            return None
        shared = key[: -len("index")] + "sharedindex."
        files = {split(n)[1]: data for n, data in self.files.items() if n.startswith(shared)}
        files = {name: data for name, data in files.items() if "/" not in name}
        try:
            return self.git("ls-files", "-svz", files={**files, "index": self.files[key]}) or None
        except GitError:
            return self.files[key]

    def stashes(self) -> list[bytes]:
        """As `git stash list` has them. Expiring the reflog empties that, and leaves the ref."""
        lines = self.files.get("logs/" + STASH, b"").splitlines() if STASH in self.refs else []
        return [words[1] for words in map(bytes.split, lines) if words[1:]]

    def branch(self, own: str) -> str | None:
        """The ref that a work tree has checked out."""
        head = self.files.get(own + "HEAD", b"").strip()
        return os.fsdecode(head[5:]) if head.startswith(b"ref: ") else None

    def commits(self, key: str) -> list[bytes]:
        """What the key holds by itself, and not by way of a branch."""
        if key == STASH:
            return list(filter(is_id, dict.fromkeys([*self.stashes(), self.refs.get(key, b"")])))
        value = self.files.get(key, b"") if split(key)[1] == "HEAD" else self.refs.get(key, b"")
        return [value.strip()] if is_id(value.strip()) else []

    def tips(self, start: str = "") -> list[bytes]:
        return [tip for key in self.keys() if key.startswith(start) for tip in self.commits(key)]

    def count(self, tips: list[bytes], without: Iterable[bytes]) -> int | None:
        """How many commits lead to `tips` and not to the others. `None` if git cannot tell."""
        others = set(without)
        if others.issuperset(tips):
            return 0
        feed = [tip + b"\n" for tip in tips] + [b"^%s\n" % tip for tip in others]
        try:
            if self._types(tips).count(b"missing"):
                return None
            return int(self.git("rev-list", "--count", "--ignore-missing", "--stdin", feed=feed))
        except GitError:
            return None

    def _types(self, names: list[bytes]) -> list[bytes]:
        return self.git("cat-file", "--batch-check", feed=[name + b"\n" for name in names]).split()

    def is_whole(self) -> bool:
        """Whether all is there that its refs lead to."""
        feed = [tip + b"\n" for tip in self.tips()]
        is_partial = b"promisor" in self.files.get("config", b"")
        options = ["--missing=allow-any"] * is_partial
        try:
            if feed:
                self.git("rev-list", "--objects", "--quiet", *options, "--stdin", feed=feed)
        except GitError:
            return False
        return True

    def git(
        self, *arguments: str, feed: Iterable[bytes] = (), files: dict[str, bytes] | None = None
    ) -> bytes:
        shallow = {"shallow": self.files["shallow"]} if "shallow" in self.files else {}
        env = self.store.view({**shallow, **(files or {})}, self.files.get("config", b""))
        if os.path.isdir(self.objects):
            env["GIT_OBJECT_DIRECTORY"] = self.objects
        lines = os.fsdecode(self.files.get(ALTERNATES, b"")).replace("\0", "").splitlines()
        others = [os.path.join(self.directory, "objects", line) for line in ["", *lines]]
        others = [other for other in others if os.path.isdir(other)]
        # This git is not confined, and a count of commits would tell of another's repository.
        if borrows_hidden(self.store, others):
            raise GitError("CHECKPOINT_FAILED", f"{self.directory} borrows hidden objects.")
        env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = ":".join(o for o in others if ":" not in o)
        return self.store.git(*arguments, feed=feed, env=env)
