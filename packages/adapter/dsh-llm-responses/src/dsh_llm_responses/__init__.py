"""The Responses wire of OpenAI and the servers that follow it."""

from dsh_llm_responses._wire import ResponsesWire

__all__ = ["ResponsesWire"]
