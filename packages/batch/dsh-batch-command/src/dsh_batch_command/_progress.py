import os
import sys
from collections import Counter
from contextlib import suppress

from dsh_batch_command._ledger import Row
from dsh_command import note, one_line

_WIDTH = 24


class Progress:
    """A bar on a terminal, and a line for each attempt elsewhere. Errors get a line in both."""

    def __init__(self, done: int, total: int) -> None:
        self.done = done
        self.total = total
        self._verdicts = Counter[str]()
        self._draw()

    def add(self, row: Row) -> None:
        self.done += 1
        self._verdicts[row.standing] += 1
        if row.error or not sys.stderr.isatty():
            why = f": {one_line(row.error, 300)}" if row.error else ""
            name = f"{one_line(row.id, 60)} #{row.attempt}"
            note(f"[{self.done}/{self.total}] {name} {row.standing}{why}", "red" if why else None)
        self._draw()

    def _draw(self) -> None:
        if not sys.stderr.isatty():
            return
        bar = ("█" * (_WIDTH * self.done // self.total)).ljust(_WIDTH, "░")
        counts = "".join(f"  {count} {verdict}" for verdict, count in self._verdicts.items())
        with suppress(OSError):
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            line = f"{bar} {self.done}/{self.total}{counts}"[: columns - 1]
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
