"""The file, process and sandbox services over a remote helper."""

from dsh_remote_world._calls import remote_files, sandbox_call
from dsh_remote_world._subprocess import RemoteSubprocess

__all__ = ["RemoteSubprocess", "remote_files", "sandbox_call"]
