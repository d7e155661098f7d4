"""Every vendor that pydantic-ai knows, as `pydantic-ai/VENDOR:MODEL`."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from anyio import to_thread
from pydantic import Field
from typing_extensions import override

from dsh_kernel import DshError, plugin
from dsh_launch import Launch
from dsh_llm import Adapter, Llm, ModelInfo, OnDelta, Reply, Request
from dsh_llm_http import ModelConfig, catalogued

if TYPE_CHECKING:
    from dsh_llm_pydantic_ai._client import Client

__all__ = ["PydanticAiConfig", "llm_pydantic_ai"]

_CATALOGUE_NAMES = {"google": "gemini", "openai-chat": "openai", "openai-responses": "openai"}


class PydanticAiConfig(ModelConfig):
    """The inherited settings apply to every model, and `models` overrides them for one."""

    models: dict[str, ModelConfig] = Field(default={})
    """What differs for one model, by its id."""
    settings: dict[str, object] = Field(default={})
    """More of pydantic-ai's `ModelSettings`."""
    progress_timeout: float = Field(default=300, gt=0)
    """Seconds without new content before a call fails."""


class PydanticAiAdapter(Adapter):
    def __init__(self, config: PydanticAiConfig) -> None:
        self._config = config
        self._client: Client | None = None

    @override
    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        if self._client is None:
            loaded = await to_thread.run_sync(self._load, abandon_on_cancel=True)
            self._client = self._client or loaded
        call = request.config
        layers = (call, self._config.models.get(call.model), self._config)
        defaults = {
            "reasoning_effort": next(
                filter(None, (it and it.reasoning_effort for it in layers)), None
            ),
            "max_tokens": call.max_tokens or self.model_info(call.model).max_output_tokens,
        }
        return await self._client.ask(
            replace(request, config=call.model_copy(update=defaults)), on_delta
        )

    @override
    def list_models(self) -> Sequence[str]:
        return list(self._config.models)

    @override
    def model_info(self, model: str) -> ModelInfo:
        vendor, _, name = model.partition(":")
        listed = catalogued(_CATALOGUE_NAMES.get(vendor, vendor), name)
        # The cap and the efforts are pydantic-ai's to translate.
        known = ModelInfo(listed.window, takes_images=listed.takes_images, price=listed.price)
        return self._config.models.get(model, ModelConfig()).over(self._config.over(known))

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()

    def _load(self) -> "Client":
        from dsh_llm_pydantic_ai._client import Client

        return Client(self._config.settings, self._config.progress_timeout)


@plugin
async def llm_pydantic_ai(
    config: PydanticAiConfig, llm: Llm, launch: Launch | None = None
) -> AsyncIterator[None]:
    if launch and launch.env is not None:
        message = (
            "pydantic-ai would take this process's keys, and not those in env. Use another adapter."
        )
        raise DshError("CANNOT_ISOLATE", message)
    adapter = PydanticAiAdapter(config)
    try:
        with llm.register_adapter(["pydantic-ai"], adapter):
            yield
    finally:
        await adapter.aclose()
