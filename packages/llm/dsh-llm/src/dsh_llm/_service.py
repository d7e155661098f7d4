from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from dsh_kernel import Service, Waterfall
from dsh_llm._prices import Price
from dsh_llm._streams import CallConfig, OnDelta, Reply, Request


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """What is known about a model. `None` means unknown."""

    window: int | None = None
    max_output_tokens: int | None = None
    reasoning_efforts: tuple[str, ...] | None = None
    takes_images: bool | None = None
    price: Price | None = None


class Adapter(ABC):
    """One way to reach models."""

    @abstractmethod
    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        """Ask once, and call `on_delta` as the answer arrives.

        A reply holds text or a tool call, unless it ran out of tokens. Anything else raises
        `LlmError`. Adapters never retry. Cancellation closes the connection.
        """

    def list_models(self) -> Sequence[str]:
        """Suggestions only: an unlisted id is passed on."""
        return ()

    def model_info(self, model: str) -> ModelInfo:
        return ModelInfo()


@dataclass(frozen=True, slots=True)
class Streaming:
    request: Request
    on_delta: OnDelta


LLM_STREAM = Waterfall[Streaming, Reply]("llm/stream")


class Llm(Service):
    """The adapters, by provider name."""

    @abstractmethod
    def register_adapter(
        self, providers: Sequence[str], adapter: Adapter
    ) -> AbstractContextManager[None]:
        """Claim all of the names, or raise `DUPLICATE_ADAPTER` and claim none."""

    @abstractmethod
    def list_providers(self) -> Sequence[str]: ...

    @abstractmethod
    def adapter(self, provider: str) -> Adapter:
        """Raises `LlmError` with `NO_ADAPTER`."""

    def model_info(self, config: CallConfig) -> ModelInfo:
        return self.adapter(config.provider).model_info(config.model)

    @abstractmethod
    async def stream(self, request: Request, on_delta: OnDelta | None = None) -> Reply:
        """Ask the request's provider once, through `LLM_STREAM`.

        The reply's usage gets its cost if the model has a price.
        Whatever an adapter raises becomes an `LlmError`. A listener's error propagates as it is.
        """
