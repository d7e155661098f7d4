"""The driver's side of its workers: which one gets an attempt, and what follows when one dies."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import anyio
from anyio import to_thread

from dsh_batch import Attempt, Meter, Outcome, Result
from dsh_batch_attempt._worker import Charge, Ended
from dsh_batch_attempt._workspaces import packed
from dsh_kernel import DshError, describe

_CLOSE_SECONDS = 30

CallWorker = Callable[..., Awaitable[Any]]
"""Calls a method of one `Worker` by its name, wherever that is. Raises `WorkerLostError`."""


class WorkerLostError(DshError):
    def __init__(self, cause: str) -> None:
        super().__init__("WORKER_LOST", f"The attempt's worker was lost: {cause}")


@dataclass(eq=False)
class _Member:
    call: CallWorker
    load: int = 0
    is_ready: bool = False


class Pool:
    def __init__(self, meter: Meter, seats: "_Members", retries: int, *, far: bool) -> None:
        self._meter = meter
        self._members = seats  # Callers may pass it by this released name.
        self._retries = retries
        self._far = far
        self._keys = count()

    async def run(self, attempt: Attempt) -> Outcome | None:
        """A `RunAttempt`."""
        try:
            if self._far and (workspace := attempt.task.workspace):
                archive = await to_thread.run_sync(packed, workspace)
                attempt = replace(attempt, task=attempt.task._replace(workspace=archive))
            for _ in range(self._retries):
                with suppress(WorkerLostError):
                    return await self._run_once(attempt)
            return await self._run_once(attempt)
        except Exception as error:
            return Outcome(Result(verdict="error", error=describe(error)))

    async def check(self) -> None:
        """Start one worker, so that if none can start the batch fails, and not each attempt."""
        await self._members.idlest().call("ready")

    async def _run_once(self, attempt: Attempt) -> Outcome | None:
        member, key = self._members.idlest(), next(self._keys)
        member.load += 1
        try:
            if not member.is_ready:
                await member.call("ready")
                member.is_ready = True
            message = await member.call("begin", key, attempt)
            while not isinstance(message, Ended):
                if isinstance(message, Charge):
                    await self._meter.charge(message.cost)
                answer = isinstance(message, Charge) or await self._meter.admit()
                message = await member.call("advance", key, answer)
            return message.outcome
        except WorkerLostError:
            self._members.dismiss(member)
            raise
        finally:
            member.load -= 1


class _Members:
    def __init__(self, hire: Callable[[], CallWorker], size: int, share: int) -> None:
        self._hire = hire
        self._size = size
        self._share = share
        self._members: list[_Member] = []

    def idlest(self) -> _Member:
        if len(self._members) < self._size and all(s.load >= self._share for s in self._members):
            self._members.append(_Member(self._hire()))
        return min(self._members, key=lambda member: member.load)

    def dismiss(self, member: _Member) -> None:
        if member in self._members:
            self._members.remove(member)
            logging.getLogger("dsh").warning("A worker was lost. Its attempts start again.")

    async def close(self) -> None:
        async def close_one(member: _Member) -> None:
            with suppress(WorkerLostError):
                await member.call("close")

        with anyio.move_on_after(_CLOSE_SECONDS, shield=True):
            async with anyio.create_task_group() as closing:
                for member in self._members:
                    closing.start_soon(close_one, member)


@asynccontextmanager
async def open_pool(
    meter: Meter,
    hire: Callable[[], CallWorker],
    size: int,
    retries: int,
    *,
    share: int = 1,
    far: bool = False,
) -> AsyncIterator[Pool]:
    """Up to `size` workers. Another is hired when each has `share` attempts.

    Workers that are `far` cannot read this machine's disk.
    """
    members = _Members(hire, size, share)
    try:
        yield Pool(meter, members, retries, far=far)
    finally:
        await members.close()
