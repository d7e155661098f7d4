"""Runs a batch's attempts on this machine: in the driver, and if many, in more processes."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pydantic import Field
from typing_extensions import override

from dsh_batch import BatchRunner, Meter, RunAttempt
from dsh_batch_attempt import CallWorker, Worker, open_pool
from dsh_batch_local._children import Child
from dsh_kernel import Config, provider, task_group

__all__ = ["LocalConfig", "batch_local"]

_WORTH_A_PROCESS = 32


class LocalConfig(Config):
    workers: int | None = Field(default=None, ge=1)
    """Processes that share the attempts. By default one for every 32, and one a CPU at most."""
    retries: int = Field(default=3, ge=0)
    """How often an attempt starts again when its worker dies. After that it is an error."""


class LocalRunner(BatchRunner):
    def __init__(self, config: LocalConfig) -> None:
        self._config = config

    @override
    @asynccontextmanager
    async def start(self, meter: Meter) -> AsyncIterator[RunAttempt]:
        workers, retries = self._config.workers, self._config.retries
        # Windows cannot hand a socket to a child in this way.
        size = 1 if sys.platform == "win32" else workers or _cpus()
        unhired = [Worker()]

        def hire() -> CallWorker:
            if unhired:
                return _directly(unhired.pop())
            tasks.start_soon((child := Child()).live)
            return child.call

        share = 1 if workers else _WORTH_A_PROCESS
        async with (
            task_group() as tasks,
            open_pool(meter, hire, size, retries, share=share) as pool,
        ):
            yield pool.run


def _directly(worker: Worker) -> CallWorker:
    async def call(method: str, *arguments: object) -> Any:
        return await getattr(worker, method)(*arguments)

    return call


def _cpus() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@provider(BatchRunner)
async def batch_local(config: LocalConfig) -> AsyncIterator[BatchRunner]:
    yield LocalRunner(config)
