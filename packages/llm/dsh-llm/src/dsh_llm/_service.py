from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import anyio

from dsh_kernel import Service, Waterfall
from dsh_llm._models import Account, ModelInfo
from dsh_llm._streams import CallConfig, OnDelta, Reply, Request


class Adapter(ABC):
    """One way to reach models."""

    @abstractmethod
    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        """Ask once, and call `on_delta` as the answer arrives.

        A reply holds text or a tool call, unless it ran out of tokens. Anything else raises
        `LlmError`. Adapters never repeat a request, but may send it in another form when the
        server refuses the first. Cancellation closes the connection.
        """

    def list_models(self) -> Sequence[str]:
        """Suggestions only: an unlisted id is passed on."""
        return ()

    def model_info(self, model: str) -> ModelInfo:
        return ModelInfo()

    async def discover(self, model: str | None = None) -> None:  # noqa: B027 - it is optional
        """Learn what the server tells of a model that is about to be used, or else of all.

        `model_info` and `list_models` then include it. This never raises, and is quick once the
        answer is known.
        """

    def account(self) -> Account | None:
        """`None` if dsh has no part in its keys. Nothing is contacted or run."""
        return None


@dataclass(frozen=True, slots=True)
class Streaming:
    request: Request
    on_delta: OnDelta


LLM_STREAM = Waterfall[Streaming, Reply]("llm/stream")
"""Surrounds each call to a model. A listener may change the request, or answer it itself."""


class Llm(Service):
    """The adapters, by provider name."""

    @abstractmethod
    def register_adapter(
        self, providers: Sequence[str], adapter: Adapter
    ) -> AbstractContextManager[None]:
        """Claim all of the names, or raise `DUPLICATE_ADAPTER` and claim none."""

    def register_preset(
        self, providers: Sequence[str], adapter: Adapter
    ) -> AbstractContextManager[None]:
        """Like `register_adapter`, but give way to any adapter that claims one of the names."""
        return self.register_adapter(providers, adapter)

    @abstractmethod
    def list_providers(self) -> Sequence[str]: ...

    @abstractmethod
    def adapter(self, provider: str) -> Adapter:
        """Raises `LlmError` with `NO_ADAPTER`."""

    def model_info(self, config: CallConfig) -> ModelInfo:
        return self.adapter(config.provider).model_info(config.model)

    async def discover(self, config: CallConfig) -> ModelInfo:
        """`model_info`, after the model's server has been asked."""
        await self.adapter(config.provider).discover(config.model)
        return self.model_info(config)

    def problem(self, provider: str) -> str | None:
        """Why the provider cannot be asked yet, such as a missing key, if that is known."""
        return account.problem if (account := self.adapter(provider).account()) else None

    def accounts(self) -> dict[str, Account]:
        """By provider. Of those that share an account, only the first is listed."""
        found: dict[str, Account] = {}
        for provider in self.list_providers():
            account = self.adapter(provider).account()
            if account and all(account.name != other.name for other in found.values()):
                found[provider] = account
        return found

    def recommended_models(self) -> list[CallConfig]:
        """One for each vendor that has a key."""
        return [
            CallConfig(provider=provider, model=account.recommended)
            for provider, account in self.accounts().items()
            if account.key_source and account.recommended and not account.problem
        ]

    def usable_models(self) -> list[CallConfig]:
        """The known models of the providers that have a key or need none."""
        return [
            CallConfig(provider=provider, model=model)
            for provider, adapter in self._usable_adapters().items()
            for model in adapter.list_models()
        ]

    async def discover_models(self) -> list[CallConfig]:
        """`usable_models`, after their servers have been asked."""
        async with anyio.create_task_group() as tasks:
            for adapter in self._usable_adapters().values():
                tasks.start_soon(adapter.discover)
        return self.usable_models()

    def _usable_adapters(self) -> dict[str, Adapter]:
        return {
            provider: self.adapter(provider)
            for provider in self.list_providers()
            if not self.problem(provider)
        }

    @abstractmethod
    async def stream(self, request: Request, on_delta: OnDelta | None = None) -> Reply:
        """Ask the request's provider once, through `LLM_STREAM`.

        The reply's usage gets its cost from the model's price, unless the adapter gave one.
        Whatever an adapter raises becomes an `LlmError`. A listener's error propagates as it is.
        """
