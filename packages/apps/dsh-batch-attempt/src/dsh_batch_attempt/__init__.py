"""Runs one attempt of a batch. Every runner uses this, so that their verdicts agree."""

from dsh_batch_attempt._attempt import run_attempt
from dsh_batch_attempt._workspaces import packed

__all__ = ["packed", "run_attempt"]
