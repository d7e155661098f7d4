"""Calling a host from the world's own network, through the user's proxy if there is one."""

from __future__ import annotations

import base64
import ipaddress
import os
import socket
import time
from contextlib import suppress
from typing import NamedTuple, Sequence
from urllib.parse import unquote, urlsplit

from dsh_host.gateway._http import Head, authority, read_head, status_of
from dsh_host.gateway._stream import Stream

_CONNECT_SECONDS = 30.0
_SECONDS_WITH_ANOTHER_LEFT = 3.0


class Route(NamedTuple):
    """Where the harness lets a connection go. The name is never looked up a second time."""

    host: str
    port: int
    addresses: Sequence[str]


class Upstream(NamedTuple):
    """The user's own proxy."""

    host: str
    port: int
    login: tuple[tuple[str, str], ...]
    """The header to send to it, if its address holds a password."""

    def connect(self) -> Stream:
        try:
            return Stream(socket.create_connection((self.host, self.port), _CONNECT_SECONDS))
        except OSError as error:
            raise OSError(f"the user's proxy does not answer ({error})") from None

    def open_tunnel(self, server: Stream, route: Route) -> None:
        target = authority(route.host, route.port)
        server.send(Head(f"CONNECT {target} HTTP/1.1", [("Host", target), *self.login]).encode())
        server.deadline = time.monotonic() + _CONNECT_SECONDS
        if (status := status_of(read_head(server))) // 100 != 2:
            raise OSError(f"the user's proxy answered {status}")


def addresses_of(host: str) -> list[str]:
    """None is no error: behind a proxy, only the proxy may be able to look names up."""
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def connect(route: Route) -> Stream:
    failure = OSError("its name was not found")
    for number, address in enumerate(route.addresses, 1):
        seconds = _CONNECT_SECONDS if number == len(route.addresses) else _SECONDS_WITH_ANOTHER_LEFT
        try:
            return Stream(socket.create_connection((address, route.port), seconds))
        except OSError as error:
            failure = error
    raise failure


def upstream_for(route: Route, scheme: str) -> Upstream | None:
    """What HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY say."""
    url = _variable(f"{scheme}_proxy") or _variable("all_proxy")
    if not url or _is_exempt(route):
        return None
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme != "http" or not parts.hostname:
            raise ValueError
        port = parts.port or 80
    except ValueError:  # Its text may hold a password. And going round it is not ours to choose.
        raise OSError("the user's proxy variable must be http://HOST:PORT") from None
    if parts.username is None:
        return Upstream(parts.hostname, port, ())
    secret = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode())
    return Upstream(parts.hostname, port, (("Proxy-Authorization", f"Basic {secret.decode()}"),))


def _variable(name: str) -> str:
    return os.environ.get(name, os.environ.get(name.upper(), "")).strip()


def _is_exempt(route: Route) -> bool:
    addresses = [ipaddress.ip_address(each) for each in route.addresses]
    if any(address.is_loopback for address in addresses):  # A proxy would take it for its own.
        return True
    names = (route.host, authority(route.host, route.port))
    for entry in _variable("no_proxy").lower().replace(",", " ").split():
        suffix = entry.lstrip("*.")
        if entry == "*" or any(f".{name}".endswith(f".{suffix}") for name in names):
            return True
        with suppress(ValueError):
            if any(address in ipaddress.ip_network(entry, strict=False) for address in addresses):
                return True
    return False
