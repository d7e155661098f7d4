"""Which URLs and addresses may be fetched. Nothing here touches the network."""

from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, quote, urlsplit

from dsh_web import WebError

MAX_URL_CHARS = 2048

_UNESCAPED = "%/:?=&@!$'()*+,;[]"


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
