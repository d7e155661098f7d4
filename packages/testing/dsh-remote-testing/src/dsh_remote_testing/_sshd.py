import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from itertools import takewhile
from pathlib import Path
from typing import Self

from dsh_remote_testing._machine import Machine

_START_SECONDS = 30


def make_key(path: Path, kind: str = "ed25519", passphrase: str = "") -> str:
    """Write a key pair, and give the public half as known_hosts and authorized_keys spell it."""
    quick = ["-a", "1", *(["-b", "2048"] if kind == "rsa" else [])]
    argv = ["ssh-keygen", "-q", "-t", kind, *quick, "-N", passphrase, "-f", str(path)]
    subprocess.run(argv, check=True)
    return " ".join(Path(f"{path}.pub").read_text().split()[:2])


class Sshd:
    """OpenSSH's server on a `Machine`, with keys of its own. `settings` go in its config."""

    def __init__(self, machine: Machine, *settings: str) -> None:
        self.machine = machine
        self.folder = Path(tempfile.mkdtemp(dir=machine.folder))
        self.host_key = make_key(self.folder / "host")
        self.identity = self.folder / "user"
        self.authorized_keys = self.folder / "authorized_keys"
        self.authorized_keys.write_text(make_key(self.identity) + "\n")
        self.known_hosts = self.folder / "known_hosts"
        self.known_hosts.write_text(f"[127.0.0.1]:* {self.host_key}\n")
        self._settings = settings

    def __enter__(self) -> Self:
        for _ in range(3):  # Another process can take the port first.
            if self._start():
                self.config_file = self.client_config()
                """For a client. It names this server `box`."""
                return self
        raise RuntimeError(f"sshd did not start: {(self.folder / 'log').read_text()}")

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()

    def client_config(self, *first: str) -> str:
        """A config that keeps clear of the user's own keys, agent and known hosts.

        As always in one, the first value of a setting wins.
        """
        lines = [
            *first,
            "Host *",
            "HostName 127.0.0.1",
            f"Port {self.port}",
            f"User {getpass.getuser()}",
            f"UserKnownHostsFile {self.known_hosts}",
            "GlobalKnownHostsFile /dev/null",
            "UpdateHostKeys no",
            "IdentityAgent none",
        ]
        for_every_host = takewhile(lambda line: not line.startswith("Host "), first)
        if not any(line.startswith("IdentityFile") for line in for_every_host):
            lines.append(f"IdentityFile {self.identity}")
        descriptor, path = tempfile.mkstemp(dir=self.folder)
        with open(descriptor, "w") as file:
            file.write("\n".join(lines) + "\n")
        return path

    def _start(self) -> bool:
        with socket.create_server(("127.0.0.1", 0)) as placeholder:
            self.port: int = placeholder.getsockname()[1]
        config, log = self.folder / "sshd_config", self.folder / "log"
        config.write_text("\n".join(self._server_config()) + "\n")
        log.write_text("")
        sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin") or "sshd"
        argv = [*self.machine.serve, sshd, "-D", "-f", str(config), "-E", str(log)]
        self._process = subprocess.Popen(argv, stdin=subprocess.DEVNULL)
        deadline = time.monotonic() + _START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            if "Server listening" in log.read_text():
                return True
            time.sleep(0.005)
        self.__exit__()
        return False

    def _server_config(self) -> list[str]:
        return [
            *self._settings,
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {self.folder}/host",
            f"AuthorizedKeysFile {self.authorized_keys}",
            "PidFile none",
            "StrictModes no",
            "UsePAM no",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
            "PermitUserRC no",
            "Subsystem sftp internal-sftp",
            "SetEnv " + " ".join(f'"{name}={value}"' for name, value in self.machine.env.items()),
        ]
