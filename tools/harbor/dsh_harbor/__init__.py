"""dsh as an agent of Harbor. This runs in Harbor's environment, and imports nothing of dsh."""

from dsh_harbor._agent import Dsh

__all__ = ["Dsh"]
