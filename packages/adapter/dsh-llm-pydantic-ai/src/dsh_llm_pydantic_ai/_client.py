"""One request through pydantic-ai's direct interface. Its agent loop is not used."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import cast

import anyio
from pydantic_ai import messages as theirs
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from dsh_llm import (
    Delta,
    LlmError,
    OnDelta,
    ReasoningDelta,
    Reply,
    Request,
    TextDelta,
    ToolCallDelta,
    Usage,
)
from dsh_llm_http import state
from dsh_llm_http.wire import Draft
from dsh_llm_pydantic_ai._failures import as_llm_error
from dsh_llm_pydantic_ai._messages import (
    arguments_of,
    fill,
    is_signed,
    request_part,
    response_parts,
)


class Client:
    def __init__(self, settings: Mapping[str, object], patience: float) -> None:
        self._settings = settings
        self._patience = patience
        self._models: dict[str, Model] = {}
        self._open = AsyncExitStack()

    async def ask(self, request: Request, on_delta: OnDelta) -> Reply:
        try:
            model = await self._model(request.config.model)
            history, digest = _history(request, model)
            response = await self._receive(model, request, history, on_delta)
        except LlmError:
            raise
        except Exception as error:
            raise as_llm_error(error) from None
        draft = Draft()
        fill(draft, response.parts)
        draft.usage = _usage(response)
        if response.finish_reason == "content_filter":
            draft.ending = "filtered"
        elif _is_whole(model, response):
            draft.ending = "max-tokens" if response.finish_reason == "length" else "stop"
        reply, _ = draft.finish(call.id for past in request.messages for call in past.tool_calls)
        return state.bound(reply, digest)

    async def aclose(self) -> None:
        await self._open.aclose()

    async def _model(self, name: str) -> Model:
        if name not in self._models:
            # This imports the vendor's SDK, which takes seconds.
            model = await anyio.to_thread.run_sync(infer_model, name, abandon_on_cancel=True)
            self._models[name] = await self._open.enter_async_context(model)
        return self._models[name]

    async def _receive(
        self, model: Model, request: Request, history: list[theirs.ModelMessage], on_delta: OnDelta
    ) -> theirs.ModelResponse:
        tools = [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=tool.parameters,
                strict=False,
            )
            for tool in request.tools
        ]
        asking = model_request_stream(
            model,
            history,
            model_settings=self._settings_for(request),
            model_request_parameters=ModelRequestParameters(function_tools=tools),
            instrument=False,
        )
        with anyio.move_on_after(self._patience) as waiting:
            async with asking as stream:
                async for event in stream:
                    if (delta := _delta(event)) and delta.text:
                        waiting.deadline = anyio.current_time() + self._patience
                        on_delta(delta)
                return stream.get()
        message = f"{request.config.route} made no progress for {self._patience:g} s."
        raise LlmError.of("TIMEOUT", f"{message} If it is just slow, raise progress_timeout.")

    def _settings_for(self, request: Request) -> ModelSettings:
        config = request.config
        chosen = {
            "max_retries": 0,
            "max_tokens": config.max_tokens,
            "temperature": config.temperature,
            "stop_sequences": list(config.stop) if config.stop else None,
            "thinking": False if config.reasoning_effort == "off" else config.reasoning_effort,
        }
        known = {name: value for name, value in chosen.items() if value is not None}
        return cast("ModelSettings", {**known, **self._settings})


def _history(request: Request, model: Model) -> tuple[list[theirs.ModelMessage], str]:
    """Also the digest to which the answer's reasoning is bound."""
    digest = state.first_digest(request)
    history: list[theirs.ModelMessage] = []
    asked: list[theirs.ModelRequestPart] = []
    if request.system.strip():
        asked.append(theirs.SystemPromptPart(request.system))
    names: dict[str, str] = {}
    for message in request.messages:
        is_own = state.is_own(message, request.config.route)
        is_own = is_own and not state.is_stale(message, digest, is_signed)
        digest = state.extended(digest, f"{message.id!a}{is_own}".encode())
        if message.role != "assistant":
            asked.append(request_part(message, names, request.images))
        elif message.text.strip() or message.tool_calls:
            parts = list(response_parts(message, is_own=is_own))
            if not message.text.strip() and _is_chat(model):
                parts.append(theirs.TextPart(""))  # Some servers refuse a content of null.
            names = {
                p.tool_call_id: p.tool_name for p in parts if isinstance(p, theirs.ToolCallPart)
            }
            history += [theirs.ModelRequest(asked)] if asked else []
            history.append(
                theirs.ModelResponse(parts, provider_name=model.system if is_own else None)
            )
            asked = []
    return [*history, theirs.ModelRequest(asked)], digest


def _delta(event: object) -> Delta | None:
    piece = (
        event.part if isinstance(event, theirs.PartStartEvent) else getattr(event, "delta", None)
    )
    match piece:
        case theirs.TextPart(content=text) | theirs.TextPartDelta(content_delta=text):
            return TextDelta(text)
        case theirs.ThinkingPart(content=thought) | theirs.ThinkingPartDelta(content_delta=thought):
            return ReasoningDelta(thought or "")
        case theirs.ToolCallPart(args=args) | theirs.ToolCallPartDelta(args_delta=args):
            return ToolCallDelta(arguments_of(args))
    return None


def _is_whole(model: Model, response: theirs.ModelResponse) -> bool:
    """For a Chat Completions stream that was cut, pydantic-ai makes up the reason `stop`."""
    if "finish_reason" in (response.provider_details or {}):
        return response.finish_reason != "error"
    return not _is_chat(model) and response.finish_reason not in (None, "error")


def _is_chat(model: Model) -> bool:
    """By name, because importing the class needs OpenAI's SDK."""
    return any(kind.__name__ == "OpenAIChatModel" for kind in type(model).__mro__)


def _usage(response: theirs.ModelResponse) -> Usage | None:
    counts = response.usage
    if not (counts.input_tokens or counts.output_tokens):
        return None
    return Usage(
        input_tokens=max(
            0, counts.input_tokens - counts.cache_read_tokens - counts.cache_write_tokens
        ),
        output_tokens=counts.output_tokens,
        cache_read_tokens=counts.cache_read_tokens or None,
        cache_write_tokens=counts.cache_write_tokens or None,
        reasoning_tokens=counts.output_reasoning_tokens or None,
    )
