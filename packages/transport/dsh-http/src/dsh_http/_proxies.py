"""The proxy variables, read as curl reads them."""

import ipaddress
import os
from base64 import b64encode
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from typing_extensions import override

from dsh_http._errors import HttpError
from dsh_kernel import unpacks_first


@unpacks_first(1)
class Proxy(NamedTuple):
    url: SplitResult
    variable: str = ""
    """The one that named it."""

    @override
    def __repr__(self) -> str:
        return f"Proxy({self.address})"

    @property
    def address(self) -> str:
        """Without the user name and the password."""
        return f"{self.url.scheme}://{self.url.netloc.rpartition('@')[2]}"

    @property
    def headers(self) -> dict[str, str]:
        if not self.url.username:
            return {}
        login = unquote(f"{self.url.username}:{self.url.password or ''}").encode()
        return {"proxy-authorization": f"Basic {b64encode(login).decode()}"}


def port_of(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def proxy_for(url: SplitResult) -> Proxy | None:
    """The user's proxy for `url`, or `None` to connect directly.

    One that cannot be used raises `HttpError`, since going around it is not what the user wants.
    """
    variable = proxy_variable(url)
    return read_proxy(variable) if variable else None


def proxy_variable(url: SplitResult) -> str | None:
    """The name of the variable whose proxy serves `url`. Loopback is always reached directly."""
    names = (f"{url.scheme}_proxy", f"{url.scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
    name = next(filter(os.environ.get, names), None)
    if name is None:
        return None
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    rules = ["localhost", "127.0.0.0/8", "::1", *listed.lower().replace(",", " ").split()]
    return None if any(_covers(rule, url) for rule in rules) else name


def _covers(rule: str, url: SplitResult) -> bool:
    host = url.hostname or ""
    if rule.count(":") == 1 or "]:" in rule:
        rule = rule.removesuffix(f":{port_of(url)}")
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(rule.strip("[]"), strict=False)
    except ValueError:
        return rule == "*" or f".{host}".endswith("." + rule.lstrip("*."))


def read_proxy(variable: str) -> Proxy:
    text = os.environ[variable].strip()
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        host = (url.hostname or "").encode("idna")
        if url.scheme in ("http", "https") and host and url.port != 0:
            return Proxy(url, variable)
    except ValueError:
        pass
    message = f"{variable} must look like http://host:3128. SOCKS proxies are not supported."
    raise HttpError("INVALID_PROXY", message)
