"""Start and own process trees on this machine. It needs a running asyncio loop."""

from dsh_process_tree._collector import Collect, Excerpt
from dsh_process_tree._executable import find_executable
from dsh_process_tree._pipes import Reader, Writer
from dsh_process_tree._process import Exit, Process, Runner, Spawn
from dsh_process_tree._supervisor import Supervisor
from dsh_process_tree._terminal import Foreground, Size

__all__ = [
    "Collect",
    "Excerpt",
    "Exit",
    "Foreground",
    "Process",
    "Reader",
    "Runner",
    "Size",
    "Spawn",
    "Supervisor",
    "Writer",
    "find_executable",
]
