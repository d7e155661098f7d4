"""The shipped profiles, each pointed at a far side of its own."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from dsh_remote_testing._e2b import E2bEmulator
from dsh_remote_testing._machine import Machine, python38
from dsh_remote_testing._sshd import Sshd


class FarSide(NamedTuple):
    machine: Machine
    profile: str
    connection: Mapping[str, object]
    """Settings of the slot that is named after the profile."""
    env: Mapping[str, str]
    """For the harness."""

    def settings(self, cwd: str, **more: object) -> dict[str, object]:
        """As `--set` takes them."""
        slot = {**self.connection, "cwd": cwd, **more}
        return {f"{self.profile}.{key}": value for key, value in slot.items()}


@contextmanager
def far_side(kind: str, env: Mapping[str, str] | None = None) -> Iterator[FarSide]:
    """`kind` is paramiko, openssh, unshare or e2b. Under paramiko the helper runs on Python 3.8."""
    with Machine(python38() if kind == "paramiko" else sys.executable, env) as machine:
        if kind == "unshare":
            yield FarSide(machine, "ssh", {"use": "ssh-command", "command": machine.enter}, {})
        elif kind == "e2b":
            with E2bEmulator(machine) as emulator:
                yield FarSide(machine, "e2b", {}, emulator.env)
        else:
            use = {"paramiko": "ssh-paramiko", "openssh": "ssh-command"}[kind]
            with Sshd(machine) as sshd:
                connection = {"use": use, "host": "box", "config_file": sshd.config_file}
                yield FarSide(machine, "ssh", connection, {})
