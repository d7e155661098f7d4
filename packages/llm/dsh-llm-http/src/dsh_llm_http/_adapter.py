from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from typing_extensions import override

from dsh_kernel import Events
from dsh_launch import Finding, Launch, answer_checkup
from dsh_llm import Adapter, CallConfig, Llm, LlmError, ModelInfo, OnDelta, Reply, Request
from dsh_llm_http._endpoint import find_endpoint
from dsh_llm_http._settings import EndpointConfig, Vendor

if TYPE_CHECKING:
    from dsh_llm_http._client import Client
    from dsh_llm_http.wire import Wire


class HttpAdapter(Adapter):
    """A vendor's defaults, a slot's settings and a wire, which is loaded at the first request."""

    def __init__(
        self, vendor: Vendor, config: EndpointConfig, slot: str, load_wire: Callable[[], "Wire"]
    ) -> None:
        self._vendor = vendor
        self._config = config
        self._slot = slot
        self._load_wire = load_wire
        self._client: Client | None = None

    @asynccontextmanager
    async def serve(self, llm: Llm, events: Events, launch: Launch | None) -> AsyncIterator[None]:
        """Take requests, and answer `dsh doctor` if the profile's model is one of ours."""
        names = self._config.providers or [self._vendor.name]
        route = (launch and launch.model) or ""

        async def examine() -> list[Finding]:
            return [self._examine(route)] if route.partition("/")[0] in names else []

        try:
            with llm.register_adapter(names, self), answer_checkup(events, examine):
                yield
        finally:
            if self._client:
                await self._client.aclose()

    @override
    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        endpoint = find_endpoint(self._vendor, self._config, self._slot)
        request = replace(request, config=self._with_defaults(request.config))
        if self._client is None:
            from dsh_llm_http._client import Client

            self._client = Client(self._load_wire(), self._config, self._slot)
        return await self._client.ask(endpoint, request, on_delta)

    @override
    def list_models(self) -> Sequence[str]:
        return list({**self._vendor.models, **self._config.models})

    @override
    def model_info(self, model: str) -> ModelInfo:
        info = self._vendor.models.get(model, self._vendor.any_model)
        for settings in filter(None, (self._config, self._config.models.get(model))):
            info = settings.over(info)
        return info

    def _with_defaults(self, call: CallConfig) -> CallConfig:
        info = self.model_info(call.model)
        layers = (call, self._config.models.get(call.model), self._config, self._vendor)
        effort = next(filter(None, (layer and layer.reasoning_effort for layer in layers)), None)
        if effort and info.reasoning_efforts and effort not in info.reasoning_efforts:
            choices = ", ".join(info.reasoning_efforts)
            message = f'{call.route} has no reasoning effort "{effort}". Choose from: {choices}.'
            raise LlmError.of("UNSUPPORTED_REASONING_EFFORT", message)
        cap = call.max_tokens or info.max_output_tokens
        return call.model_copy(update={"reasoning_effort": effort, "max_tokens": cap})

    def _examine(self, route: str) -> Finding:
        try:
            endpoint = find_endpoint(self._vendor, self._config, self._slot)
        except LlmError as error:
            return Finding("warning", "model", f"{route} cannot be used yet", str(error))
        key = f"the key from {endpoint.key_source}" if endpoint.key else "no key"
        return Finding("ok", "model", f"{route} at {endpoint.address}, with {key} (not contacted)")
