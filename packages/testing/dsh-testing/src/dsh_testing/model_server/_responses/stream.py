"""Writes a Responses stream."""

import os
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dsh_llm import Usage
from dsh_testing.model_server._gpt import gpt_named
from dsh_testing.model_server._responses.ids import Origin, encrypted
from dsh_testing.model_server._seen import Json, Seen
from dsh_testing.model_server._steps import Answer, Events, in_pieces


class _Item(NamedTuple):
    added: Json
    events: list[Json]
    done: Json


def write(answer: Answer, ids: Sequence[str], usage: Usage, seen: Seen) -> Events:
    response = _response(seen)
    events = [_event(name, response=response) for name in ("created", "in_progress")]
    items = list(_items(answer, ids, seen))
    if answer.out_of_tokens and items:
        items[-1].done["status"] = "incomplete"
    for index, item in enumerate(items):
        place = {"item_id": item.done["id"], "output_index": index}
        events.append(_event("output_item.added", output_index=index, item=item.added))
        events += [event | place for event in item.events]
        events.append(_event("output_item.done", output_index=index, item=item.done))
    status = "incomplete" if answer.out_of_tokens else "completed"
    final = response | {
        "status": status,
        "incomplete_details": {"reason": "max_output_tokens"} if answer.out_of_tokens else None,
        "output": [item.done for item in items],
        "usage": _counts(usage),
    }
    numbered = _numbered([*events, _event(status, response=final)])
    return numbered[:-1], numbered[-1:]


def fail(error: Json, seen: Seen) -> list[Json | str]:
    """A refusal that comes after the stream has begun."""
    response = _response(seen)
    failed = response | {"status": "failed", "error": {k: error[k] for k in ("code", "message")}}
    events = [_event(name, response=response) for name in ("created", "in_progress")]
    events += [{"type": "error", "error": error}, _event("failed", response=failed)]
    return _numbered(events)


def _event(name: str, **fields: object) -> Json:
    return {"type": f"response.{name}", **fields}


def _numbered(events: list[Json]) -> list[Json | str]:
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def _response(seen: Seen) -> Json:
    return {
        "id": f"resp_{os.urandom(12).hex()}",
        "object": "response",
        "created_at": int(time.time()),
        "status": "in_progress",
        "model": seen.model,
        "error": None,
        "incomplete_details": None,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": seen.body.get("tools", []),
        "usage": None,
    }


def _items(answer: Answer, ids: Sequence[str], seen: Seen) -> Iterator[_Item]:
    gpt = gpt_named(seen.model)
    reasons = bool(answer.reasoning) and (not gpt or gpt.reasons)
    phase = ("commentary" if ids else "final_answer") if gpt and gpt.version >= (5, 3) else None
    origin = Origin(os.urandom(12).hex(), reasons, phase)
    if reasons:
        shown = (seen.body.get("reasoning") or {}).get("summary")
        yield _reasoning(origin.item_id("rs"), answer.reasoning if shown else "", seen.model)
    if answer.text:
        yield _message(origin.item_id("msg"), answer.text, phase)
    for index, (name, arguments) in enumerate(answer.calls):
        yield _call(origin.item_id("fc", index), ids[index], name, arguments)


def _reasoning(item_id: str, text: str, model: str) -> _Item:
    part = {"type": "summary_text", "text": text}
    events = [
        _event("reasoning_summary_part.added", part=part | {"text": ""}),
        *(_event("reasoning_summary_text.delta", delta=piece) for piece in in_pieces(text)),
        _event("reasoning_summary_text.done", text=text),
        _event("reasoning_summary_part.done", part=part),
    ]
    summary = [part] if text else []
    content = encrypted(model, item_id, summary)
    # The first value is unfinished, and is refused if it comes back.
    added = {"id": item_id, "type": "reasoning", "summary": [], "encrypted_content": content[:10]}
    done = added | {"summary": summary, "encrypted_content": content}
    return _Item(added, [event | {"summary_index": 0} for event in events if text], done)


def _message(item_id: str, text: str, phase: str | None) -> _Item:
    part = {"type": "output_text", "annotations": [], "logprobs": [], "text": text}
    events = [
        _event("content_part.added", part=part | {"text": ""}),
        *(_event("output_text.delta", delta=piece, logprobs=[]) for piece in in_pieces(text)),
        _event("output_text.done", text=text, logprobs=[]),
        _event("content_part.done", part=part),
    ]
    added: Json = {"id": item_id, "type": "message", "role": "assistant", "content": []}
    added |= {"status": "in_progress", **({"phase": phase} if phase else {})}
    done = added | {"status": "completed", "content": [part]}
    return _Item(added, [event | {"content_index": 0} for event in events], done)


def _call(item_id: str, call_id: str, name: str, arguments: str) -> _Item:
    events = [
        *(_event("function_call_arguments.delta", delta=piece) for piece in in_pieces(arguments)),
        _event("function_call_arguments.done", arguments=arguments),
    ]
    added: Json = {"id": item_id, "type": "function_call", "call_id": call_id, "name": name}
    added |= {"status": "in_progress", "arguments": ""}
    return _Item(added, events, added | {"status": "completed", "arguments": arguments})


def _counts(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {
            "cached_tokens": usage.cache_read_tokens or 0,
            "cache_write_tokens": usage.cache_write_tokens or 0,
        },
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
        "total_tokens": usage.total_tokens,
    }
