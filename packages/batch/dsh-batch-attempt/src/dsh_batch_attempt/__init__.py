"""Runs a batch's attempts on workers. Every runner uses this, so that their verdicts agree."""

from dsh_batch import collect_rarely
from dsh_batch_attempt._pool import CallWorker, Pool, WorkerLostError, open_pool
from dsh_batch_attempt._worker import Worker

__all__ = ["CallWorker", "Pool", "Worker", "WorkerLostError", "collect_rarely", "open_pool"]
