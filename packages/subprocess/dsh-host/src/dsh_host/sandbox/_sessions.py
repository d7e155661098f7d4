"""What a session's commands share: its stores and, under bubblewrap, its namespaces and filter.

Namespaces and the filter are held as descriptors of this process and opened by runners through
/proc. So they need no file that a command could replace, and they end with this process however it
ends.
"""

from __future__ import annotations

import os
import sys
from typing import Callable, Sequence

from dsh_host.sandbox import _seccomp
from dsh_host.sandbox._backend import UnusableError, waiting_in
from dsh_host.sandbox._mirrors import Mirrors
from dsh_host.sandbox._mounts import Mount, pinnable
from dsh_host.sandbox._path_policy import PathPolicy
from dsh_host.sandbox._placeholders import Placeholders
from dsh_host.sandbox._redirects import Redirects
from dsh_host.sandbox._session_stores import SessionStores
from dsh_host.sandbox._stand_ins import StandIns
from dsh_host.sandbox._stores import Stores
from dsh_host.sandbox._views import HeldView


class Sessions:
    def __init__(self) -> None:
        self._networks: dict[str, dict[tuple[str, ...], dict[str, int]]] = {}
        self._pins: dict[str, dict[PathPolicy, frozenset[str]]] = {}
        self._views: dict[str, dict[object, HeldView]] = {}
        self._filter: int | None = None
        self.stores = Stores()
        self.session_stores = SessionStores()
        self._mirrors = Mirrors()
        self.stand_ins = StandIns(self._mirrors)
        self.redirects = Redirects(self._mirrors)
        self.placeholders = Placeholders()

    def pinned(self, path_policy: PathPolicy) -> frozenset[str]:
        known = self._pins.setdefault(path_policy.temp_directory, {})
        key = path_policy._replace(mode="", network=False, proxy_port=None, terminal=False)
        if key not in known:
            known[key] = pinnable(path_policy)
        return known[key]

    def namespaces(self, path_policy: PathPolicy, runner: Sequence[str], sh: str) -> dict[str, str]:
        """The session's `user` and `net` namespaces, which `runner` makes on first use."""
        known, key = self._networks.setdefault(path_policy.temp_directory, {}), tuple(runner)
        if key not in known:
            known[key] = _open_network(runner, sh)
        return {kind: _path_of(descriptor) for kind, descriptor in known[key].items()}

    def view(
        self,
        path_policy: PathPolicy,
        runner: Sequence[str],
        sh: str,
        plan: Callable[[], Sequence[Mount]],
        outlook: object,
    ) -> tuple[str, str]:
        """The path and name of a mount namespace that is as `plan` now says, made by `runner`."""
        known = self._views.setdefault(path_policy.temp_directory, {})
        view = known.setdefault((path_policy._replace(proxy_port=None), *runner), HeldView())
        return _path_of(view.current(runner, sh, plan, outlook)), view.name

    def filter_path(self) -> str:
        if self._filter is None:
            self._filter = _filter_in_memory()
        return _path_of(self._filter)

    def release(self, temp_directory: str) -> None:
        self._pins.pop(temp_directory, None)
        for view in self._views.pop(temp_directory, {}).values():
            view.close()
        self.placeholders.release(temp_directory)
        self.stores.release(temp_directory)
        for each in (self.stand_ins, self.redirects, self._mirrors):
            each.forget()
        for network in self._networks.pop(temp_directory, {}).values():
            for descriptor in network.values():
                os.close(descriptor)

    def close(self) -> None:
        for temp_directory in {*self._networks, *self._pins, *self.stores.sessions}:
            self.release(temp_directory)
        self.session_stores.close()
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
    try:
        with waiting_in([*runner, "--unshare-net", "--ro-bind", "/", "/"], sh) as process:
            if os.path.samefile(f"{process}/ns/net", "/proc/self/ns/net"):
                raise UnusableError("it did not make a network namespace")
            return {kind: os.open(f"{process}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")}
    except OSError as error:
        raise UnusableError(f"the session's network cannot be made: {error}") from None
