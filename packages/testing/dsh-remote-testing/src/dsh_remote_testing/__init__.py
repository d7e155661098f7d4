"""Far sides for tests and benchmarks. All of them listen on loopback, and need Linux."""

from dsh_remote_testing._e2b import E2bEmulator, in_private_network, privately
from dsh_remote_testing._machine import Machine, python38
from dsh_remote_testing._relay import Relay
from dsh_remote_testing._sshd import Sshd, make_key
from dsh_remote_testing._worlds import FarSide, far_side

__all__ = [
    "E2bEmulator",
    "FarSide",
    "Machine",
    "Relay",
    "Sshd",
    "far_side",
    "in_private_network",
    "make_key",
    "privately",
    "python38",
]
