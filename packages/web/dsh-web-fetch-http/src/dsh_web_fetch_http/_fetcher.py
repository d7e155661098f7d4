"""A fetch, hop by hop. Each connects only to an address that was just checked."""

import math
import socket
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, urljoin

import anyio
from pydantic import Field
from typing_extensions import override

from dsh_kernel import Config
from dsh_network import Gate, is_public
from dsh_web import FetchProvider, Page, WebError
from dsh_web_fetch_http._addresses import is_allowed, is_same_site, parse_url
from dsh_web_fetch_http._content import read_page

if TYPE_CHECKING:
    from httpcore2 import AsyncNetworkBackend

    from dsh_web_http.exchange import Reply

MAX_REDIRECTS = 5
_HEADERS = {"accept": "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5"}


class FetchConfig(Config):
    allow: list[str] = Field(default=[])
    """Host names, addresses and networks that may be fetched although they are not public."""
    trust_proxy: bool = False
    """Let the environment's proxy look names up, and so decide what can be reached."""
    timeout: float = Field(default=30, gt=0, le=300)
    """Seconds for one fetch."""


async def _look_up(host: str) -> Sequence[str]:
    found = await anyio.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(each[4][0]) for each in found))


async def _no_gate(host: str, port: int, address: str | None) -> bool:
    return False


class HttpFetcher(FetchProvider):
    def __init__(
        self,
        config: FetchConfig,
        look_up: Callable[[str], Awaitable[Sequence[str]]] = _look_up,
        network: "AsyncNetworkBackend | None" = None,
    ) -> None:
        self._config = config
        self._look_up = look_up
        self._network = network

    @override
    async def fetch(self, url: str) -> Page:
        return await self.fetch_through(url, _no_gate)

    @override
    async def fetch_through(self, url: str, gate: Gate) -> Page:
        async def off_the_clock(host: str, port: int, address: str | None) -> bool:
            left, timer.deadline = timer.deadline - anyio.current_time(), math.inf
            verdict = await gate(host, port, address)
            timer.deadline = anyio.current_time() + left
            return verdict

        target = parse_url(url)
        with anyio.move_on_after(self._config.timeout) as timer:
            for _ in range(MAX_REDIRECTS + 1):
                reply = await self._get(target, off_the_clock)
                location = reply.headers.get("location")
                if reply.status not in (301, 302, 303, 307, 308) or not location:
                    return await anyio.to_thread.run_sync(
                        read_page, target.geturl(), reply, abandon_on_cancel=True
                    )
                target = _follow(target, location)
            raise WebError("WEB_REDIRECT_BLOCKED", f"More than {MAX_REDIRECTS} redirects.")
        message = f"{target.hostname} did not finish in {self._config.timeout:g} s."
        raise WebError("WEB_FETCH_TIMEOUT", message)

    async def _get(self, url: SplitResult, gate: Gate) -> "Reply":
        from dsh_http import proxy_variable
        from dsh_web_fetch_http._pinned import PinnedNetwork
        from dsh_web_http.exchange import exchange

        host, proxy = url.hostname or "", proxy_variable(url)
        port = url.port or (443 if url.scheme == "https" else 80)
        # A host that the user has allowed goes through their proxy, as it does for commands.
        if not await gate(host, port, None) and proxy and not self._config.trust_proxy:
            raise WebError(
                "WEB_BLOCKED_URL",
                f"The proxy in {proxy} would choose the address, so it cannot be checked. "
                "The user can accept that with [web-fetch-http] trust_proxy = true.",
            )
        try:
            addresses = await self._look_up(host)
        except OSError as error:
            if not proxy:
                message = f"{host} cannot be looked up: {error.strerror or error}."
                raise WebError("WEB_PROVIDER_ERROR", message) from None
            addresses = []
        for address in addresses:
            is_listed = is_allowed(host, address, self._config.allow)
            if not (is_listed or await gate(host, port, address) or is_public(address)):
                remedy = "The user can list it in [web-fetch-http] allow."
                raise WebError("WEB_BLOCKED_URL", f"{host} is not a public address. {remedy}")
        network = self._network if proxy else PinnedNetwork(addresses, self._network)
        return await exchange(url, _HEADERS, network=network)


def _follow(start: SplitResult, location: str) -> SplitResult:
    try:
        text = urljoin(start.geturl(), location.encode("latin-1").decode(errors="replace"))
        target = parse_url(text)
    except (ValueError, WebError) as error:
        raise WebError("WEB_REDIRECT_BLOCKED", f"The redirect is refused. {error}") from None
    if not is_same_site(start, target):
        # A call of its own lets hooks and guards see the new site.
        message = f"It redirects to another site. To follow, fetch {target.geturl()}"
        raise WebError("WEB_REDIRECT_BLOCKED", message)
    return target
