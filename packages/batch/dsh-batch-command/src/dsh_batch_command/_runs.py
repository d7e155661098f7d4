"""Folders of results, read for a comparison. A run is one model's attempts in one folder."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dsh_batch_command._ledger import Ledger, Row
from dsh_batch_command._provenance import Setup, limits_in_words
from dsh_kernel import DshError


@dataclass(eq=False)
class Run:
    folder: Path
    model: str | None
    label: str = ""
    tasks: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    """The attempts, by the task's id."""

    @property
    def rows(self) -> Iterator[Row]:
        return (row for rows in self.tasks.values() for row in rows)

    def limits(self) -> list[str]:
        return sorted({limits_in_words(row.limits) for row in self.rows if row.limits is not None})

    def setups(self) -> list[Setup]:
        digests = dict.fromkeys(row.profile for row in self.rows if row.profile)
        return [setup for digest in digests if (setup := Setup.load(self.folder, digest))]


def read_runs(folders: Sequence[Path]) -> list[Run]:
    if twice := [p for p, count in Counter(map(Path.resolve, folders)).items() if count > 1]:
        raise DshError("INVALID_RESULTS", f"{twice[0]} is named twice. Name each folder once.")
    runs = [run for folder in folders for run in _runs_in(folder)]
    if len(runs) < 2:
        problem = f"{folders[0]} holds one model's results. Name another folder to compare it with."
        raise DshError("INVALID_RESULTS", problem)
    names = Counter(folder.resolve().name for folder in folders)
    models = Counter(run.folder for run in runs)
    for run in runs:
        name = run.folder.resolve().name
        name = name if names[name] == 1 else str(run.folder)
        name = name.encode(errors="replace").decode()
        run.label = name if models[run.folder] == 1 else f"{name} ({run.model})"
    return runs


def _runs_in(folder: Path) -> list[Run]:
    runs: dict[str | None, Run] = {}
    try:
        for row in Ledger(folder).finished():
            run = runs.setdefault(row.model, Run(folder, row.model))
            slim = {"answer": "", "error": None, "changed": None}
            run.tasks[row.id].append(row.model_copy(update=slim))
    except OSError as error:
        problem = f"{folder / 'results.jsonl'} cannot be read: {error.strerror}."
        raise DshError("INVALID_RESULTS", f"{problem} Name the --out of a batch.") from None
    if not runs:
        raise DshError("INVALID_RESULTS", f"{folder} has no results yet. Run its batch first.")
    # Results are in the order in which they ended, which must not decide what the base is.
    return sorted(runs.values(), key=lambda run: run.model or "")
