"""Turns a stored session into a batch task: its first files, its prompt and a check."""

from dsh_session_task._checks import Check
from dsh_session_task._episode import Episode, episode_of
from dsh_session_task._making import Wishes, make_task
from dsh_session_task._tasks_file import TASKS

__all__ = ["TASKS", "Check", "Episode", "Wishes", "episode_of", "make_task"]
