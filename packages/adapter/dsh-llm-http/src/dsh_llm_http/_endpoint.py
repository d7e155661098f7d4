"""Where a request goes and which secrets it carries, as of this moment."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from dsh_kernel import FromEnv, Secret
from dsh_llm import LlmError
from dsh_llm_http._settings import EndpointConfig, Vendor
from dsh_secrets import excerpt, url_secrets


class Endpoint(NamedTuple):
    url: SplitResult
    url_source: str
    key: str | None
    key_source: str
    headers: dict[str, str]
    is_bearer: bool = False
    """Whether the key goes as a bearer token, whatever the wire's own header is."""
    key_remedy: str = ""
    """For when the server does not let the request in."""

    def __repr__(self) -> str:  # type: ignore[explicit-override]
        return f"Endpoint({self.address})"

    @property
    def address(self) -> str:
        """Without the query, which may hold a token."""
        return f"{self.url.scheme}://{self.url.netloc}{self.url.path}"

    @property
    def is_loopback(self) -> bool:
        return bool(re.fullmatch(r"localhost|::1|127(\.\d+){3}", self.url.hostname or ""))

    @property
    def secrets(self) -> tuple[str, ...]:
        tokens = [value.rpartition(" ")[2] for value in self.headers.values()]
        return (self.key or "", self.url.query, *tokens, *url_secrets(self.url.geturl()))

    def quote(self, text: str) -> str:
        """Words from outside, made fit for a terminal and a log: short, printable, no secrets."""
        return excerpt(text, self.secrets).removesuffix(".")


def find_endpoint(
    vendor: Vendor, config: EndpointConfig, slot: str, env: Mapping[str, str] | None = None
) -> Endpoint:
    """With the key from the slot or the environment, if there is one."""
    env = os.environ if env is None else env
    base_url, url_source = config.base_url, f"[{slot}] base_url"
    if not (is_vendors_slot(vendor, config) or base_url):
        message = f"{url_source} is not set. Give the address of the service that it is for."
        raise LlmError.of("INVALID_BASE_URL", message)
    if not base_url:
        base_url, url_source = env.get(vendor.url_variable), vendor.url_variable
    url = _parse(base_url or vendor.base_url, url_source, vendor)
    own = urlsplit(vendor.base_url)
    if url.netloc == own.netloc and url.path in ("", "/v1"):  # Other clients add the path.
        url = url._replace(path=own.path)
    headers = {
        name.lower(): _header_value(value, f"[{slot}] headers.{name}")
        for name, value in config.headers.items()
    }
    key, key_source = _find_key(vendor, config, slot, env)
    is_bearer = key_source == vendor.token_variable
    return Endpoint(url, url_source, key or None, key_source, headers, is_bearer)


def is_vendors_slot(vendor: Vendor, config: EndpointConfig) -> bool:
    """A slot for another service must not send it this vendor's key, nor its own to this vendor."""
    return config.providers is None or vendor.name in config.providers


def _find_key(
    vendor: Vendor, config: EndpointConfig, slot: str, env: Mapping[str, str]
) -> tuple[str, str]:
    if isinstance(config.api_key, FromEnv):
        variable = config.api_key.env
    elif config.api_key is not None or not is_vendors_slot(vendor, config):
        return _header_value(config.api_key or "", source := f"[{slot}] api_key"), source
    else:
        named = filter(None, (vendor.key_variable, vendor.token_variable))
        variable = next(filter(env.get, named), vendor.key_variable)
    return _header_value(env.get(variable, ""), variable), variable


def _parse(text: str, source: str, vendor: Vendor) -> SplitResult:
    try:
        url = urlsplit(text.strip().rstrip("/"))
        is_plain = re.fullmatch(r"[!-~]+", text.strip()) and "@" not in url.netloc
        if is_plain and url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    message = f"{source} must be an address like {vendor.base_url}, with no user name or password."
    raise LlmError.of("INVALID_BASE_URL", message)


def _header_value(secret: Secret, source: str) -> str:
    value = (secret.look_up() if isinstance(secret, FromEnv) else secret).strip()
    if isinstance(secret, FromEnv) and not value:
        message = f"{secret.env} is not set, and {source} needs it: export {secret.env}=..."
        raise LlmError.of("MISSING_CREDENTIAL", message)
    if not (value.isascii() and value.isprintable()):
        message = f"{source} holds a line break or a character outside ASCII. Copy it again."
        raise LlmError.of("INVALID_CREDENTIAL", message)
    return value
