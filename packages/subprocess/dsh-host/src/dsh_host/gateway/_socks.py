"""The server's side of SOCKS5 (RFC 1928), for TCP and with no login."""

from __future__ import annotations

import socket

from dsh_host.gateway._stream import MalformedError, Stream

VERSION = b"\x05"
SUCCEEDED, NOT_ALLOWED, UNREACHABLE, NOT_SUPPORTED = 0, 2, 4, 7

_NO_LOGIN, _CONNECT, _NAME = 0, 1, 3
_ADDRESSES = {1: (socket.AF_INET, 4), 4: (socket.AF_INET6, 16)}


def read_target(client: Stream) -> tuple[str, int]:
    if _NO_LOGIN not in client.read(client.read(2)[1]):
        client.send(VERSION + b"\xff")
        raise MalformedError("it insists on a login")
    client.send(VERSION + bytes([_NO_LOGIN]))
    version, command, _, kind = client.read(4)
    if version != VERSION[0] or command != _CONNECT or kind not in (_NAME, *_ADDRESSES):
        client.send(reply(NOT_SUPPORTED))
        raise MalformedError("it is not a request to connect")
    if kind == _NAME:
        host = client.read(client.read(1)[0]).decode("latin-1")
    else:
        family, size = _ADDRESSES[kind]
        host = socket.inet_ntop(family, client.read(size))
    return host, int.from_bytes(client.read(2), "big")


def reply(code: int) -> bytes:
    return VERSION + bytes([code, 0, 1]) + bytes(6)
