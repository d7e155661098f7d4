"""Routes each model call to the adapter that claimed its provider name."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace

from typing_extensions import override

from dsh_kernel import DshError, Events, Registry, describe, provider
from dsh_llm import LLM_STREAM, Adapter, Llm, LlmError, OnDelta, Reply, Request, Streaming, Usage


class Router(Llm):
    def __init__(self, events: Events) -> None:
        self._events = events
        self._presets = Registry[Adapter]("DUPLICATE_ADAPTER")
        self._adapters = self._presets.layer()

    @override
    def register_adapter(
        self, providers: Sequence[str], adapter: Adapter
    ) -> AbstractContextManager[None]:
        return _claiming(self._adapters, providers, adapter)

    @override
    def register_preset(
        self, providers: Sequence[str], adapter: Adapter
    ) -> AbstractContextManager[None]:
        return _claiming(self._presets, providers, adapter)

    @override
    def list_providers(self) -> Sequence[str]:
        return sorted(self._adapters)

    @override
    def adapter(self, provider: str) -> Adapter:
        if provider not in self._adapters:
            known = ", ".join(self.list_providers()) or "none"
            message = f'No model provider is named "{provider}". This profile has: {known}.'
            raise LlmError.of("NO_ADAPTER", message)
        return self._adapters[provider]

    @override
    async def stream(self, request: Request, on_delta: OnDelta | None = None) -> Reply:
        call = Streaming(request, on_delta or (lambda _: None))
        return await self._events.run(LLM_STREAM, call, self._ask_adapter)

    async def _ask_adapter(self, call: Streaming) -> Reply:
        adapter = self.adapter(call.request.config.provider)
        model = call.request.config.model
        try:
            reply = await adapter.stream(call.request, call.on_delta)
        except LlmError as error:
            if error.code == "MISSING_CREDENTIAL" and (ready := self.recommended_models()):
                routes = " or ".join(each.route for each in ready)
                raise LlmError.of(error.code, f"{error} You have a key for {routes}.") from None
            error.usage = _priced(error.usage, adapter, model)
            raise
        except Exception as error:
            code = error.code if isinstance(error, DshError) else "ADAPTER_FAILED"
            raise LlmError.of(code, describe(error)) from error
        return replace(reply, usage=_priced(reply.usage, adapter, model))


@contextmanager
def _claiming(
    registry: Registry[Adapter], providers: Sequence[str], adapter: Adapter
) -> Iterator[None]:
    with ExitStack() as claims:
        for name in providers:
            claims.enter_context(registry.add(name, adapter))
        yield


def _priced(usage: Usage | None, adapter: Adapter, model: str) -> Usage | None:
    if usage and usage.cost is None and (price := adapter.model_info(model).price):
        return usage.model_copy(update={"cost": price.of(usage)})
    return usage


@provider(Llm)
async def llm_router(events: Events) -> AsyncIterator[Llm]:
    yield Router(events)
