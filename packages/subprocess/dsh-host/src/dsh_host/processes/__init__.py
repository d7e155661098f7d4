"""Start and own process trees on this machine. It needs a running asyncio loop."""

from dsh_host.processes._collector import Collect, Excerpt
from dsh_host.processes._pipes import Reader, Writer
from dsh_host.processes._process import Exit, Process, Spawn
from dsh_host.processes._supervisor import Supervisor

__all__ = ["Collect", "Excerpt", "Exit", "Process", "Reader", "Spawn", "Supervisor", "Writer"]
