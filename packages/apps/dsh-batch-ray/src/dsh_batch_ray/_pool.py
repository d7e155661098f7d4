"""The driver's side: workers, and their replacement when they die."""

import logging
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, chdir, suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import anyio
import ray
from anyio import to_thread
from ray.exceptions import RayError

from dsh_batch import Attempt, Meter, Outcome, Result
from dsh_batch_attempt import packed
from dsh_batch_ray._worker import Charge, Ended, Worker
from dsh_kernel import DshError, describe

_CLOSE_SECONDS = 10
_CALLS_AT_ONCE = 100_000


@dataclass(eq=False)
class _Seat:
    actor: Any
    load: int = 0


class Pool:
    def __init__(self, meter: Meter, size: int, retries: int, start_timeout: float) -> None:
        self._meter = meter
        self._size = size
        self._retries = retries
        self._start_timeout = start_timeout
        self._seats: list[_Seat] = []
        self._keys = count()
        self._actors: Any = ray.remote(Worker).options(
            num_cpus=0, scheduling_strategy="SPREAD", max_concurrency=_CALLS_AT_ONCE
        )

    async def run(self, attempt: Attempt) -> Outcome | None:
        try:
            if workspace := attempt.task.workspace:
                archive = await to_thread.run_sync(packed, workspace)
                attempt = replace(attempt, task=attempt.task._replace(workspace=archive))
            for _ in range(self._retries):
                with suppress(RayError):
                    return await self._run_once(attempt)
            return await self._run_once(attempt)
        except Exception as error:
            return Outcome(Result(verdict="error", error=describe(error)))

    async def check(self) -> None:
        """Start one worker, so that a cluster which cannot fails the batch and not each attempt."""
        try:
            await self._ready(self._idlest())
        except RayError as error:
            remedy = "Install the same dsh and Python on every node."
            raise DshError("RAY_FAILED", f"A worker did not start. {remedy}\n{error}") from None

    async def close(self) -> None:
        with anyio.move_on_after(_CLOSE_SECONDS, shield=True):
            for closing in [seat.actor.close.remote() for seat in self._seats]:
                with suppress(RayError):
                    await closing

    async def _run_once(self, attempt: Attempt) -> Outcome | None:
        seat, key = self._idlest(), next(self._keys)
        seat.load += 1
        try:
            await self._ready(seat)
            message = await seat.actor.begin.remote(key, attempt)
            while not isinstance(message, Ended):
                if isinstance(message, Charge):
                    await self._meter.charge(message.cost)
                answer = isinstance(message, Charge) or await self._meter.admit()
                message = await seat.actor.advance.remote(key, answer)
            return message.outcome
        except RayError:
            self._dismiss(seat)
            raise
        finally:
            seat.load -= 1

    async def _ready(self, seat: _Seat) -> None:
        with anyio.move_on_after(self._start_timeout):
            await seat.actor.ready.remote()
            return
        problem = f"No worker was ready in {self._start_timeout:g} s. See `ray status`."
        raise DshError("RAY_FAILED", problem)

    def _idlest(self) -> _Seat:
        if len(self._seats) < self._size and all(seat.load for seat in self._seats):
            self._seats.append(_Seat(self._actors.remote()))
        return min(self._seats, key=lambda seat: seat.load)

    def _dismiss(self, seat: _Seat) -> None:
        if seat in self._seats:
            self._seats.remove(seat)
            logging.getLogger("dsh").warning("A worker was lost. Its attempts start again.")


@asynccontextmanager
async def open_pool(
    meter: Meter, address: str, workers: int | None, retries: int, start_timeout: float
) -> AsyncIterator[Pool]:
    cpus = await _connect(address, start_timeout)
    try:
        pool = Pool(meter, workers or max(cpus, 1), retries, start_timeout)
        try:
            await pool.check()
            yield pool
        finally:
            await pool.close()
    finally:
        ray.shutdown()


async def _connect(address: str, timeout: float) -> int:
    """Gives the number of the cluster's CPUs."""

    def connect() -> int:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        return int(ray.cluster_resources().get("CPU", 0))

    try:
        # Workers import from the driver's directory, and a cloned repository must plant no code.
        with chdir(sys.prefix), anyio.fail_after(timeout):
            return await to_thread.run_sync(connect, abandon_on_cancel=True)
    except Exception as error:
        remedy = "Start one with `ray start --head`, or set batch.address."
        problem = f'No Ray cluster answers at "{address}". {remedy}\n{describe(error)}'
        raise DshError("RAY_FAILED", problem) from None
