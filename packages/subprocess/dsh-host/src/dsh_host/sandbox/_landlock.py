"""Landlock and seccomp, for Linux machines that forbid namespaces."""

from __future__ import annotations

import os
import stat
import sys
from contextlib import suppress
from typing import Iterator, Mapping, Sequence

from dsh_host.sandbox import _seccomp
from dsh_host.sandbox._backend import (
    UnusableError,
    output_of,
    prove,
    required,
    system_program,
    trusted_pythons,
)
from dsh_host.sandbox._entry import entry
from dsh_host.sandbox._path_policy import (
    HIDDEN,
    READ,
    WRITE,
    PathPolicy,
    access_at,
    ancestors,
    is_real,
)

assert sys.platform == "linux"

_WRITE_FILE, _READ_FILE, _MAKE_DEVICES = 1 << 1, 1 << 2, 1 << 6 | 1 << 11
_CHANGE_DIRECTORY, _REFER, _TRUNCATE, _RESOLVE_UNIX = 0x1FF0, 1 << 13, 1 << 14, 1 << 16
_SCOPES = 0b11  # abstract Unix sockets and signals
_FILE_RIGHTS = _WRITE_FILE | _READ_FILE | _TRUNCATE
_ALL_WRITES = (_FILE_RIGHTS | _CHANGE_DIRECTORY | _REFER) & ~_MAKE_DEVICES
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")

_ASK_ABI = """
import ctypes, os, sys
abi = ctypes.CDLL(None, use_errno=True).syscall(*map(ctypes.c_long, (444, 0, 0, 1)))
print(abi) if abi > 0 else sys.exit("the kernel lacks it: " + os.strerror(ctypes.get_errno()))
"""

# It travels as an argument, because a remote world has no copy of this package on disk. Python's
# start-up changes signals and the locale variables, so both are put back. Importing `ctypes` and
# `os`, and not just the C modules beneath them, would nearly double the cost of each command.
_LAUNCHER = """
import _ctypes as ctypes, _signal, posix as os, sys
class Long(ctypes._SimpleCData): _type_ = "l"
class Int(ctypes._SimpleCData): _type_ = "i"
class Pointer(ctypes._SimpleCData): _type_ = "z"
class Function(ctypes.CFuncPtr):
    _flags_, _restype_ = ctypes.FUNCFLAG_CDECL | ctypes.FUNCFLAG_USE_ERRNO, Int
def call(name, *words):
    function = Function(ctypes.dlsym(ctypes.dlopen(None), name))
    result = function(*[Long(word) if isinstance(word, int) else word for word in words])
    if result < 0:
        print("landlock-run:", os.strerror(ctypes.get_errno()), file=sys.stderr)
        sys.exit(125)
    return result
def pack(size, *numbers):
    return b"".join(number.to_bytes(size, sys.byteorder) for number in numbers)
end = sys.argv.index("--")
handled, scopes, port, bpf, *rules = sys.argv[1:end]
with open("/proc/self/environ", "rb") as file:
    env = dict(pair.split(b"=", 1) for pair in file.read().split(b"\\0") if b"=" in pair[1:])
ruleset = call("syscall", 444, pack(8, int(handled), 3 if port else 0, int(scopes)), 24, 0)
if port:  # No TCP port can be bound, and only this one called.
    call("syscall", 445, ruleset, 2, pack(8, 2, int(port)), 0)
for rights, path in zip(rules[::2], rules[1::2]):
    try:
        target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        continue
    if os.readlink("/proc/self/fd/%d" % target) == path:
        call("syscall", 445, ruleset, 1, pack(8, int(rights)) + pack(4, target), 0)
    os.close(target)
call("prctl", 38, 1, 0, 0, 0)  # no new privileges
header, held = pack(4, 0x20080522, 0), (Int * 6)()
call("capget", header, held)
kept = held[1] & 0b1011  # CHOWN, DAC_OVERRIDE and FOWNER
call("capset", header, pack(4, kept, kept, 0, 0, 0, 0))
call("syscall", 446, ruleset, 0)
if bpf:
    code = Pointer(bytes.fromhex(bpf))
    call("prctl", 22, 2, pack(8, len(bpf) // 16) + bytes(code), 0, 0)
for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
    _signal.signal(number, _signal.SIG_DFL)
os.execve(sys.argv[end + 1], sys.argv[end + 1 :], env)
"""


class Landlock:
    name = "landlock"
    reports = True
    state = ""
    makes_private = False
    outdated_signatures: tuple[str, ...] = ()
    denial_signatures: tuple[str, ...] = (
        "permission denied",
        "operation not permitted",
        "invalid cross-device link",
        "temporary failure in name resolution",
        "could not resolve host",
    )

    def __init__(self, python: str, sh: str, abi: int, machine: str) -> None:
        self._python = python
        self._sh = sh
        self._abi = abi
        self._machine = machine

    def gaps(self, path_policy: PathPolicy) -> dict[str, str]:
        abi, filtered, online = self._abi, _seccomp.supports(self._machine), path_policy.network
        split = ", ".join(_split_directories(path_policy.layers()))
        port = self._proxy_port(path_policy)
        gaps = [
            ("protected", True, "git's hooks and config are writable inside the workspace"),
            ("deny_write", bool(path_policy.deny_write), "deny_write binds only the file tools"),
            ("metadata", True, "modes, owners and times of outside files can be changed"),
            ("devices", True, "/dev/shm and your other terminals are shared with the machine"),
            ("loopback", not online, "there is no private loopback, so local servers cannot run"),
            ("network", not online and not filtered, f"no seccomp filter fits {self._machine}"),
            (
                "network",
                bool(port),
                "a program can skip the proxy and reach any host at the proxy's port number",
            ),
            ("sockets", abi < 9, "the machine's Unix sockets, such as Docker's, can be reached"),
            ("processes", abi < 6, "your other processes can be signalled"),
            ("writes", abi < 3, "outside files can be truncated"),
            ("work", abi < 2, "files cannot be renamed between directories"),
            ("work", bool(split), f"no entry can be added to {split}, above a hidden path"),
        ]
        return {name: text for name, applies, text in gaps if applies}

    def wrap(
        self, argv: Sequence[str], env: Mapping[str, str], path_policy: PathPolicy
    ) -> tuple[list[str], dict[str, str]]:
        command, outer_env = entry(self._sh, argv, env, path_policy.temp_directory)
        later = {_REFER: 2, _TRUNCATE: 3, _RESOLVE_UNIX: 9}
        handled = _WRITE_FILE | _READ_FILE | _CHANGE_DIRECTORY
        handled |= sum(right for right, since in later.items() if self._abi >= since)
        bpf, port = b"", self._proxy_port(path_policy)
        if _seccomp.supports(self._machine):
            bpf = _seccomp.program(self._machine, internet=path_policy.network, tcp=bool(port))
        settings = [str(handled), str(_SCOPES if self._abi >= 6 else 0), str(port or ""), bpf.hex()]
        for path, rights in _rules(path_policy):
            settings += [str(rights & handled), path]
        return [self._python, "-IS", "-c", _LAUNCHER, *settings, "--", *command], outer_env

    def network_entry(self, path_policy: PathPolicy) -> list[str] | None:
        if self._abi < 4:
            raise UnusableError("Landlock limits TCP only from Linux 6.7")
        return None

    def _proxy_port(self, path_policy: PathPolicy) -> int | None:
        return None if path_policy.network or self._abi < 4 else path_policy.proxy_port


def probed_landlock(path_policy: PathPolicy) -> Landlock:
    sh = required(system_program("sh", path_policy.untrusted), "sh")
    failure = UnusableError("it needs a python3 outside the writable directories")
    for python in trusted_pythons(path_policy.untrusted):
        try:
            abi = int(output_of([python, "-IS", "-c", _ASK_ABI]))
            backend = Landlock(python, sh, abi, os.uname().machine)
            prove(backend, path_policy, (sh, "-c"))
            return backend
        except UnusableError as error:  # noqa: PERF203
            failure = error
    raise failure


def _rules(path_policy: PathPolicy) -> Iterator[tuple[str, int]]:
    """Landlock only grants. To hide a path, all of its neighbours at every level are granted."""
    # /dev holds the disks themselves, which root could read without any capability.
    layers = path_policy._replace(protected=(), deny_read=(*path_policy.deny_read, "/dev")).layers()
    above_hidden = _above_hidden(layers)
    for top, access in {os.sep: READ, **layers}.items():
        if access != HIDDEN:
            rights = _ALL_WRITES if access == WRITE else _READ_FILE
            yield from _grants(top, rights, above_hidden, layers)
    yield path_policy.temp_directory, _ALL_WRITES | _RESOLVE_UNIX
    yield os.path.realpath("/dev/shm"), _ALL_WRITES
    yield from ((f"/dev/{name}", _FILE_RIGHTS) for name in _DEVICES)


def _above_hidden(layers: Mapping[str, str]) -> set[str]:
    hidden = [path for path, access in layers.items() if access == HIDDEN and is_real(path)]
    return {each for path in hidden for each in ancestors(path)}


def _split_directories(layers: Mapping[str, str]) -> list[str]:
    return sorted(path for path in _above_hidden(layers) if access_at(path, layers) == WRITE)


def _grants(
    path: str, rights: int, above_hidden: set[str], layers: Mapping[str, str]
) -> Iterator[tuple[str, int]]:
    with suppress(OSError):
        if path in above_hidden:
            for child in (os.path.join(path, name) for name in os.listdir(path)):
                if child not in layers:
                    yield from _grants(child, rights, above_hidden, layers)
        elif stat.S_ISDIR(mode := os.lstat(path).st_mode):
            yield path, rights
        elif stat.S_ISREG(mode):
            yield path, rights & _FILE_RIGHTS
