"""The span of one request to a model, by the GenAI conventions."""

import time
from dataclasses import replace
from itertools import takewhile

from opentelemetry.trace import Span, SpanKind

from dsh_kernel import DshError, Next
from dsh_llm import CallConfig, Delta, LlmError, Reply, Request, Streaming, Usage
from dsh_tracing._content import Content
from dsh_tracing._spans import Attributes, Spans, add, fail

_PROVIDERS = {
    "deepseek-official": "deepseek",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "openai-responses": "openai",
}
_FINISHES = {"stop": "stop", "tool-calls": "tool_call", "max-tokens": "length"}


async def traced_call(
    spans: Spans,
    content: Content,
    parent: Span | None,
    call: Streaming,
    rest: Next[Streaming, Reply],
) -> Reply:
    request, began, first = call.request, time.monotonic(), list[float]()
    attributes = _of_request(request, content)
    span = spans.start("chat", request.config.model, parent, attributes, kind=SpanKind.CLIENT)

    def on_delta(delta: Delta) -> object:
        if not first:
            first.append(time.monotonic() - began)
        return call.on_delta(delta)

    try:
        reply = await rest(replace(call, on_delta=on_delta))
    except Exception as error:
        code = error.code if isinstance(error, DshError) else type(error).__name__
        fail(span, code, content.text(str(error)))
        add(span, of_usage(error.usage if isinstance(error, LlmError) else None))
        raise
    except BaseException:
        fail(span, "ABORTED")
        raise
    else:
        finish = _FINISHES.get(reply.finish, reply.finish)
        answer = content.answer(reply.content, finish)
        add(span, {"gen_ai.response.finish_reasons": [finish], "gen_ai.output.messages": answer})
        add(span, of_usage(reply.usage))
        return reply
    finally:
        add(span, {"gen_ai.response.time_to_first_chunk": next(iter(first), None)})
        span.end()


def of_model(config: CallConfig | None) -> Attributes:
    if config is None:
        return {}
    provider = _PROVIDERS.get(config.provider, config.provider)
    return {"gen_ai.provider.name": provider, "gen_ai.request.model": config.model}


def of_usage(usage: Usage | None) -> Attributes:
    if usage is None:
        return {}
    return {
        "gen_ai.usage.input_tokens": usage.prompt_tokens,  # The conventions count cached ones too.
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        "dsh.cost": usage.cost,
    }


def _of_request(request: Request, content: Content) -> Attributes:
    # Earlier spans hold the rest, and a step's cost must not grow with the history.
    new = [*takewhile(lambda each: each.role != "assistant", reversed(request.messages))][::-1]
    is_amid_a_turn = any(each.role == "tool" for each in new)
    system = None if is_amid_a_turn else content.instructions(request.system)
    return {
        **of_model(request.config),
        "gen_ai.conversation.id": request.session_id,
        "gen_ai.request.stream": True,
        "gen_ai.request.max_tokens": request.config.max_tokens,
        "gen_ai.request.temperature": request.config.temperature,
        "gen_ai.system_instructions": system,
        "gen_ai.input.messages": content.messages(new),
        "dsh.purpose": request.purpose,
    }
