"""What the web providers share. `dsh_web_http.exchange` is not loaded until the first request."""

import os
import re
from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar
from urllib.parse import urlsplit

import anyio
from pydantic import Field, JsonValue, ValidationError
from pydantic_core import to_json
from typing_extensions import override

from dsh_kernel import Config, FromEnv, Secret
from dsh_launch import Launch
from dsh_secrets import excerpt, url_secrets
from dsh_web import Found, SearchProvider, Source, WebError

__all__ = ["VendorConfig", "VendorSearch"]


class VendorConfig(Config):
    base_url: str | None = None
    """Replaces the vendor's address, and its `_BASE_URL` variable."""
    api_key: Secret | None = Field(default=None, repr=False)
    """Replaces the vendor's `_API_KEY` variable."""
    timeout: float = Field(default=60, gt=0, le=300)
    """Seconds for one search."""


class VendorSearch(SearchProvider):
    """A search that is one POST of JSON. It follows no redirect, which would hand on the key."""

    name: ClassVar[str]
    base_url: ClassVar[str]
    path: ClassVar[str]
    variable_prefix: ClassVar[str]
    """Before `_API_KEY` and `_BASE_URL`."""

    def __init__(self, config: VendorConfig, launch: Launch | None = None) -> None:
        self._env = launch.environment if launch else os.environ
        self._config = config
        self._secret = config.api_key or FromEnv(env=f"{self.variable_prefix}_API_KEY")

    @abstractmethod
    def headers(self, key: str) -> Mapping[str, str]: ...

    @abstractmethod
    def request(self, query: str, max_results: int) -> JsonValue: ...

    @abstractmethod
    def read(self, body: bytes) -> Found:
        """Raises `ValueError` for an answer that is not a result."""

    @override
    def lacks(self) -> str | None:
        return self._secret.env if isinstance(self._secret, FromEnv) and not self._key() else None

    @override
    async def search(self, query: str, max_results: int) -> Found:
        try:
            found = self.read(await self._post(self.request(query, max_results)))
        except ValidationError:
            raise self._failure("its answer is not a search result. Check base_url") from None
        except (ValueError, WebError) as error:
            raise self._failure(str(error)) from None
        unique: dict[str, Source] = {}
        for source in found.sources:
            unique.setdefault(source.url, source)
        return Found(list(unique.values())[:max_results], found.answer)

    async def _post(self, request: JsonValue) -> bytes:
        from dsh_web_http.exchange import exchange

        if not re.fullmatch(r"[!-~]+", key := self._key()):
            raise ValueError("its key is empty, or holds a space or a character outside ASCII")
        headers = {"content-type": "application/json", **self.headers(key)}
        with anyio.move_on_after(self._config.timeout):
            reply = await exchange(urlsplit(self._address()), headers, to_json(request))
            if reply.status == 200:
                return reply.body
            remedy = " Check its key." if reply.status in (401, 403) else ""
            raise ValueError(f"HTTP {reply.status}.{remedy} {reply.body.decode(errors='replace')}")
        raise ValueError(f"no answer in {self._config.timeout:g} s")

    def _address(self) -> str:
        base = self._config.base_url or self._env.get(f"{self.variable_prefix}_BASE_URL")
        base = (base or self.base_url).strip().rstrip("/")
        return (base.removesuffix("/v1") if "/v1/" in self.path else base) + self.path

    def _key(self) -> str:
        secret = self._secret
        return (self._env.get(secret.env, "") if isinstance(secret, FromEnv) else secret).strip()

    def _failure(self, reason: str) -> WebError:
        words = excerpt(reason, [self._key(), *url_secrets(self._address())], 500)
        return WebError("WEB_PROVIDER_ERROR", f"Search by {self.name} failed: {words}")
