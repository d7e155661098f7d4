"""What a server says, in the harness's terms."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dsh_agent import Agent
from dsh_attachments import MAX_IMAGES, AttachmentError, Attachments, Upload
from dsh_kernel import DshError
from dsh_llm import ImageRef
from dsh_mcp_resources import Contents
from dsh_tools import ToolResult


class Listed(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool


class Prompt(NamedTuple):
    name: str
    description: str
    arguments: Mapping[str, bool]
    """Their names, in order, and whether each is required."""


class Answer(NamedTuple):
    texts: Sequence[str]
    images: Sequence[str]
    """In base64."""
    is_error: bool


def answer_of(result: Mapping[str, Any]) -> Answer:
    blocks = result["content"]
    images = [block["data"] for block in blocks if block["type"] == "image"]
    texts = [_text_of(block) for block in blocks if block["type"] != "image"]
    if "structuredContent" in result:
        data = result["structuredContent"]
        said = [block["text"] for block in blocks if block.get("text")]
        if not (said and (data is None or _repeats(data, said))):
            label = "[structured] " if said else ""
            texts.append(label + json.dumps(data, ensure_ascii=False))
    return Answer(texts, images, result.get("isError", False))


def answer_of_prompt(result: Mapping[str, Any]) -> Answer:
    """Its turns become one message, so that a server puts no words into the model's mouth."""
    messages = result["messages"]
    has_roles = any(message["role"] != "user" for message in messages)
    texts, images = [], []
    for message in messages:
        if (block := message["content"])["type"] == "image":
            images.append(block["data"])
        else:
            texts.append(f"[{message['role']}] " * has_roles + _text_of(block))
    return Answer(texts, images, is_error=False)


def _repeats(data: object, texts: Sequence[str]) -> bool:
    """Most servers send the same as text too. SDKs wrap what is no object in one with one key."""
    values: list[object] = []
    for text in texts:
        try:
            values.append(json.loads(text))
        except (ValueError, RecursionError):
            values.append(text)
    inner = [*data.values()] if isinstance(data, dict) and len(data) == 1 else []
    forms = [values, list(texts), *values, *texts]
    return any(each in forms for each in (data, *inner))


def contents_of(part: Mapping[str, Any]) -> Contents:
    try:
        data = part["text"] if "text" in part else base64.b64decode(part["blob"] + "==")
    except ValueError:
        raise DshError("MCP_ERROR", f"{part['uri']} is not valid base64") from None
    return Contents(part["uri"], data, part.get("mimeType"))


def _text_of(block: Mapping[str, Any]) -> str:
    match block:
        case {"type": "text", "text": text}:
            return str(text)
        case {"resource": {"uri": uri, "text": text}}:
            return f"[{uri}]\n{text}"
        case {"resource": {"uri": uri} as blob}:
            return f"[{uri} holds {blob.get('mimeType', 'binary data')}, which cannot be shown.]"
        case {"type": "resource_link", "uri": uri, "name": name}:
            return f"[Resource {name}: {uri}]"
    return f"[A block of type {block['type']} cannot be shown.]"


async def result_of(answer: Answer, agent: Agent) -> ToolResult:
    """An image that cannot be shown becomes a note: the call has had its effects by now."""
    texts, store = list(answer.texts), agent.scope.find(Attachments)
    images: list[ImageRef] = []
    for data in answer.images:
        if store is None:
            texts.append("[An image cannot be shown: the profile has no attachments service.]")
        elif len(images) == MAX_IMAGES:
            texts.append(f"[An image is left out: at most {MAX_IMAGES} are shown.]")
        else:
            try:
                images.append(await store.save_image(Upload.from_base64(data)))
            except AttachmentError as error:
                texts.append(f"[An image cannot be shown: {error}]")
    text = "\n".join(texts) or ("See the image." if images else "(no output)")
    if answer.is_error:
        return ToolResult(f"Error: {text}", tuple(images), error_code="MCP_TOOL_ERROR")
    return ToolResult(text, tuple(images))
