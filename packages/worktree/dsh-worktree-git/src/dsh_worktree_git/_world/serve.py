"""One request, and one line of JSON in reply."""

from __future__ import annotations

import json
import os
import signal
import sys
import tempfile
from typing import Any, Sequence

from dsh_worktree_git._world.git import Git, Tools
from dsh_worktree_git._world.lifetime import create, remove
from dsh_worktree_git._world.merge import merge
from dsh_worktree_git._world.records import Record, home_of, record_named, records
from dsh_worktree_git._world.repository import RefusalError, find_checkout, invalid
from dsh_worktree_git._world.work import work_in


class Verbs:
    def __init__(self, settings: dict[str, Any], home: str, scratch: str) -> None:
        self._workspace, self._home = settings["workspace"], home
        self._protected = settings["protected"]
        checkout = find_checkout(self._workspace)
        untrusted = [*settings["writable"], checkout.tree, checkout.common, home]
        self._main = Git(Tools(untrusted, scratch), checkout)

    def list(self) -> object:
        found = records(self._home, self._main.checkout).values()
        return [self._described(record) for record in found]

    def open(self, name: str | None, may_create: bool) -> object:
        name = os.urandom(3).hex() if name is None else name
        record = record_named(self._home, self._main.checkout, name)
        if not (record.exists or may_create):
            raise invalid(f"There is no worktree {name} here. `dsh worktrees` lists them.")
        record.lock()
        record = Record(record.path, self._main.checkout)  # Its last holder may have changed it.
        if record.is_whole and (os.path.isdir(record.path) or not may_create):
            return self._described(self._record(name))
        try:
            return self._described(record, True, create(self._main, record, self._workspace))
        finally:
            record.tidy_up()

    def work(self, name: str) -> object:
        return work_in(self._main, self._record(name))

    def merge(self, name: str, message: str) -> None:
        merge(self._main, self._record(name), message, self._protected)

    def drop(self, name: str, seen: Sequence[Any] | None) -> None:
        record = self._record(name)
        work: Sequence[Any] = work_in(self._main, record)
        given_up = seen[1:] if seen else [()] * 4
        if any(set(now) - set(then) for now, then in zip(work[1:], given_up)):
            message = f"The worktree {name} is kept: it holds work that you were not asked about."
            raise RefusalError("WORKTREE_UNMERGED", message)
        remove(self._main, record)

    def _record(self, name: str) -> Record:
        record = record_named(self._home, self._main.checkout, name)
        if not record.is_whole:
            raise invalid(f"The worktree {name} is incomplete. Run: dsh worktrees drop {name}")
        if os.path.isdir(record.path) and not record.is_linked:
            raise invalid(
                f"{self._main.checkout.common} no longer knows the worktree {name}. Its files are "
                f"in {record.path}: copy what you need, and delete that folder."
            )
        return record

    def _described(self, record: Record, *more: object) -> object:
        return [record.name, record.main.tree, self._workspace, record.path, record.branch, *more]


def main(settings: dict[str, Any], verb: str, arguments: Sequence[object]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that a half-made worktree goes.
    reply: Sequence[object]
    try:
        home = home_of(settings)
        with tempfile.TemporaryDirectory(prefix=".", dir=home) as scratch:
            reply = None, getattr(Verbs(settings, home, scratch), verb)(*arguments)
    except RefusalError as refusal:
        reply = refusal.args
    except OSError as error:
        reply = "WORKTREE_FAILED", f"The worktree cannot be used: {error}."
    print(json.dumps(reply), flush=True)
    if verb == "open":
        sys.stdin.buffer.read()  # The lock is held until dsh lets go.
