"""What dsh knows of each worktree. It lies beside the worktree, where no sandbox writes."""

from __future__ import annotations

import fcntl
import glob
import hashlib
import json
import os
import re
from contextlib import suppress
from typing import Any

from dsh_worktree_git._world.repository import (
    Checkout,
    RefusalError,
    invalid,
    points_at,
    read,
    within,
    write,
)


class Record:
    def __init__(self, path: str, main: Checkout) -> None:
        self.path, self.name = path, os.path.basename(path)
        self.branch = f"dsh/{self.name}"
        self.ref = f"refs/heads/{self.branch}"
        self.file = f"{path}:json"  # No name has a colon, so no worktree can have this path.
        stored: dict[str, Any] = json.loads(read(self.file) or "{}")
        self.exists = bool(stored)
        self.main = Checkout(*stored.get("main", main))
        self.base: str = stored.get("base", "")
        self.is_whole: bool = stored.get("is_whole", False)
        """Not while it is being made or removed. Then it holds nobody's work."""
        self.submodules: list[list[str]] = stored.get("submodules", [])
        """The path, the common directory and the first commit of each that dsh checked out."""

    def save(self) -> None:
        keys = ("main", "base", "is_whole", "submodules")
        write(self.file, json.dumps({key: getattr(self, key) for key in keys}))

    @property
    def checkout(self) -> Checkout:
        return self.linked("", self.main.common)

    def linked(self, path: str, common: str) -> Checkout:
        """The worktree of the repository `common` that lies at `path` in this one."""
        tree = os.path.join(self.path, path).rstrip("/")
        return Checkout(tree, f"{common}/worktrees/dsh-{self.name}", common)

    @property
    def is_linked(self) -> bool:
        return points_at(self.checkout.gitdir, self.path)

    def lock(self) -> None:
        """Until this process ends."""
        os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
        descriptor = os.open(f"{self.path}:lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(descriptor).st_nlink:
                return
        except BlockingIOError:
            pass
        message = f"The worktree {self.name} is in use by another dsh."
        raise RefusalError("WORKTREE_BUSY", f"{message} Close that one, or choose another name.")

    def tidy_up(self) -> None:
        """A name that has no worktree needs no lock."""
        if not os.path.exists(self.file):
            with suppress(FileNotFoundError):
                os.unlink(f"{self.path}:lock")


def home_of(settings: dict[str, Any]) -> str:
    home = settings["home"] if os.access(settings["home"], os.W_OK) else "~/.dsh"
    named = os.path.join(os.path.expanduser(home), "worktrees")
    folder, hidden = os.path.realpath(named), settings["hidden"]
    for path in () if hidden is None else (named, folder):
        if within(path, settings["writable"]) and not within(path, hidden):
            raise invalid(f"The agent could change {folder}. Work in a narrower directory.")
    os.makedirs(folder, 0o700, exist_ok=True)
    return folder


def records(home: str, main: Checkout) -> dict[str, Record]:
    found = {}
    for file in sorted(glob.glob(f"{glob.escape(home)}/*/*:json")):
        record = Record(file[: -len(":json")], main)
        if record.main != main and not record.is_linked:
            _follow_a_move(record, main)
        if record.exists and record.main == main:
            found[record.name] = record
    return found


def record_named(home: str, main: Checkout, name: str) -> Record:
    if not re.fullmatch(r"(?!.*\.\.|.*\.$|.*\.lock$)\w[\w.-]{0,63}", name, re.ASCII):
        raise invalid(
            f"{name!r:.80} cannot name a worktree. Use up to 64 letters, digits, dots, dashes "
            "and underscores, such as fix-login."
        )
    label = re.sub(r"[^\w-]", "_", os.path.basename(main.tree), flags=re.ASCII)[:40]
    digest = hashlib.sha256(os.fsencode(main.tree)).hexdigest()[:8]
    record = records(home, main).get(name) or Record(f"{home}/{label}-{digest}/{name}", main)
    if record.main != main:
        raise invalid(f"{record.path} belongs to {record.main.tree}. Choose another name.")
    return record


def _follow_a_move(record: Record, main: Checkout) -> None:
    """The repository may have been renamed, and is then the one that still names the worktree."""
    if not (points_at(record.linked("", main.common).gitdir, record.path) and record.is_whole):
        return
    for each in record.submodules:
        for old, new in ((record.main.common, main.common), (record.main.tree, main.tree)):
            if within(each[1], [old]):
                each[1] = new + each[1][len(old) :]
                break
    record.main = main
    for path, common, _ in [["", main.common, ""], *record.submodules]:
        tree, gitdir, _ = record.linked(path, common)
        if os.path.realpath(tree) == tree and os.path.isfile(f"{tree}/.git"):
            write(f"{tree}/.git", f"gitdir: {gitdir}\n")
    record.save()
