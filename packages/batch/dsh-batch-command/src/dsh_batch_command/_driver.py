"""Hands out the attempts that have no result yet, and records what comes back."""

import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryFile

import anyio
from anyio import to_thread

from dsh_batch import Attempt, BatchRunner, Outcome, Result, RunAttempt, collect_rarely
from dsh_batch_command._hidden import packed
from dsh_batch_command._ledger import Ledger, Row, open_ledger
from dsh_batch_command._meter import BatchMeter
from dsh_batch_command._plan import Plan, Planned
from dsh_batch_command._progress import Progress
from dsh_batch_command._provenance import Setup, limits_given, limits_in_words
from dsh_batch_command._report import Report
from dsh_command import DONE, FAILED, LIMIT, limits_from, note, print_table, run_until_signal
from dsh_kernel import DshError, describe, open_scope
from dsh_launch import build

_FILES_OF_AN_ATTEMPT = 32


def drive(options: Namespace) -> int:
    _allow_open_files(options.jobs)
    with TemporaryFile() as spool:
        plan = Plan(options, spool)
        runner = plan.runner()
        collect_rarely()
        with (
            open_ledger(options.out) as ledger,
            (ledger.out / "spending.txt").open("a+", encoding="utf-8") as journal,
        ):
            batch = _Batch(options, plan, ledger, BatchMeter(journal, options.budget, options.rate))

            async def run() -> int:
                async with open_scope(*runner) as scope:
                    await batch.run(scope.get(BatchRunner))
                return DONE

            return batch.close(run_until_signal(run))


def _allow_open_files(jobs: int) -> None:
    """The usual soft limit, 256 or 1,024, would not hold 200 attempts."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _FILES_OF_AN_ATTEMPT * (jobs + 2)
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if 0 <= soft < wanted:
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class _Batch:
    def __init__(self, options: Namespace, plan: Plan, ledger: Ledger, meter: BatchMeter) -> None:
        self._options = options
        self._plan = plan
        self._ledger = ledger
        self._meter = meter
        self._build = build()
        self._limits = limits_given(limits_from(options))
        self._stored_setup = cache(partial(Setup.load, ledger.out))
        self._digests: dict[int, str] = {}
        self._changes: set[str] = set()
        """How this run differs from those whose results it keeps."""
        self._new_tags: dict[str, tuple[str, ...]] = {}
        self._done = self._finished_attempts()
        if self._new_tags:
            ledger.retag(self._new_tags)
        if options.retry_errors:
            ledger.forget_errors()
        done = sum(map(len, self._done.values()))
        self._progress = Progress(done, len(plan.tasks) * options.attempts)

    async def run(self, runner: BatchRunner) -> None:
        if not (left := self._progress.total - self._progress.done):
            return
        for change in sorted(self._changes):
            note(change, "yellow")
        for folder in self._plan.concealment.crowded:
            why = "holds so many tasks that agents see none of it"
            remedy = "To open a part, set sandbox-policy.allow_read and give a new --out."
            note(f"{folder} {why}. {remedy}", "yellow")
        pending = self._pending()
        async with runner.start(self._meter) as run, anyio.create_task_group() as jobs:
            for _ in range(min(left, self._options.jobs)):
                jobs.start_soon(self._work, run, pending)

    def close(self, code: int) -> int:
        report = Report(self._ledger, self._plan, self._options.attempts)
        table = report.figures()
        report.write_predictions()
        note(f"The report is in {report.write_page(table)}")
        columns = list(table[0])
        print_table(columns, [list(figures.values()) for figures in table])
        for warning in report.warnings():
            note(warning, "yellow")
        if "not run" in columns:
            note(self._meter.refusal or "Run the same command again to go on.", "yellow")
            return code or LIMIT
        if "error" in columns or "ungraded" in columns:
            note("--retry-errors runs the attempts that ended in an error again.", "yellow")
            return code or FAILED
        return code

    async def _work(self, run: RunAttempt, pending: Iterator[tuple[Attempt, Path | None]]) -> None:
        while not self._meter.refusal and (item := next(pending, None)):
            attempt, hidden = item
            if outcome := await _run_with(run, attempt, hidden):
                facts = self._provenance(self._plan.tasks[attempt.task.id])
                with anyio.CancelScope(shield=True):
                    row = await to_thread.run_sync(self._ledger.record, attempt, facts, outcome)
                self._progress.add(row)

    def _provenance(self, planned: Planned) -> dict[str, object]:
        if (key := id(planned.setup)) not in self._digests:
            planned.setup.save(self._ledger.out)
            self._digests[key] = planned.setup.digest
        return {
            "digest": planned.digest,
            "task": planned.task,
            "verified": planned.is_verified,
            "tags": planned.tags,
            "profile": self._digests[key],
            "limits": self._limits,
            "version": self._build.version,
            "commit": self._build.commit,
        }

    def _pending(self) -> Iterator[tuple[Attempt, Path | None]]:
        limits, concealment = limits_from(self._options), self._plan.concealment
        for (task, _, hidden, _), profile in self._plan:
            visible = concealment.visible(task.workspace, is_guarded=bool(hidden or task.protect))
            first = Attempt(task, 1, profile.model, profile, limits, concealment.paths, visible)
            for number in range(1, self._options.attempts + 1):
                if number not in self._done.get(task.id, ()):
                    yield replace(first, number=number), hidden

    def _finished_attempts(self) -> dict[str, set[int]]:
        done = defaultdict[str, set[int]](set)
        for row in self._ledger:
            planned = self._plan.tasks.get(row.id)
            if not planned or (self._options.retry_errors and row.verdict == "error"):
                continue
            if planned.digest != row.digest:
                raise DshError(
                    "INVALID_TASKS",
                    f"{self._options.tasks}:{planned.line}: this task or its model has changed "
                    f"since its result in {self._ledger.out}. Name the earlier model with --model, "
                    "or give the task a new id, or the batch a new --out.",
                )
            self._require_same_profile(row, planned.setup)
            if row.limits is not None and row.limits != self._limits:
                then, now = limits_in_words(row.limits), limits_in_words(self._limits)
                self._changes.add(f"The limits have changed. Earlier results: {then}. Now: {now}.")
            if row.tags != planned.tags:
                self._new_tags[row.id] = planned.tags
            if row.attempt <= self._options.attempts:
                done[row.id].add(row.attempt)
        return done

    def _require_same_profile(self, row: Row, setup: Setup) -> None:
        if row.profile is None:
            return
        if not (earlier := self._stored_setup(row.profile)):
            if row.profile == setup.digest:
                return
            what = f"profiles/{row.profile}.json, which cannot be read"
        elif earlier.choices == setup.choices and (row.version, row.commit) != self._build:
            return  # Another build has other defaults, and the results say which made them.
        elif setup.only_waits_longer_than(earlier):
            self._changes.add("The results that are kept were made with a lower shell.max_timeout.")
            return
        elif differences := earlier.differences(setup):
            more = f" and {len(differences) - 5} more" if len(differences) > 5 else ""
            what = f"{earlier.name}, which differed in {', '.join(differences[:5])}{more}"
        else:
            return
        raise DshError(
            "INVALID_OUT",
            f"The results in {self._ledger.out} were made with another profile: {what}. "
            "Give the same --profile and --set as then, or a new --out.",
        )


async def _run_with(run: RunAttempt, attempt: Attempt, hidden: Path | None) -> Outcome | None:
    if hidden:
        try:
            archive = await to_thread.run_sync(packed, hidden)
        except (OSError, ValueError) as error:
            problem = f"The hidden files cannot be read: {describe(error)}"
            return Outcome(Result(verdict="error", error=problem))
        attempt = replace(attempt, task=attempt.task._replace(hidden=archive))
    return await run(attempt)
