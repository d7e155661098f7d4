"""The batch seam: where the attempts of a batch run."""

from dsh_batch._custom import CustomAttempt
from dsh_batch._garbage import collect_rarely
from dsh_batch._service import BUDGET_SPENT, BatchRunner, Meter, RunAttempt
from dsh_batch._values import (
    PATCH,
    TRAJECTORY,
    TRANSCRIPT,
    Archive,
    Attempt,
    Checkout,
    Folder,
    Outcome,
    Result,
    Task,
    Verdict,
    Workspace,
)

__all__ = [
    "BUDGET_SPENT",
    "PATCH",
    "TRAJECTORY",
    "TRANSCRIPT",
    "Archive",
    "Attempt",
    "BatchRunner",
    "Checkout",
    "CustomAttempt",
    "Folder",
    "Meter",
    "Outcome",
    "Result",
    "RunAttempt",
    "Task",
    "Verdict",
    "Workspace",
    "collect_rarely",
]
