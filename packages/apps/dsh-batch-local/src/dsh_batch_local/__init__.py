"""Runs a batch's attempts in the process that drives it."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial

from typing_extensions import override

from dsh_batch import BatchRunner, Meter, RunAttempt
from dsh_batch_attempt import run_attempt
from dsh_kernel import provider

__all__ = ["batch_local"]


class LocalRunner(BatchRunner):
    @override
    def start(self, meter: Meter) -> AbstractAsyncContextManager[RunAttempt]:
        return nullcontext(partial(run_attempt, meter=meter))


@provider(BatchRunner)
async def batch_local() -> AsyncIterator[BatchRunner]:
    yield LocalRunner()
