"""Start and own process trees on this machine. It needs a running asyncio loop."""

from dsh_host.processes._collector import Collect, Excerpt
from dsh_host.processes._executable import find_executable
from dsh_host.processes._pipes import Reader, Writer
from dsh_host.processes._process import Exit, Process, Spawn
from dsh_host.processes._supervisor import Supervisor
from dsh_host.processes._terminal import Foreground, Size
from dsh_secrets import child_environment

__all__ = [
    "Collect",
    "Excerpt",
    "Exit",
    "Foreground",
    "Process",
    "Reader",
    "Size",
    "Spawn",
    "Supervisor",
    "Writer",
    "child_environment",
    "find_executable",
]
