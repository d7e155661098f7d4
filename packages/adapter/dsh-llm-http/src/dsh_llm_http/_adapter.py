from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import anyio
from typing_extensions import override

from dsh_credentials import Credentials
from dsh_kernel import Events
from dsh_launch import Finding, Launch, answer_checkup
from dsh_llm import Account, Adapter, Llm, LlmError, ModelInfo, OnDelta, Reply, Request
from dsh_llm_http._access import Access
from dsh_llm_http._catalogue import retirement
from dsh_llm_http._endpoint import Endpoint
from dsh_llm_http._models import Models
from dsh_llm_http._settings import EndpointConfig, Vendor

if TYPE_CHECKING:
    from dsh_llm_http._client import Client
    from dsh_llm_http.wire import Wire

_REST_SECONDS = 5
"""After a failed look-up, so that one step does not wait for it twice."""


class HttpAdapter(Adapter):
    """A vendor's defaults, a slot's settings and a wire, which is loaded at the first request."""

    def __init__(
        self,
        vendor: Vendor,
        config: EndpointConfig,
        slot: str,
        load_wire: Callable[[], "Wire"],
        credentials: Credentials | None = None,
    ) -> None:
        self._vendor = vendor
        self._config = config
        self._slot = slot
        self._load_wire = load_wire
        self._access = Access(vendor, config, slot, credentials)
        self._models = Models(vendor, config)
        self._client: Client | None = None
        self._discovered: set[str] = set()
        self._resting_until = 0.0
        self._discovering = anyio.Lock(fast_acquire=True)

    @asynccontextmanager
    async def serve(self, llm: Llm, events: Events, launch: Launch | None) -> AsyncIterator[None]:
        """Take requests, and tell `dsh doctor` where the key comes from."""

        async def examine() -> list[Finding]:
            source = not self._vendor.account and (account := self.account()).key_source
            return [Finding("ok", "key", f"{account.name}: {source}")] if source else []

        if launch:
            launch.secret_names.add(self._vendor.url_variable)  # An address may hold a token.
            self._access = replace(self._access, env=launch.env)
        register = llm.register_preset if self._vendor.is_preset else llm.register_adapter
        try:
            names = self._config.providers or [self._vendor.name]
            with register(names, self), answer_checkup(events, examine):
                yield
        finally:
            if self._client:
                await self._client.aclose()

    @override
    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        endpoint = await self._access.endpoint()
        request = replace(request, config=self._models.with_defaults(request.config))
        try:
            return await self._ask(endpoint, request, on_delta)
        except LlmError as error:
            if error.failure.status != 401:
                raise
            # A command may have printed a token that has expired since.
            if (renewed := await self._access.endpoint(fresh=True)).key == endpoint.key:
                raise
        return await self._ask(renewed, request, on_delta)

    @override
    def list_models(self) -> Sequence[str]:
        return self._models.names(has_key=bool(self.account().key_source))

    @override
    def model_info(self, model: str) -> ModelInfo:
        return self._models.info(model)

    @override
    def account(self) -> Account:
        return self._access.account()

    @override
    async def discover(self, model: str | None = None) -> None:
        if not self._vendor.discovery or model in self._discovered:
            return
        async with self._discovering:
            if model and (model in self._discovered or anyio.current_time() < self._resting_until):
                return
            try:
                if self._server_knows_more(model):
                    await self._ask_server(model)
            except LlmError:  # The request that follows reports it.
                self._resting_until = anyio.current_time() + _REST_SECONDS * bool(model)
            else:
                self._discovered.update(filter(None, [model]))

    def _server_knows_more(self, model: str | None) -> bool:
        """Otherwise a launch is spared the round trip."""
        if self._vendor.account and model is None:
            return False
        if self.account().address != self._vendor.base_url:
            return True
        if self._vendor.discovery == "anthropic":
            return model is None or not self._models.published(model).window
        return self._vendor.discovery != "compatible"

    async def _ask_server(self, model: str | None) -> None:
        from dsh_llm_http._discovery import Server, discover

        assert self._vendor.discovery
        server = Server(self._connected(), await self._access.endpoint())
        found = await discover(self._vendor.discovery, server, model)
        self._models.told |= {k: v for k, v in found.items() if k not in self._discovered}
        if model is None:
            self._models.served = list(found)

    async def _ask(self, endpoint: Endpoint, request: Request, on_delta: OnDelta) -> Reply:
        model = request.config.model
        info = self.model_info(model)
        try:
            reply = await self._connected().ask(endpoint, request, on_delta, info)
        except LlmError as error:
            raise self._with_advice(error, request, info) from None
        if reply.usage and self._models.is_priced_by_profile(model):
            return replace(reply, usage=reply.usage.model_copy(update={"cost": None}))
        return reply

    def _with_advice(self, error: LlmError, request: Request, info: ModelInfo) -> LlmError:
        advice, config = None, request.config
        if error.code == "UNSUPPORTED_REASONING_EFFORT" and info.reasoning_efforts:
            advice = f"{config.route} has: {', '.join(info.reasoning_efforts)}."
        elif error.code in ("HTTP_404", "INVALID_REQUEST") and self._vendor.catalogue:
            advice = retirement(self._vendor.catalogue, config.model)
        if advice is None:
            return error
        return LlmError(error.failure.model_copy(update={"message": f"{error} {advice}"}))

    def _connected(self) -> "Client":
        if self._client is None:
            from dsh_llm_http._client import Client

            self._client = Client(self._load_wire(), self._config, self._slot)
        return self._client
