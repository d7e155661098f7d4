"""Which URLs and addresses may be fetched. Nothing here touches the network."""

from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import SplitResult, quote, urlsplit

from dsh_web import WebError

MAX_URL_CHARS = 2048

_UNESCAPED = "%/:?=&@!$'()*+,;[]"
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Python's own list differs between releases. The last is Azure's host agent.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "2001::/23", "2002::/16", "168.63.129.16/32")))


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            return is_public(str(IPv4Address(address.packed[-4:])))
        if address not in _GLOBAL_UNICAST:
            return False
    special = any(address in network for network in _SPECIAL)
    return address.is_global and not (address.is_multicast or special)


def is_allowed(host: str, address: str, rules: Iterable[str]) -> bool:
    """Whether a rule names the host, or a network that holds its address."""
    for rule in rules:
        with suppress(ValueError):
            if ip_address(address) in ip_network(rule, strict=False):
                return True
        if rule.lower() == host:
            return True
    return False


def parse_url(text: str) -> SplitResult:
    """In ASCII, with no fragment, so that what is checked is exactly what is sent."""
    try:
        if len(text) > MAX_URL_CHARS:
            raise ValueError(f"it is longer than {MAX_URL_CHARS} characters")
        url = urlsplit(text.strip())
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("it must start with http:// or https:// and a host")
        if "@" in url.netloc:
            raise WebError("WEB_BLOCKED_URL", "A URL may not hold a user name or a password.")
        host = url.hostname.encode("idna").decode()
        if not all(char.isalnum() or char in ".-_:" for char in host):
            raise ValueError("its host is not a name or an address")
        netloc = (f"[{host}]" if ":" in host else host) + (f":{url.port}" if url.port else "")
        path, query = quote(url.path or "/", _UNESCAPED), quote(url.query, _UNESCAPED)
    except ValueError as error:
        raise WebError("WEB_INVALID_URL", f"That URL cannot be fetched: {error}.") from None
    return SplitResult(url.scheme, netloc, path, query, "")


def is_same_site(start: SplitResult, target: SplitResult) -> bool:
    """The same origin, or the same host moving from plain HTTP to HTTPS."""
    before, after = (
        (url.scheme, url.port or (443 if url.scheme == "https" else 80)) for url in (start, target)
    )
    upgrade = (before, after) == (("http", 80), ("https", 443))
    return start.hostname == target.hostname and (before == after or upgrade)
