"""What bubblewrap's commands share: a network for each session, and the seccomp filter.

Both are held as descriptors of this process and opened by runners through /proc. So they need no
file that a command could replace, and they end with this process however it ends.
"""

from __future__ import annotations

import os
import select
import subprocess
import sys
from typing import Sequence

from dsh_host.sandbox import _seccomp
from dsh_host.sandbox._backend import PROBE_SECONDS, UnusableError, last_line
from dsh_host.sandbox._mounts import pinnable
from dsh_host.sandbox._path_policy import PathPolicy


class Sessions:
    def __init__(self) -> None:
        self._networks: dict[str, dict[tuple[str, ...], dict[str, int]]] = {}
        self._pins: dict[str, dict[PathPolicy, frozenset[str]]] = {}
        self._filter: int | None = None

    def pinned(self, path_policy: PathPolicy) -> frozenset[str]:
        known = self._pins.setdefault(path_policy.temp_directory, {})
        key = path_policy._replace(mode="", network=False, proxy_port=None)
        if key not in known:
            known[key] = pinnable(path_policy)
        return known[key]

    def namespaces(self, path_policy: PathPolicy, runner: Sequence[str], sh: str) -> dict[str, str]:
        """The session's `user` and `net` namespaces, which `runner` makes on first use."""
        known, key = self._networks.setdefault(path_policy.temp_directory, {}), tuple(runner)
        if key not in known:
            known[key] = _open_network(runner, sh)
        return {kind: _path_of(descriptor) for kind, descriptor in known[key].items()}

    def filter_path(self) -> str:
        if self._filter is None:
            self._filter = _filter_in_memory()
        return _path_of(self._filter)

    def release(self, temp_directory: str) -> None:
        self._pins.pop(temp_directory, None)
        for network in self._networks.pop(temp_directory, {}).values():
            for descriptor in network.values():
                os.close(descriptor)

    def close(self) -> None:
        for temp_directory in list(self._networks):
            self.release(temp_directory)
        if self._filter is not None:
            os.close(self._filter)
            self._filter = None


def _filter_in_memory() -> int:
    assert sys.platform == "linux"
    program = _seccomp.program(os.uname().machine, internet=True)
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("dsh-seccomp")
    else:  # A Python that was built for an old C library, as conda-forge's is.
        import ctypes

        close_on_exec = 1
        descriptor = ctypes.CDLL(None).memfd_create(b"dsh-seccomp", close_on_exec)
    os.write(descriptor, program)
    return descriptor


def _path_of(descriptor: int) -> str:
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def _open_network(runner: Sequence[str], sh: str) -> dict[str, int]:
    argv = [*runner, "--unshare-net", "--ro-bind", "/", "/", "--", sh, "-c", "echo $$; read _"]
    pipe, env = subprocess.PIPE, {"PATH": os.defpath}
    try:
        with subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd="/"
        ) as maker:
            try:
                return _namespaces_of(maker)
            finally:
                maker.kill()
    except OSError as error:
        raise UnusableError(f"the session's network cannot be made: {error}") from None


def _namespaces_of(maker: subprocess.Popen[bytes]) -> dict[str, int]:
    assert sys.platform == "linux"
    assert maker.stdout
    waiting = select.poll()
    waiting.register(maker.stdout, select.POLLIN)
    if not waiting.poll(PROBE_SECONDS * 1000):
        raise subprocess.TimeoutExpired(maker.args, PROBE_SECONDS)
    pid = os.read(maker.stdout.fileno(), 32).strip()
    if not pid.isdigit():
        raise UnusableError(last_line(maker.communicate(timeout=PROBE_SECONDS)[1]))
    folder = f"/proc/{int(pid)}/ns"
    if os.path.samefile(f"{folder}/net", "/proc/self/ns/net"):
        raise UnusableError("it did not make a network namespace")
    return {kind: os.open(f"{folder}/{kind}", os.O_RDONLY) for kind in ("user", "net")}
