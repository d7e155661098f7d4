"""A seccomp filter for the ways out that neither mounts nor Landlock close."""

from __future__ import annotations

import errno
import struct
from typing import NamedTuple

_LOAD, _JUMP_EQUAL, _JUMP_AT_LEAST, _JUMP_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_AND = 0x54
_NUMBER, _ARCHITECTURE = 0, 4
_FIRST_ARGUMENT, _SECOND_ARGUMENT, _THIRD_ARGUMENT, _FOURTH_ARGUMENT = 16, 24, 32, 40
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_X32_BIT = 0x40000000
_IO_URING_SETUP, _CLONE3 = 425, 435
_CLONE_NEWUSER = 0x10000000
_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK, _AF_VSOCK = 1, 2, 10, 16, 40
_SOCKET_TYPE, _SOCK_STREAM, _IPPROTO_TCP, _MSG_FASTOPEN = 0xF, 1, 6, 0x20000000
_TIOCSTI, _TIOCLINUX = 0x5412, 0x541C


class _Calls(NamedTuple):
    architecture: int
    socket: int
    ioctl: int
    clone: int
    unshare: int
    keyring: tuple[int, int, int]
    sendto: int
    sendmsg: int
    sendmmsg: int


_MACHINES = {
    "x86_64": _Calls(0xC000003E, 41, 16, 56, 272, (248, 249, 250), 44, 46, 307),
    "aarch64": _Calls(0xC00000B7, 198, 29, 220, 97, (217, 218, 219), 206, 211, 269),
    "riscv64": _Calls(0xC00000F3, 198, 29, 220, 97, (217, 218, 219), 206, 211, 269),
}


def supports(machine: str) -> bool:
    return machine in _MACHINES


def program(machine: str, *, internet: bool, tcp: bool = False) -> bytes:
    """Classic BPF. Without `internet`, only Unix and netlink sockets can be made.

    `tcp` adds the one kind whose connections Landlock can limit.
    """
    calls = _MACHINES[machine]
    absent, refuse = _result(_ERRNO | errno.ENOSYS), _result(_ERRNO | errno.EPERM)
    allow = _result(_ALLOW)
    if internet:
        families = [*_when(_JUMP_EQUAL, _AF_VSOCK, [refuse]), allow]
    else:
        local = [*_when(_JUMP_EQUAL, _AF_UNIX, [allow]), *_when(_JUMP_EQUAL, _AF_NETLINK, [allow])]
        families = [*local, *(_only_tcp(allow, refuse) if tcp else ()), refuse]
    # In a user namespace of its own, a process can shed the mounts that pin a directory's name.
    no_namespace = [_load(_FIRST_ARGUMENT), *_when(_JUMP_ANY_BIT, _CLONE_NEWUSER, [refuse]), allow]
    no_typing = [
        _load(_SECOND_ARGUMENT),
        *_when(_JUMP_EQUAL, _TIOCSTI, [refuse]),
        *_when(_JUMP_EQUAL, _TIOCLINUX, [refuse]),
        allow,
    ]
    rules = {
        calls.socket: [_load(_FIRST_ARGUMENT), *families],
        calls.ioctl: no_typing,
        calls.clone: no_namespace,
        calls.unshare: no_namespace,
        # A filter cannot see what these two are asked to do. Programs fall back without them.
        _CLONE3: [absent],
        _IO_URING_SETUP: [absent],
        **{number: [absent] for number in calls.keyring},
    }
    if tcp and not internet:
        # Fast Open connects while it sends, which Landlock does not see.
        no_fast_open = [*_when(_JUMP_ANY_BIT, _MSG_FASTOPEN, [refuse]), allow]
        rules[calls.sendto] = rules[calls.sendmmsg] = [_load(_FOURTH_ARGUMENT), *no_fast_open]
        rules[calls.sendmsg] = [_load(_THIRD_ARGUMENT), *no_fast_open]
    native = [_load(_NUMBER), *_when(_JUMP_AT_LEAST, _X32_BIT, [absent])]
    for number, rule in rules.items():
        native += _when(_JUMP_EQUAL, number, rule)
    checked = _when(_JUMP_EQUAL, calls.architecture, [*native, allow])
    return b"".join([_load(_ARCHITECTURE), *checked, absent])


def _only_tcp(allow: bytes, refuse: bytes) -> list[bytes]:
    protocols = [*_when(_JUMP_EQUAL, 0, [allow]), *_when(_JUMP_EQUAL, _IPPROTO_TCP, [allow])]
    streams = [
        _load(_SECOND_ARGUMENT),
        struct.pack("HBBI", _AND, 0, 0, _SOCKET_TYPE),
        *_when(_JUMP_EQUAL, _SOCK_STREAM, [_load(_THIRD_ARGUMENT), *protocols]),
        refuse,
    ]
    return [*_when(_JUMP_EQUAL, _AF_INET, streams), *_when(_JUMP_EQUAL, _AF_INET6, streams)]


def _load(offset: int) -> bytes:
    return struct.pack("HBBI", _LOAD, 0, 0, offset)


def _result(action: int) -> bytes:
    return struct.pack("HBBI", _RETURN, 0, 0, action)


def _when(test: int, value: int, then: list[bytes]) -> list[bytes]:
    return [struct.pack("HBBI", test, 0, len(then), value), *then]
