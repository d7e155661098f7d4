"""Workers as Ray actors."""

import logging
import sys
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, chdir
from typing import Any

import anyio
import ray
from anyio import to_thread
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dsh_batch import Meter, RunAttempt
from dsh_batch_attempt import CallWorker, Worker, WorkerLostError, open_pool
from dsh_kernel import DshError, describe

_CALLS_AT_ONCE = 100_000


@asynccontextmanager
async def open_cluster(
    meter: Meter, address: str, workers: int | None, retries: int, start_timeout: float
) -> AsyncIterator[RunAttempt]:
    cpus = await _connect(address, start_timeout)
    actors: list[_Actor] = []

    def hire() -> CallWorker:
        actors.append(_Actor(_roomiest_node(actors), start_timeout))
        return actors[-1].call

    try:
        async with open_pool(meter, hire, workers or max(cpus, 1), retries, far=True) as pool:
            try:
                await pool.check()
            except WorkerLostError as error:
                remedy = "Install the same dsh and Python on every node."
                problem = f"A worker did not start. {remedy}\n{error.__cause__}"
                raise DshError("RAY_FAILED", problem) from None
            yield pool.run
    finally:
        ray.shutdown()


class _Actor:
    def __init__(self, node: str, start_timeout: float) -> None:
        self.node: str | None = node
        """`None` once it is lost."""
        near = NodeAffinitySchedulingStrategy(node, soft=True)
        options = {"num_cpus": 0, "scheduling_strategy": near, "max_concurrency": _CALLS_AT_ONCE}
        self._handle: Any = ray.remote(Worker).options(**options).remote()
        self._start_timeout = start_timeout

    async def call(self, method: str, *arguments: object) -> Any:
        with anyio.move_on_after(self._start_timeout if method == "ready" else None):
            try:
                return await getattr(self._handle, method).remote(*arguments)
            except RayError as error:
                self.node = None
                raise WorkerLostError(describe(error)) from error
        problem = f"No worker was ready in {self._start_timeout:g} s. See `ray status`."
        raise DshError("RAY_FAILED", problem)


def _roomiest_node(actors: Sequence[_Actor]) -> str:
    """Ray's own spreading may put every actor that reserves no CPU on one node."""
    taken = Counter(actor.node for actor in actors)
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    cpus = {node["NodeID"]: node["Resources"].get("CPU", 0) for node in nodes if node["Alive"]}
    return str(max(cpus, key=lambda node: cpus[node] / (taken[node] + 1)))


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
