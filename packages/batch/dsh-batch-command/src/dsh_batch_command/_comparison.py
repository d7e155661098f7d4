"""The figures of `dsh compare`. The terminal, the JSON and the page all show these."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from dsh_batch_command._intervals import Estimate, paired_difference, pass_rate
from dsh_batch_command._ledger import Row
from dsh_batch_command._runs import Run
from dsh_kernel import Value
from dsh_llm import Usage

_MAX_DIFFERENCES = 12
_Unverified = Mapping[Run, set[str]]
"""The ids of each run's tasks that have no `verify`."""


class Flip(Value):
    id: str
    before: tuple[int, int]
    after: tuple[int, int]
    """Both as attempts passed and attempts made."""

    @property
    def change(self) -> float:
        return self.after[0] / self.after[1] - self.before[0] / self.before[1]


class Figures(Value):
    """One run's, on the tasks with one tag or on all. Means are for one attempt."""

    run: str
    tag: str | None
    tasks: int
    attempts: int
    errors: int
    ungraded: int
    rate: Estimate | None
    paired: int
    """The tasks that the base has too."""
    difference: Estimate | None
    cost: float | None
    steps: float
    seconds: float


class About(Value):
    run: str
    directory: str
    model: str | None
    profiles: tuple[str, ...]
    builds: tuple[str, ...]
    limits: tuple[str, ...]
    base: str | None
    """The run that it is compared with."""
    flips: tuple[Flip, ...]
    """The worst first."""
    notes: tuple[str, ...]


class Comparison(Value):
    runs: tuple[About, ...]
    figures: tuple[Figures, ...]


def compare(runs: Sequence[Run]) -> Comparison:
    tags = defaultdict[str, set[str]](set)  # Shared, as an older run may have none.
    for row in (row for run in runs for row in run.rows):
        for tag in row.tags:
            tags[tag].add(row.id)
    unverified = _unverified(runs)
    bases = {run: _base_of(run, runs) for run in runs}
    pairs = {run: _pairs(run, base, unverified) if base else {} for run, base in bases.items()}
    groups = [(None, None), *sorted(tags.items())]
    return Comparison(
        runs=tuple(_about(run, bases[run], pairs[run], unverified) for run in runs),
        figures=tuple(
            _figures(run, tag, tasks, pairs[run], unverified[run])
            for tag, members in groups
            for run in runs
            if (tasks := [task for task in run.tasks if members is None or task in members])
        ),
    )


def _unverified(runs: Sequence[Run]) -> _Unverified:
    """Older results do not say, so for them any run's verdict on the task has to tell."""
    seen = {row.id for run in runs for row in run.rows if row.verdict == "unverified"}
    return {
        run: {
            task
            for task, rows in run.tasks.items()
            if not next((r.verified for r in rows if r.verified is not None), task not in seen)
        }
        for run in runs
    }


def _base_of(run: Run, runs: Sequence[Run]) -> Run | None:
    """The same model in the first folder, or else the first run."""
    first = runs[0]
    if run.folder != first.folder:
        return next((r for r in runs if r.folder == first.folder and r.model == run.model), first)
    return None if run is first else first


def _counterparts(run: Run, base: Run) -> dict[str, str]:
    """By id. Two models in one file cannot share ids, so there equal tasks are paired."""
    if shared := {task: task for task in run.tasks if task in base.tasks}:
        return shared
    ours, theirs = _by_content(run), _by_content(base)
    return {task: theirs[digest] for digest, task in ours.items() if digest in theirs}


def _by_content(run: Run) -> dict[str, str]:
    ids = defaultdict[str | None, list[str]](list)
    for task, rows in run.tasks.items():
        ids[rows[0].task].append(task)
    return {digest: tasks[0] for digest, tasks in ids.items() if digest and len(tasks) == 1}


def _pairs(run: Run, base: Run, unverified: _Unverified) -> dict[str, Flip]:
    return {
        ours: Flip(id=ours, before=_score(base.tasks[theirs]), after=_score(run.tasks[ours]))
        for ours, theirs in _counterparts(run, base).items()
        if ours not in unverified[run] and theirs not in unverified[base]
    }


def _score(rows: Sequence[Row]) -> tuple[int, int]:
    return sum(row.verdict == "passed" for row in rows), len(rows)


def _figures(
    run: Run, tag: str | None, tasks: list[str], pairs: Mapping[str, Flip], unverified: set[str]
) -> Figures:
    rows = [row for task in tasks for row in run.tasks[task]]
    scores = [_score(run.tasks[task]) for task in tasks if task not in unverified]
    changes = [pairs[task].change for task in tasks if task in pairs]
    cost = sum((row.usage for row in rows), Usage()).cost
    return Figures(
        run=run.label,
        tag=tag,
        tasks=len(tasks),
        attempts=len(rows),
        errors=sum(row.standing == "error" for row in rows),
        ungraded=sum(row.standing == "ungraded" for row in rows),
        rate=pass_rate([passed / made for passed, made in scores]) if scores else None,
        paired=len(changes),
        difference=paired_difference(changes) if changes else None,
        cost=None if cost is None else cost / len(rows),
        steps=fmean(row.steps for row in rows),
        seconds=fmean(row.seconds for row in rows),
    )


def _about(run: Run, base: Run | None, pairs: Mapping[str, Flip], unverified: _Unverified) -> About:
    builds = (f"{r.version} {(r.commit or '')[:12]}".strip() for r in run.rows if r.version)
    flips = sorted((flip for flip in pairs.values() if flip.change), key=lambda f: (f.change, f.id))
    return About(
        run=run.label,
        directory=str(run.folder).encode(errors="replace").decode(),
        model=run.model,
        profiles=(*dict.fromkeys(setup.name for setup in run.setups()),),
        builds=(*dict.fromkeys(builds),),
        limits=tuple(run.limits()),
        base=base.label if base else None,
        flips=tuple(flips),
        notes=tuple(_notes(run, base, len(pairs), unverified)) if base else (),
    )


def _notes(run: Run, base: Run, paired: int, unverified: _Unverified) -> Iterator[str]:
    """Whatever makes the two less alike than the reader may think."""
    alone = sum(len(each.tasks.keys() - unverified[each]) - paired for each in (run, base))
    if not paired:
        yield "They share no task that has a verify command, so there is no difference to give."
    elif alone:
        yield f"Tasks that only one of them has, which the difference leaves out: {alone}."
    versions = (
        (rows[0].task, base.tasks[t][0].task) for t, rows in run.tasks.items() if t in base.tasks
    )
    if changed := sum(bool(ours and theirs and ours != theirs) for ours, theirs in versions):
        yield f"Tasks whose prompt, commands or guards differ between them: {changed}."
    if (now := run.limits()) and (then := base.limits()) and now != then:
        yield f"Their limits differ: {', '.join(now)} against {', '.join(then)}."
    ours, theirs = run.setups(), base.setups()
    if len(ours) == len(theirs) == 1 and (settings := ours[0].differences(theirs[0])):
        more = ", …" * (len(settings) > _MAX_DIFFERENCES)
        yield f"Their profiles differ in {', '.join(settings[:_MAX_DIFFERENCES])}{more}."
