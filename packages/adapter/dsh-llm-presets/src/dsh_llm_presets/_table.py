"""Each vendor's address, and its habits on the wire."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from dsh_llm_http import Vendor


class Preset(NamedTuple):
    vendor: Vendor
    habits: Mapping[str, Any] = {}
    """Fields of the wire, which is not imported until the first request."""
    wire: Literal["chat", "responses"] = "chat"


def _vendor(name: str, base_url: str, recommended: str | None, **more: Any) -> Vendor:
    variables = f"{name.upper()}_BASE_URL", f"{name.upper()}_API_KEY"
    vendor = Vendor(name, base_url, *variables, catalogue=name, recommended=recommended)
    return vendor._replace(is_preset=True, **more)


_GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai"
_OPENROUTER = "https://openrouter.ai/api/v1"
_PRESETS = (
    Preset(
        _vendor("gemini", _GEMINI, "gemini-3.8-flash"),
        {"refused_fields": frozenset({"reasoning_content"}), "signs_calls": True},
    ),
    Preset(
        _vendor("openrouter", _OPENROUTER, "anthropic/claude-sonnet-5.5", discovery="openrouter"),
        {
            "reasoning_field": "reasoning",
            "caches_on_request": ("anthropic/", "~anthropic/"),
            "reports_cost": True,
        },
    ),
    Preset(
        _vendor("mistral", "https://api.mistral.ai/v1", "mistral-large-4"),
        {
            "reasoning_field": "content",
            "refused_fields": frozenset({"stream_options"}),
            "bridges_tool_results": True,
            "short_call_ids": True,
            "usual_path": "/v1",
        },
    ),
    Preset(
        _vendor("groq", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b"),
        {
            "max_tokens_field": "max_completion_tokens",
            "reasoning_field": "reasoning",
            "refused_fields": frozenset({"stream_options"}),
            "usual_path": "/openai/v1",
        },
    ),
    Preset(
        _vendor("ollama", "http://127.0.0.1:11434/v1", "gpt-oss:20b")._replace(
            catalogue=None, discovery="ollama", key_is_optional=True, needs_key=False
        ),
        {"reasoning_field": "reasoning", "usual_path": "/v1"},
    ),
    Preset(
        _vendor("openai", "https://api.openai.com/v1", None)._replace(
            name="openai-responses", account="openai", discovery="compatible", key_is_optional=True
        ),
        wire="responses",
    ),
)
PRESETS = {preset.vendor.name: preset for preset in _PRESETS}
