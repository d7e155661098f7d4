"""Connecting without a second look-up, whose answer could differ from the one that was checked."""

from collections.abc import Iterable, Sequence

import httpcore2
from typing_extensions import override

_CONNECT_SECONDS = 8


class PinnedNetwork(httpcore2.AsyncNetworkBackend):
    """TLS still verifies the host's name."""

    def __init__(
        self, addresses: Sequence[str], network: httpcore2.AsyncNetworkBackend | None
    ) -> None:
        self._addresses = addresses
        self._network = network or httpcore2.AnyIOBackend()

    @override
    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore2.SOCKET_OPTION] | None = None,
    ) -> httpcore2.AsyncNetworkStream:
        failure: Exception = httpcore2.ConnectError(f"{host} has no address")
        # IPv4 first: where IPv6 is broken it tends to hang, not to refuse.
        for address in sorted(self._addresses, key=lambda each: ":" in each):
            try:
                return await self._network.connect_tcp(address, port, _CONNECT_SECONDS)
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout) as error:
                failure = error
        raise failure
