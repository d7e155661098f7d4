"""Host names, addresses and the entries that match them. Nothing here touches the network."""

import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple, Self

from typing_extensions import override

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Python's own list differs between releases. The last is Azure's host agent.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "2001::/23", "2002::/16", "168.63.129.16/32")))
_LOCALHOST = (ip_network("127.0.0.1"), ip_network("::1"))
_MAX_ENTRY = 300
_FORMS = "Write a name, *.NAME, an address or a range such as 10.0.0.0/8, then :PORT if you like"


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            return is_public(str(IPv4Address(address.packed[-4:])))
        if address not in _GLOBAL_UNICAST:
            return False
    special = any(address in network for network in _SPECIAL)
    return address.is_global and not (address.is_multicast or special)


def is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(host).version)
    return False


def canonical_host(text: str) -> str:
    """The one spelling that is judged and then used. Raises `ValueError`."""
    with suppress(ValueError):
        if "%" not in text:
            address = ip_address(text)
            return str(getattr(address, "ipv4_mapped", None) or address)
    labels = text.removesuffix(".").split(".")
    is_name = len(text) <= 254 and all(re.fullmatch(r"[-\w]{1,63}", x, re.ASCII) for x in labels)
    # A resolver reads 127.1 and 0x7f000001 as addresses, which no entry would then match.
    if not is_name or re.fullmatch(r"[0-9]+|0[xX][0-9a-fA-F]*", labels[-1]):
        raise ValueError("it is not a host's name or address")
    return ".".join(labels).lower()


def endpoint(host: str, port: int | None) -> str:
    """As an entry would name it."""
    if port is None:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class HostRule(NamedTuple):
    """An entry of `allow_hosts` or `deny_hosts`."""

    host: str
    """A name, `*.NAME`, `*`, an address or a range of addresses."""
    port: int | None
    networks: tuple[IPv4Network | IPv6Network, ...] = ()
    """The addresses that it names outright. A name gives none, whatever it resolves to."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `ValueError`, which says what to write."""
        try:
            host, port = _split(text.strip())
            if "/" in host:
                network = ip_network(host, strict=False)
                return cls(str(network), port, (network,))
            if host == "*":
                return cls(host, port)
            name = canonical_host(host.removeprefix("*.").encode("idna").decode())
            if not host.startswith("*."):
                named = (ip_network(name),) if is_address(name) else ()
                return cls(name, port, _LOCALHOST if name == "localhost" else named)
            if not is_address(name):
                return cls(f"*.{name}", port)
        except ValueError:
            pass
        remedy = "Leave out the scheme and the path" if "://" in text else _FORMS
        raise ValueError(f"{text[:300]!r} is not a host. {remedy}")

    def matches(self, host: str, port: int | None) -> bool:
        """`host` is canonical. `*.example.org` matches what is below that name, not the name."""
        if self.port not in (None, port):
            return False
        is_below = self.host.startswith("*.") and host.endswith(self.host[1:])
        return is_below or self.host in ("*", host) or self.names_address(host, port)

    def names_address(self, address: str, port: int | None) -> bool:
        if not (self.networks and self.port in (None, port) and is_address(address)):
            return False
        return any(ip_address(address) in network for network in self.networks)

    @property
    def is_loopback(self) -> bool:
        return bool(self.networks) and self.networks[0].is_loopback and "/" not in self.host

    @override
    def __str__(self) -> str:
        return endpoint(self.host, self.port)


def _split(text: str) -> tuple[str, int | None]:
    if len(text) > _MAX_ENTRY:  # Encoding a name takes quadratic time.
        raise ValueError("too long")
    parts = re.fullmatch(r"\[(.+)\](?::([0-9]{1,5}))?|([^:]+):([0-9]{1,5})", text)
    if parts is None:
        return text, None
    port = parts[2] or parts[4]
    if port and not 0 < int(port) < 1 << 16:
        raise ValueError("no such port")
    return parts[1] or parts[3], int(port) if port else None
