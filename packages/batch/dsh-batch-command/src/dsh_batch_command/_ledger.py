"""The output directory. An attempt is done once its line is whole in results.jsonl."""

import hashlib
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError
from pydantic_core import from_json, to_json

from dsh_batch import PATCH, Attempt, Outcome, Result
from dsh_batch_command._provenance import changed_files
from dsh_kernel import DshError

_BOM = b"\xef\xbb\xbf"


class Row(Result):
    id: str
    attempt: int
    model: str | None = None
    digest: str
    directory: str
    # The results of the first release have none of the rest.
    task: str | None = None
    verified: bool | None = None
    """Whether the task has `verify`, which the verdict of an error does not tell."""
    tags: tuple[str, ...] = ()
    profile: str | None = None
    """The name of a file in `profiles/`."""
    limits: dict[str, int | float] | None = None
    """Those of the command line. The profile has the others."""
    version: str | None = None
    commit: str | None = None
    changed: tuple[str, ...] | None = None

    @property
    def standing(self) -> str:
        """The verdict, with a grader that could not run told apart from other errors."""
        return "ungraded" if self.ungraded else self.verdict


class Ledger:
    def __init__(self, out: Path) -> None:
        self.out = out
        self._results = out / "results.jsonl"
        self._appending = threading.Lock()

    def __iter__(self) -> Iterator[Row]:
        with self._results.open("rb") as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    yield self._row(number, line)

    def finished(self) -> Iterator[Row]:
        """For a reader without the lock, who may meet a line that is still being written."""
        with self._results.open("rb") as file:
            for number, line in enumerate(file, 1):
                if line.strip() and not _is_torn(line):
                    yield self._row(number, line)

    def in_order(self, rank: Callable[[Row], tuple[int, int] | None]) -> Iterator[Row]:
        """The rows that have a rank. Only their places are held in memory."""
        with self._results.open("rb") as file:
            places = sorted(
                (ranked, file.tell() - len(line))
                for number, line in enumerate(file, 1)
                if line.strip() and (ranked := rank(self._row(number, line)))
            )
            for _, start in places:
                file.seek(start)
                yield self._row(0, file.readline())

    def _row(self, number: int, line: bytes) -> Row:
        try:
            return Row.model_validate_json(line.removeprefix(_BOM))
        except ValidationError:
            problem = (
                "this is not a result of dsh's. If it was one, delete the line to run its attempt "
                "again. Otherwise give --out a new directory."
            )
            raise DshError("INVALID_RESULTS", f"{self._results}:{number}: {problem}") from None

    def repair(self) -> None:
        """Drop the part of a line that a crash left. A file that is not ours stays as it is."""
        with self._results.open("a+b") as file:
            file.seek(0)
            for number, line in enumerate(file, 1):
                if _is_torn(line):
                    file.truncate(file.tell() - len(line))
                elif line.strip():
                    self._row(number, line)  # Refuses another program's file before any write.
                    if not line.endswith(b"\n"):
                        file.write(b"\n")

    def forget_errors(self) -> None:
        self._rewrite(_line(row) for row in self if row.verdict != "error")

    def retag(self, tags: Mapping[str, tuple[str, ...]]) -> None:
        """Give the results of these tasks other tags. All else in them stays."""
        self._rewrite(self._retagged(tags))

    def _retagged(self, tags: Mapping[str, tuple[str, ...]]) -> Iterator[bytes]:
        with self._results.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.strip() or (row := self._row(number, line)).id not in tags:
                    yield line
                    continue
                new = to_json(from_json(line.removeprefix(_BOM)) | {"tags": tags[row.id]}) + b"\n"
                with suppress(FileNotFoundError):
                    (self.out / directory_of(row.id, row.attempt) / "result.json").write_bytes(new)
                yield new

    def _rewrite(self, lines: Iterable[bytes]) -> None:
        kept = self._results.with_suffix(".new")
        with kept.open("wb") as file:
            file.writelines(lines)
            file.flush()
            os.fsync(file.fileno())
        kept.replace(self._results)

    def record(self, attempt: Attempt, facts: Mapping[str, Any], outcome: Outcome) -> Row:
        """Blocks until the line is on disk. Threads may call it at once."""
        patch = outcome.files.get(PATCH)
        row = Row(
            **dict(outcome.result),
            id=attempt.task.id,
            attempt=attempt.number,
            model=attempt.model,
            **facts,
            changed=None if patch is None else changed_files(patch),
            directory=directory_of(attempt.task.id, attempt.number),
        )
        folder = self.out / row.directory
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for name, content in {**outcome.files, "result.json": _line(row)}.items():
            (folder / Path(name).name).write_bytes(content)
        with self._results.open("ab") as file:
            with self._appending:
                file.write(_line(row))
                file.flush()
            os.fsync(file.fileno())
        return row


def directory_of(task_id: str, attempt: int) -> str:
    """The hash keeps apart ids that differ only in case, or in what a file's name cannot hold."""
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", task_id).strip("-")[:60] or "task"
    return f"attempts/{readable}-{hashlib.sha256(task_id.encode()).hexdigest()[:12]}/{attempt}"


def _is_torn(line: bytes) -> bool:
    """After a loss of power, a file may end in NULs."""
    if line.endswith(b"\n") or not b'{"id":"'.startswith(line.partition(b"\0")[0][:7]):
        return False
    try:
        from_json(line)
    except ValueError:
        return True
    return False


def _line(row: Row) -> bytes:
    head = row.model_dump_json(include={"id", "attempt"})
    rest = row.model_dump_json(exclude={"id", "attempt"}, exclude_none=True)
    return f"{head[:-1]},{rest[1:]}\n".encode()


@contextmanager
def open_ledger(out: Path) -> Iterator[Ledger]:
    lock = FileLock(out / ".lock")
    try:
        out.mkdir(0o700, parents=True, exist_ok=True)
        theirs = any(path.name != ".lock" for path in out.iterdir())
        if theirs and not (out / "results.jsonl").exists():
            raise DshError("INVALID_OUT", f"{out} holds other files. Give --out a new directory.")
        lock.acquire(blocking=False)
    except Timeout:
        raise DshError("BATCH_LOCKED", f"Another batch is writing to {out}. Wait for it.") from None
    except OSError as error:
        raise DshError("INVALID_OUT", f"--out {out} cannot be used: {error.strerror}.") from None
    try:
        ledger = Ledger(out)
        ledger.repair()
        yield ledger
    finally:
        lock.release()
