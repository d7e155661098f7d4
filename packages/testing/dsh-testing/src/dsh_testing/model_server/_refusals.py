"""Each vendor's way of saying no."""

import json
from collections.abc import Mapping
from typing import Literal

from dsh_testing.model_server._seen import Json, RefusedError, Wire, require
from dsh_testing.model_server._steps import Raw, json_reply

Local = Literal["vllm", "llama.cpp"]

TOO_LONG = "context_length_exceeded"
_BAD_KEYS: dict[Wire, tuple[str, int]] = {
    "gemini": ("API key not valid. Please pass a valid API key.", 400),
    "openrouter": ("User not found.", 401),
    "mistral": ("Unauthorized", 401),
    "groq": ("Invalid API Key", 401),
}
_ANTHROPIC_TYPES = {401: "authentication_error", 404: "not_found_error"}


def check_key(wire: Wire, headers: Mapping[str, str], key: str | None) -> None:
    is_messages = wire in ("deepseek", "anthropic")
    by_token = not is_messages or "x-api-key" not in headers
    name, prefix = ("authorization", "Bearer ") if by_token else ("x-api-key", "")
    if key and wire != "ollama" and headers.get(name) != prefix + key:
        # Some vendors do repeat the key, and a client must not pass that on.
        repeated = f"Incorrect API key provided: {headers.get(name)}", 401
        raise RefusedError(*_BAD_KEYS.get(wire, repeated), code="invalid_api_key")
    require(not is_messages or "anthropic-version" in headers, "anthropic-version is required")


def too_long(speaker: Wire | Local, tokens: int, window: int) -> RefusedError:
    fields: Json = {"code": TOO_LONG, "param": "messages"}
    match speaker:
        case "anthropic":
            words = f"prompt is too long: {tokens} tokens > {window} maximum"
        case "responses":
            words = "Your input exceeds the context window of this model."
            words += " Please adjust your input and try again."
            fields["param"] = "input"
        case "gemini":
            words = f"The input token count ({tokens}) exceeds the maximum number of tokens"
            words += f" allowed ({window})."
        case "openrouter":
            words = f"This endpoint's maximum context length is {window} tokens."
            words += f" However, you requested about {tokens} tokens."
        case "mistral":
            words = f"Prompt contains {tokens} tokens and 0 draft tokens, too large for model"
            words += f" with {window} maximum context length"
            fields = {"type": "invalid_request_invalid_args", "code": "3051"}
        case "groq":
            words = "Please reduce the length of the messages or completion."
        case "llama.cpp":
            words = f"request ({tokens} tokens) exceeds the available context size"
            words += f" ({window} tokens), try increasing it"
            fields = {"type": "exceed_context_size_error", "code": 400, "n_ctx": window}
        case _:
            words = f"This model's maximum context length is {window} tokens."
            words += f" You requested {tokens}."
    return RefusedError(words, **fields)


def error_object(refusal: RefusedError) -> Json:
    """As OpenAI writes it."""
    plain = {"message": str(refusal), "type": "invalid_request_error", "param": None, "code": None}
    return {**plain, **refusal.fields}


def refuse(wire: Wire, refusal: RefusedError) -> Raw:
    return json_reply(_body(wire, refusal), refusal.status)


def _body(wire: Wire, refusal: RefusedError) -> object:
    status, message = refusal.status, str(refusal)
    match wire:
        case "deepseek" | "anthropic":
            kind = _ANTHROPIC_TYPES.get(status, "invalid_request_error")
            return {"type": "error", "error": {"type": kind, "message": message}}
        case "gemini":
            name = "NOT_FOUND" if status == 404 else "INVALID_ARGUMENT"
            return [{"error": {"code": status, "message": message, "status": name}}]
        case "openrouter" if status == 400 and refusal.fields.get("code") != TOO_LONG:
            # The gateway checks the key and the length. The rest is the provider's to refuse.
            raw = json.dumps(_body("anthropic", refusal))
            wrapped = {"message": "Provider returned error", "code": status}
            return {"error": {**wrapped, "metadata": {"raw": raw, "provider_name": "Anthropic"}}}
        case "openrouter":
            return {"error": {"message": message, "code": status}}
        case "mistral" if status == 401:
            return {"detail": message}
        case "mistral":
            return {"object": "error", **error_object(refusal)}
        case _:
            return {"error": error_object(refusal)}
