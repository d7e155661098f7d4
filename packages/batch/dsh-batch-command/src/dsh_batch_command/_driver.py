"""Hands out the attempts that have no result yet, and records what comes back."""

import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryFile

import anyio
from anyio import to_thread

from dsh_batch import Attempt, BatchRunner, RunAttempt, collect_rarely
from dsh_batch_command._ledger import Ledger, open_ledger
from dsh_batch_command._meter import BatchMeter
from dsh_batch_command._plan import Plan
from dsh_batch_command._progress import Progress
from dsh_batch_command._report import Report
from dsh_command import DONE, FAILED, LIMIT, limits_from, note, print_table, run_until_signal
from dsh_kernel import DshError, open_scope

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
        if options.retry_errors:
            ledger.forget_errors()
        self._done = self._finished_attempts()
        done = sum(map(len, self._done.values()))
        self._progress = Progress(done, len(plan.tasks) * options.attempts)

    async def run(self, runner: BatchRunner) -> None:
        if not (left := self._progress.total - self._progress.done):
            return
        pending = self._pending()
        async with runner.start(self._meter) as run, anyio.create_task_group() as jobs:
            for _ in range(min(left, self._options.jobs)):
                jobs.start_soon(self._work, run, pending)

    def close(self, code: int) -> int:
        report = Report(self._ledger, self._plan, self._options.attempts)
        figures = report.figures()
        report.write_predictions()
        page = report.write_page(figures)
        note(f"The report is in {page}")
        print_table(list(figures), [list(figures.values())])
        if "not run" in figures:
            note(self._meter.refusal or "Run the same command again to go on.", "yellow")
            return code or LIMIT
        if "error" in figures:
            note("--retry-errors runs the attempts that ended in an error again.", "yellow")
            return code or FAILED
        return code

    async def _work(self, run: RunAttempt, pending: Iterator[Attempt]) -> None:
        while not self._meter.refusal and (attempt := next(pending, None)):
            if outcome := await run(attempt):
                digest = self._plan.tasks[attempt.task.id].digest
                with anyio.CancelScope(shield=True):
                    row = await to_thread.run_sync(self._ledger.record, attempt, digest, outcome)
                self._progress.add(row)

    def _pending(self) -> Iterator[Attempt]:
        limits = limits_from(self._options)
        for task, profile in self._plan:
            for number in range(1, self._options.attempts + 1):
                if number not in self._done.get(task.id, ()):
                    yield Attempt(task, number, profile.model, profile, limits)

    def _finished_attempts(self) -> dict[str, set[int]]:
        done = defaultdict[str, set[int]](set)
        for row in self._ledger:
            planned = self._plan.tasks.get(row.id)
            if planned and planned.digest != row.digest:
                raise DshError(
                    "INVALID_TASKS",
                    f"{self._options.tasks}:{planned.line}: this task or its model has changed "
                    f"since its result in {self._ledger.out}. Name the earlier model with --model, "
                    "or give the task a new id, or the batch a new --out.",
                )
            if planned and row.attempt <= self._options.attempts:
                done[row.id].add(row.attempt)
        return done
