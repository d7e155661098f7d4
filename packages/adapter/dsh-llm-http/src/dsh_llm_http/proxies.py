"""The proxy variables, read as curl reads them."""

import ipaddress
import os
from base64 import b64encode
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from dsh_llm import LlmError


class Proxy(NamedTuple):
    url: SplitResult

    @property
    def headers(self) -> dict[str, str]:
        if not self.url.username:
            return {}
        login = unquote(f"{self.url.username}:{self.url.password or ''}").encode()
        return {"proxy-authorization": f"Basic {b64encode(login).decode()}"}


def port_of(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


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
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return Proxy(url)
    except ValueError:
        pass
    message = f"{variable} must look like http://host:3128. SOCKS proxies are not supported."
    raise LlmError.of("INVALID_PROXY", message)
