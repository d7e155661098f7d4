"""Reads a Responses request."""

from dataclasses import replace

from dsh_testing.model_server._gpt import gpt_named
from dsh_testing.model_server._responses.ids import encrypted, origin_of
from dsh_testing.model_server._seen import (
    Json,
    RefusedError,
    SeenMessage,
    call_seen,
    image_url_seen,
    require,
)

_PARAMETERS = {
    *("model", "input", "instructions", "stream", "stream_options", "store", "include", "text"),
    *("tools", "tool_choice", "parallel_tool_calls", "max_tool_calls", "max_output_tokens"),
    *("reasoning", "temperature", "top_p", "top_logprobs", "truncation", "context_management"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "prompt", "image"),
    *("previous_response_id", "conversation", "background", "background_options", "metadata"),
    *("user", "safety_identifier", "service_tier", "moderation", "storage_routing"),
    "access_programs",
}
_ID_STARTS = {"message": "msg", "function_call": "fc", "reasoning": "rs"}


def read(body: Json) -> tuple[str, list[SeenMessage], list[str]]:
    """The system prompt, the messages and the names of the tools."""
    _check_parameters(body)
    if gpt := gpt_named(body["model"]):
        gpt.check_responses(body)
    given = body["input"]
    given = [{"role": "user", "content": given}] if isinstance(given, str) else given
    items = [{"type": "message", **item} for item in given]
    _check_items(items, body)
    system = body.get("instructions") or ""
    if items[0].get("role") in ("system", "developer"):
        system += _text(items.pop(0)["content"], "system")
    require(items, "at least one message is required")
    messages: list[SeenMessage] = []
    for item in items:
        _append(messages, _message(item))
    return system, messages, [tool["name"] for tool in body.get("tools", [])]


def _check_parameters(body: Json) -> None:
    streaming = [key for key in body.get("stream_options") or () if key != "include_obfuscation"]
    for name in [*body, *(f"stream_options.{key}" for key in streaming)]:
        complaint = f"Unknown parameter: '{name}'."
        require(name in _PARAMETERS, complaint, param=name, code="unknown_parameter")
    require(
        not (previous := body.get("previous_response_id")),
        f"Previous response with id '{previous}' not found.",
        param="previous_response_id",
        code="previous_response_not_found",
    )
    for number, tool in enumerate(body.get("tools", [])):
        _need(tool, f"tools[{number}]", "type", "name")
        require(tool["parameters"].get("type") == "object", "parameters must be an object")


def _need(given: Json, where: str, *keys: str) -> None:
    for key in keys:
        param = f"{where}.{key}"
        complaint = f"Missing required parameter: '{param}'."
        require(key in given, complaint, param=param, code="missing_required_parameter")


def _check_items(items: list[Json], body: Json) -> None:
    reasoned: set[str] = set()
    for number, (item, following) in enumerate(zip(items, [*items[1:], {}], strict=True)):
        kind, item_id, where = item["type"], item.get("id"), f"input[{number}]"
        require(
            item_id is None or item_id.startswith(_ID_STARTS.get(kind, "")),
            f"Invalid '{where}.id': '{item_id}'. "
            f"Expected an ID that begins with '{_ID_STARTS.get(kind)}'.",
            param=f"{where}.id",
            code="invalid_value",
        )
        if kind == "reasoning":
            _need(item, where, "id", "summary")
            _check_reasoning(item, following, body)
            require(item_id not in reasoned, f"Duplicate item found with id {item_id}.")
            reasoned.add(item["id"])
        elif origin := origin_of(item):
            require(
                not origin.has_reasoning or origin.item_id("rs") in reasoned,
                f"Item '{item_id}' of type '{kind}' was provided without its required "
                f"'reasoning' item: '{origin.item_id('rs')}'.",
                param="input",
            )
            require(
                kind != "message" or item.get("phase") == origin.phase,
                f"Item '{item_id}' of type 'message' was provided without its original 'phase'.",
                param=f"{where}.phase",
            )


def _check_reasoning(item: Json, following: Json, body: Json) -> None:
    item_id = item["id"]
    if content := item.get("encrypted_content"):
        require(
            content == encrypted(body["model"], item_id, item["summary"]),
            f"The encrypted content for item {item_id} could not be verified.",
            code="invalid_encrypted_content",
        )
    else:
        missing = f"Item with id '{item_id}' not found."
        require(
            body.get("store") is not False,
            f"{missing} Items are not persisted when `store` is set to false. "
            "Try again with `store` set to true, or remove this item from your input.",
            404,
            param="input",
        )
        require(origin_of(item), missing, 404, param="input")
    is_output = following.get("type") == "function_call" or following.get("role") == "assistant"
    require(
        is_output and origin_of(following) in (None, origin_of(item)),
        f"Item '{item_id}' of type 'reasoning' was provided without its required following item.",
        param="input",
    )


def _message(item: Json) -> SeenMessage:
    match item["type"], item.get("role"):
        case "message", "user" | "assistant" as role:
            return SeenMessage(role, _text(item["content"], role))
        case "reasoning", _:
            return SeenMessage("assistant", "", "".join(part["text"] for part in item["summary"]))
        case "function_call", _:
            return SeenMessage("assistant", "", calls=(call_seen(item["call_id"], item),))
        case "function_call_output", _:
            return SeenMessage("tool", _text(item["output"], "tool"), call_id=item["call_id"])
    raise RefusedError(f"unexpected item {item.get('role') or item['type']!r}", param="input")


def _append(messages: list[SeenMessage], new: SeenMessage) -> None:
    """The items of one reply read as one message, as on the other wires."""
    last = messages[-1] if messages else None
    if last and last.role == new.role == "assistant" and (last.calls or new.calls or not last.text):
        reasoning = new.reasoning if last.reasoning is None else last.reasoning
        text, calls = last.text + new.text, last.calls + new.calls
        messages[-1] = replace(last, text=text, reasoning=reasoning, calls=calls)
    else:
        messages.append(new)


def _text(content: str | list[Json], role: str) -> str:
    if isinstance(content, str):
        return content
    kinds = ("output_text", "refusal") if role == "assistant" else ("input_text", "input_image")
    for part in content:
        require(
            part["type"] in kinds,
            f"Invalid value: {part['type']!r}. "
            f"Supported values are: {' and '.join(map(repr, kinds))}.",
            param="input",
            code="invalid_value",
        )
    return "".join(
        image_url_seen(part["image_url"]) if part["type"] == "input_image" else part["text"]
        for part in content
    )
