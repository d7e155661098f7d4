"""What servers tell of their models. Whatever is missing or strange is simply not known."""

import math
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from dsh_llm import REASONING_EFFORTS, ModelInfo, Price
from dsh_llm_http._client import Client
from dsh_llm_http._endpoint import Endpoint
from dsh_llm_http.wire import Json, token_count

Found = dict[str, ModelInfo]

_FREE = Price(input=0, output=0)
_OLLAMA_WINDOW = 4096
"""What it gives a model on most machines."""
_LOAD_SECONDS = 300
_MOST_MODELS = 2000
_MOST_SHOWN = 50
"""Ollama describes one model a request."""


@dataclass(frozen=True)
class Server:
    client: Client
    endpoint: Endpoint

    @property
    def base(self) -> str:
        return self.endpoint.url.path

    @property
    def root(self) -> str:
        return self.base.removesuffix("/v1")

    @property
    def price(self) -> Price | None:
        """For a model that the server runs itself."""
        return _FREE if self.endpoint.is_loopback else None

    async def get(self, path: str, body: Json | None = None, *, seconds: float = 5) -> object:
        return await self.client.look_up(self.endpoint, path, body, seconds)


async def discover(kind: str, server: Server, model: str | None) -> Found:
    """Of one model, or with `None` of all. Raises `LlmError` if the server cannot be reached."""
    return await _KINDS[kind](server, model)


async def _anthropic(server: Server, model: str | None) -> Found:
    if model:
        return {model: _claude(await server.get(f"{server.root}/v1/models/{quote(model, '')}"))}
    listed = _by_name(await server.get(f"{server.root}/v1/models?limit=1000"))
    return {name: _claude(row) for name, row in listed.items() if row.get("lifecycle") != "retired"}


def _claude(row: object) -> ModelInfo:
    def supports(*path: str) -> bool | None:
        supported = _at(row, "capabilities", *path, "supported")
        return supported if isinstance(supported, bool) else None

    info = ModelInfo(
        _size(_at(row, "max_input_tokens")),
        _size(_at(row, "max_tokens")),
        takes_images=supports("image_input"),
    )
    if supports("thinking", "types", "adaptive"):
        off = ("off",) * (supports("thinking", "types", "disabled") is not False)
        efforts = (*off, *(effort for effort in REASONING_EFFORTS if supports("effort", effort)))
        return replace(info, reasoning_efforts=efforts, thinking="adaptive")
    return replace(info, thinking="budget") if supports("thinking", "types", "enabled") else info


async def _openrouter(server: Server, model: str | None) -> Found:
    if model and (row := _at(await server.get(f"{server.base}/model/{quote(model)}"), "data")):
        return {model: _routed(row)}
    return {
        name: _routed(row)
        for name, row in _by_name(await server.get(f"{server.base}/models")).items()
        if name == model or "tools" in _words(row.get("supported_parameters", ["tools"]))
    }


def _routed(row: object) -> ModelInfo:
    named = _words(_at(row, "reasoning", "supported_efforts"))
    efforts = tuple(each for each in REASONING_EFFORTS if each.replace("off", "none") in named)
    inputs = _words(_at(row, "architecture", "input_modalities"))
    window = _size(_at(row, "context_length"))
    cap = _size(_at(row, "top_provider", "max_completion_tokens"))
    names = ("prompt", "completion", "input_cache_read", "input_cache_write")
    prompt, output, read, write = (_per_million(_at(row, "pricing", name)) for name in names)
    price = None
    if prompt is not None and output is not None:
        price = Price(input=prompt, output=output, cache_read=read, cache_write=write)
    return ModelInfo(
        window,
        cap if cap and window and cap < window else None,
        efforts or None,
        "image" in inputs if inputs else None,
        price,
    )


async def _compatible(server: Server, model: str | None) -> Found:
    """vLLM, llama.cpp or Ollama, told apart by their lists of models."""
    listed = _by_name(await server.get(f"{server.base}/models"))
    owners = _words([row.get("owned_by") for row in listed.values()])
    if "library" in owners:
        return await _ollama(server, model)
    if "llamacpp" in owners:  # It answers to any name.
        info = _llama_cpp(server, await server.get(f"{server.root}/props"))
        return dict.fromkeys([model] if model else listed, info)
    return {
        name: ModelInfo(
            _size(row.get("max_model_len") or row.get("context_length")),
            price=server.price if row.get("owned_by") == "vllm" else None,
        )
        for name, row in listed.items()
    }


def _llama_cpp(server: Server, properties: object) -> ModelInfo:
    sees = _at(properties, "modalities", "vision")
    return ModelInfo(
        _size(_at(properties, "default_generation_settings", "n_ctx")),
        takes_images=sees if isinstance(sees, bool) else None,
        price=server.price,
    )


async def _ollama(server: Server, model: str | None) -> Found:
    if model:
        return {model: await _ollama_model(server, model, may_load=True)}
    names = list(_by_name(await server.get(f"{server.root}/v1/models")))
    return {
        name: await _ollama_model(server, name) if number < _MOST_SHOWN else ModelInfo()
        for number, name in enumerate(names)
    }


async def _ollama_model(server: Server, model: str, *, may_load: bool = False) -> ModelInfo:
    """The window that counts is the one that it loads a model with, not the model's own."""
    if not isinstance(shown := await server.get(f"{server.root}/api/show", {"model": model}), dict):
        return ModelInfo()
    family = _at(shown, "model_info", "general.architecture")
    trained = _size(_at(shown, "model_info", f"{family}.context_length"))
    abilities = _words(shown.get("capabilities"))
    info = ModelInfo(trained, takes_images="vision" in abilities if abilities else None)
    if shown.get("remote_host") or server.endpoint.url.hostname == "ollama.com":
        return info
    chosen = re.search(r"(?m)^num_ctx +(\d{1,9})$", str(shown.get("parameters")))
    window = int(chosen[1]) if chosen else await _loaded_window(server, model)
    if may_load and not window:
        # With no prompt this only loads the model, as the request that follows would.
        await server.get(f"{server.root}/api/generate", {"model": model}, seconds=_LOAD_SECONDS)
        window = await _loaded_window(server, model)
    window = window or _OLLAMA_WINDOW
    return replace(info, window=min(window, trained or window), price=server.price)


async def _loaded_window(server: Server, model: str) -> int | None:
    running = _by_name(await server.get(f"{server.root}/api/ps"), "models", "name")
    return _size(_at(running.get(model) or running.get(f"{model}:latest"), "context_length"))


def _by_name(document: object, key: str = "data", name: str = "id") -> dict[str, Json]:
    rows = rows[:_MOST_MODELS] if isinstance(rows := _at(document, key), list) else []
    return {row[name]: row for row in rows if _is_name(_at(row, name))}


def _is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= 500 and value.isprintable()


def _at(value: object, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _words(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def _size(value: object) -> int | None:
    return token_count(value) or None


def _per_million(per_token: Any) -> float | None:
    try:
        rate = round(float(per_token) * 1e6, 9)
    except (TypeError, ValueError, OverflowError):
        return None
    return rate if 0 <= rate < math.inf else None  # A router's own price is given as -1.


_KINDS: dict[str, Callable[[Server, str | None], Awaitable[Found]]] = {
    "anthropic": _anthropic,
    "openrouter": _openrouter,
    "ollama": _ollama,
    "compatible": _compatible,
}
