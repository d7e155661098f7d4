"""The model seam: messages, requests, replies and adapters."""

from dsh_llm._messages import Block, Image, ImageRef, Message, Reasoning, Source, Text, ToolCall
from dsh_llm._models import REASONING_EFFORTS, Account, ModelInfo, check_effort
from dsh_llm._prices import Price, dollars
from dsh_llm._service import LLM_STREAM, Adapter, Llm, Streaming
from dsh_llm._streams import (
    CallConfig,
    Delta,
    Failure,
    LlmError,
    OnDelta,
    ReasoningDelta,
    Reply,
    Request,
    TextDelta,
    ToolCallDelta,
    ToolSpec,
    Usage,
)
from dsh_llm._tokens import fixed_tokens, message_tokens, text_tokens

__all__ = [
    "LLM_STREAM",
    "REASONING_EFFORTS",
    "Account",
    "Adapter",
    "Block",
    "CallConfig",
    "Delta",
    "Failure",
    "Image",
    "ImageRef",
    "Llm",
    "LlmError",
    "Message",
    "ModelInfo",
    "OnDelta",
    "Price",
    "Reasoning",
    "ReasoningDelta",
    "Reply",
    "Request",
    "Source",
    "Streaming",
    "Text",
    "TextDelta",
    "ToolCall",
    "ToolCallDelta",
    "ToolSpec",
    "Usage",
    "check_effort",
    "dollars",
    "fixed_tokens",
    "message_tokens",
    "text_tokens",
]
