"""The endpoints that tell what models there are, and how much each can take."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from pydantic_core import from_json

from dsh_testing.model_server._claude import claude_named
from dsh_testing.model_server._dialects.openrouter import PRICES
from dsh_testing.model_server._refusals import Local, check_key, refuse
from dsh_testing.model_server._seen import Json, RefusedError, Wire, digest, require
from dsh_testing.model_server._steps import Raw, json_reply

OLLAMA_POSTS = ("/ollama/api/show", "/ollama/api/generate")

_CREATED = "2026-01-01T00:00:00Z"
_CLAUDES = (
    *("claude-opus-5-6", "claude-sonnet-5-6", "claude-fable-5-2", "claude-haiku-5-5"),
    *("claude-sonnet-5-5", "claude-opus-5-5", "claude-fable-5-1", "claude-opus-5"),
    *("claude-sonnet-5", "claude-fable-5", "claude-opus-4-8", "claude-opus-4-7"),
    *("claude-sonnet-4-6", "claude-opus-4-6", "claude-opus-4-5", "claude-haiku-4-5"),
)
# The window, the longest reply and the kinds of input.
_ROUTED = {
    "anthropic/claude-sonnet-5.5": (1_000_000, 128_000, ["text", "image"]),
    "openai/gpt-oss-120b": (131_072, 65_536, ["text"]),
}
# The family, the window that it was trained for and what it can do.
_PULLED = {
    "gpt-oss:20b": ("gptoss", 131_072, ["completion", "tools", "thinking"]),
    "qwen3-vl:8b": ("qwen3vl", 262_144, ["completion", "vision", "tools", "thinking"]),
    "gemma3:4b": ("gemma3", 131_072, ["completion", "vision"]),
}
_LOCAL_WINDOW = 4096

_Admit = Callable[[Wire], None]
"""Refuses a request that lacks the key."""


@dataclass
class Metadata:
    window: int | None
    local: Local | None
    loaded: set[str] = field(default_factory=set)
    """Ollama's models in memory."""

    def get(self, path: str, headers: Mapping[str, str], key: str | None) -> Raw:
        vendor, _, rest = path.removeprefix("/").partition("/")
        wires: dict[str, Wire] = {"anthropic": "anthropic", "openrouter": "openrouter"}
        try:
            found = self._find(vendor, rest.split("/"), lambda wire: check_key(wire, headers, key))
            require(found, f"nothing is served at {path}", 404)
        except RefusedError as refusal:
            return refuse(wires.get(vendor, "openai"), refusal)
        return json_reply(found)

    def post(self, path: str, raw: bytes) -> Raw:
        """One of `OLLAMA_POSTS`."""
        try:
            body = from_json(raw)
            model = body["model"]
            require(model in _PULLED, f"model '{model}' not found", 404)
            require(not body.get("prompt"), "this server generates only through /v1")
        except RefusedError as refusal:
            return json_reply({"error": str(refusal)}, refusal.status)
        except (ValueError, LookupError, TypeError) as error:
            return json_reply({"error": f"malformed request: {error!r}"}, 400)
        if path.endswith("show"):
            return json_reply(_shown(model))
        self.loaded.add(model)
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        loaded = {"response": "", "done": True, "done_reason": "load"}
        return json_reply({"model": model, "created_at": now, **loaded})

    def _find(self, vendor: str, path: list[str], admit: _Admit) -> Json | None:
        match vendor, path:
            case "anthropic", ["v1", "models", *name]:
                admit("anthropic")
                return self._claude("/".join(name)) if name else self._claudes()
            case "openrouter", ["api", "v1", "models"]:
                models = [self._routed(name) for name in _ROUTED]
                return {"data": models, "links": {"next": None}, "total_count": len(models)}
            case "openrouter", ["api", "v1", "model", *name] if "/".join(name) in _ROUTED:
                return {"data": self._routed("/".join(name))}
            case "ollama", ["v1", "models"]:
                return _listed(_PULLED, owned_by="library")
            case "ollama", ["api", "ps"]:
                return {"models": [self._running(name) for name in sorted(self.loaded)]}
            case "openai", ["v1", "models"]:
                return self._compatible(admit)
            case "openai", ["props"] if self.local == "llama.cpp":
                admit("openai")
                return {
                    "default_generation_settings": {"n_ctx": self.window or _LOCAL_WINDOW},
                    "total_slots": 1,
                    "modalities": {"vision": False, "audio": False},
                }
        return None

    def _compatible(self, admit: _Admit) -> Json:
        if self.local == "llama.cpp":  # It lists for anyone, and not the window that is in use.
            return _listed(["gpt-test"], owned_by="llamacpp", meta={"n_ctx_train": 131_072})
        admit("openai")
        if self.local == "vllm":
            window = self.window or _LOCAL_WINDOW
            return _listed(["gpt-test"], owned_by="vllm", max_model_len=window)
        return _listed(["gpt-test"], owned_by="system")

    def _claudes(self) -> Json:
        models = [self._claude(name) for name in _CLAUDES]
        return {"data": models, "has_more": False, "first_id": _CLAUDES[0], "last_id": _CLAUDES[-1]}

    def _claude(self, name: str) -> Json:
        claude = claude_named(name)
        if not claude or "." in name or claude not in map(claude_named, _CLAUDES):
            raise RefusedError(f"model: {name}", 404)
        usual = ("batch", "citations", "image_input", "pdf_input", "structured_outputs")
        unserved = ("async_tools", "code_execution", "context_management")
        capabilities = _supports(dict.fromkeys(usual, True) | dict.fromkeys(unserved, False))
        server_tools = _supports({"code_execution": False, "web_search": False})
        return {
            "type": "model",
            "id": name,
            "display_name": f"Claude {claude.line.title()} {'.'.join(map(str, claude.version))}",
            "created_at": _CREATED,
            "lifecycle": "active",
            "line": claude.line,
            "max_input_tokens": self.window or claude.window,
            "max_tokens": claude.max_tokens,
            "capabilities": {
                **capabilities,
                "server_tools": {"supported": False, **server_tools},
                "effort": {"supported": any(claude.efforts.values()), **_supports(claude.efforts)},
                "thinking": {"supported": True, "types": _supports(claude.thinking_types)},
            },
        }

    def _routed(self, name: str) -> Json:
        window, longest, inputs = _ROUTED[name]
        limits = {"context_length": self.window or window, "max_completion_tokens": longest}
        return {
            **dict.fromkeys(("id", "canonical_slug", "name"), name),
            **dict.fromkeys(("default_parameters", "per_request_limits", "supported_voices")),
            "created": 0,
            "context_length": limits["context_length"],
            "top_provider": {**limits, "is_moderated": False},
            "architecture": {
                "modality": f"{'+'.join(inputs)}->text",
                "input_modalities": inputs,
                "output_modalities": ["text"],
            },
            "pricing": {kind: f"{price:f}" for kind, price in PRICES.items()},
            "supported_parameters": ["max_tokens", "reasoning", "stop", "tool_choice", "tools"],
            "reasoning": {"mandatory": True, "supported_efforts": ["high", "medium", "low"]},
            "endpoints": ["/api/v1/chat/completions"],
            "links": {"details": f"/api/v1/models/{name}/endpoints"},
        }

    def _running(self, name: str) -> Json:
        window = self.window or _LOCAL_WINDOW
        return {"name": name, "model": name, "digest": digest(name), "context_length": window}


def _supports(features: Mapping[str, bool]) -> Json:
    return {name: {"supported": supported} for name, supported in features.items()}


def _listed(names: Iterable[str], **fields: object) -> Json:
    models = [{"id": name, "object": "model", "created": 0, **fields} for name in names]
    return {"object": "list", "data": models}


def _shown(model: str) -> Json:
    family, trained, capabilities = _PULLED[model]
    return {
        "modified_at": _CREATED,
        "details": {"format": "gguf", "family": family, "families": [family]},
        "model_info": {"general.architecture": family, f"{family}.context_length": trained},
        "capabilities": capabilities,
    }
