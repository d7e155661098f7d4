"""The web seam: search, and fetch a page. Both happen on the harness's machine."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from dsh_kernel import DshError, Service
from dsh_network import Gate

__all__ = ["FetchProvider", "Found", "Page", "SearchProvider", "Source", "Web", "WebError"]


class WebError(DshError):
    """Its code is `WEB_` and one of:

    `PROVIDER_CONFIGURED_MISSING`, `PROVIDER_CONFIGURED_UNAVAILABLE`, `PROVIDER_UNAVAILABLE`,
    `PROVIDER_AMBIGUOUS`, `PROVIDER_ERROR`, `INVALID_URL`, `BLOCKED_URL`, `REDIRECT_BLOCKED`,
    `FETCH_TOO_LARGE`, `FETCH_TIMEOUT`, `UNSUPPORTED_CONTENT_TYPE`.
    """


class Source(NamedTuple):
    url: str
    title: str | None = None
    snippet: str | None = None
    published_at: str | None = None


class Found(NamedTuple):
    sources: Sequence[Source]
    """Best first."""
    answer: str | None = None
    """The vendor's own summary, if it writes one."""


class Page(NamedTuple):
    url: str
    """After redirects."""
    status: int
    kind: Literal["html", "text"]
    body: str


class SearchProvider(ABC):
    def lacks(self) -> str | None:
        """What must be set before it can be used, such as a key. It uses no network."""
        return None

    @abstractmethod
    async def search(self, query: str, max_results: int) -> Found:
        """At most `max_results` sources, each address once. Raises `WEB_PROVIDER_ERROR`."""


class FetchProvider(ABC):
    def lacks(self) -> str | None:
        """As for `SearchProvider`."""
        return None

    @abstractmethod
    async def fetch(self, url: str) -> Page:
        """Any status is a result. Only HTTP and HTTPS are fetched, and only text."""

    async def fetch_through(self, url: str, gate: Gate) -> Page:
        """Override it to put each redirect and each address to the gate too."""
        await _pass(url, gate)
        return await self.fetch(url)


class Web(Service):
    """Each call goes to the provider that the profile names, or else to the only usable one."""

    @abstractmethod
    def register_search(self, name: str, provider: SearchProvider) -> AbstractContextManager[None]:
        """Raises `WEB_DUPLICATE_PROVIDER`."""

    @abstractmethod
    def register_fetch(self, name: str, provider: FetchProvider) -> AbstractContextManager[None]:
        """Raises `WEB_DUPLICATE_PROVIDER`."""

    @abstractmethod
    async def search(self, query: str, max_results: int) -> Found: ...

    @abstractmethod
    async def fetch(self, url: str) -> Page: ...

    async def fetch_through(self, url: str, gate: Gate) -> Page:
        """Nothing is looked up or sent before the gate has let its host pass."""
        await _pass(url, gate)
        return await self.fetch(url)

    @property
    def has_search(self) -> bool:
        """Whether any search provider is registered, usable or not."""
        return True


async def _pass(url: str, gate: Gate) -> None:
    try:
        parts = urlsplit(url.strip())
        # Parsers disagree on where the host of such a URL is.
        if not parts.hostname or "@" in parts.netloc or "\\" in parts.netloc:
            raise ValueError("it must start with http:// or https:// and a host")
        port = parts.port or (80 if parts.scheme == "http" else 443)
    except ValueError as error:
        raise WebError("WEB_INVALID_URL", f"That URL cannot be fetched: {error}.") from None
    await gate(parts.hostname, port, None)
