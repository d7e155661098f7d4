"""One slot's models. The profile outranks the server, and the server the catalogue."""

from collections.abc import Sequence
from dataclasses import replace

from dsh_llm import CallConfig, ModelInfo, check_effort
from dsh_llm_http._catalogue import catalogued, current_models
from dsh_llm_http._endpoint import is_vendors_slot
from dsh_llm_http._settings import EndpointConfig, ModelConfig, Vendor


class Models:
    def __init__(self, vendor: Vendor, config: EndpointConfig) -> None:
        self._vendor = vendor
        self._config = config
        self._is_vendors = is_vendors_slot(vendor, config)
        self.told: dict[str, ModelInfo] = {}
        """What the server said of each."""
        self.served: list[str] = []
        """Its own list, if it gave one."""
        self._merged: dict[str, tuple[object, ModelInfo]] = {}

    def names(self, *, has_key: bool) -> list[str]:
        vendor, known = self._vendor, self.served
        if not known and vendor.catalogue and self._is_vendors and has_key:
            known = current_models(vendor.catalogue)
        shared = [] if vendor.account and self._is_vendors else [*vendor.models, *known]
        return list(dict.fromkeys([*self._config.models, *shared]))

    def info(self, model: str) -> ModelInfo:
        """Each step asks several times, so the answer is kept until one of its sources changes."""
        layers = (self.published(model), self._vendor.models.get(model), self.told.get(model))
        if model not in self._merged or self._merged[model][0] != layers:
            self._merged[model] = layers, self._merge(model, layers)
        return self._merged[model][1]

    def _merge(self, model: str, layers: Sequence[ModelInfo | None]) -> ModelInfo:
        vendor = self._vendor
        info = vendor.guess(model).over(vendor.any_model) if vendor.guess else vendor.any_model
        for layer in layers:
            info = layer.over(info) if layer else info
        for settings in self._settings(model):
            info = settings.over(info)
        window, cap = info.window or 0, info.max_output_tokens or 0
        # Up to a third, a cap is how OpenAI divides a window. A larger one is only a ceiling.
        if cap > window // 3 and not self._sends_cap(model):
            return replace(info, reserved_tokens=window // 8 or None)
        return info

    def published(self, model: str) -> ModelInfo:
        if not self._vendor.catalogue:
            return ModelInfo()
        info = catalogued(self._vendor.catalogue, model)
        return info if self._is_vendors else replace(info, price=None)  # Others bill otherwise.

    def is_priced_by_profile(self, model: str) -> bool:
        return any(settings.price for settings in self._settings(model))

    def with_defaults(self, call: CallConfig) -> CallConfig:
        info, settings = self.info(call.model), self._settings(call.model)
        chosen = (call.reasoning_effort, *(each.reasoning_effort for each in reversed(settings)))
        effort = next(filter(None, chosen), self._vendor.reasoning_effort)
        # Where only the catalogue knows the levels, the vendor has the last word.
        is_sure = self._vendor.any_model.reasoning_efforts or any(
            each.reasoning_efforts for each in settings
        )
        if is_sure:
            check_effort(call.route, effort or None, info.reasoning_efforts)
        cap = call.max_tokens or (info.max_output_tokens if self._sends_cap(call.model) else None)
        return call.model_copy(update={"reasoning_effort": effort, "max_tokens": cap})

    def _sends_cap(self, model: str) -> bool:
        """Not one that only the catalogue knows: vendors count it against their rate limits."""
        assumed = self._vendor.models.get(model, self._vendor.any_model)
        caps = (each.max_output_tokens for each in self._settings(model))
        return bool(assumed.max_output_tokens or any(caps))

    def _settings(self, model: str) -> list[ModelConfig]:
        return list(filter(None, (self._config, self._config.models.get(model))))
