"""Runs a batch's attempts on a Ray cluster. Nothing is read from a shared disk."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic import Field, field_validator
from typing_extensions import override

from dsh_batch import BatchRunner, Meter, RunAttempt
from dsh_kernel import Config, provider

__all__ = ["RayConfig", "batch_ray"]


class RayConfig(Config):
    address: str = Field(default="auto", min_length=1)
    """The cluster, as `HOST:PORT`. `auto` takes `RAY_ADDRESS`, or this machine's cluster."""
    workers: int | None = Field(default=None, ge=1)
    """Processes that share the attempts; by default, the cluster's CPUs. They reserve no CPU."""
    retries: int = Field(default=3, ge=0)
    """How often an attempt starts again when its worker dies. After that it is an error."""
    start_timeout: float = Field(default=120, gt=0)
    """Seconds to wait for the cluster, and for a worker."""

    @field_validator("address")
    @classmethod
    def _of_a_running_cluster(cls, address: str) -> str:
        if address == "local":
            raise ValueError("dsh starts no cluster. Run `ray start --head`, or use batch-local")
        return address


class RayRunner(BatchRunner):
    def __init__(self, config: RayConfig) -> None:
        self._config = config

    @override
    @asynccontextmanager
    async def start(self, meter: Meter) -> AsyncIterator[RunAttempt]:
        # Ray reads these as it is imported. Under `uv run` it would upload the current directory.
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0")
        from dsh_batch_ray._cluster import open_cluster

        async with open_cluster(meter, **dict(self._config)) as run:
            yield run


@provider(BatchRunner)
async def batch_ray(config: RayConfig) -> AsyncIterator[BatchRunner]:
    yield RayRunner(config)
