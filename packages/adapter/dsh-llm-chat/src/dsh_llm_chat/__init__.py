"""The Chat Completions wire of OpenAI and the servers that follow it."""

from dsh_llm_chat._wire import ChatWire

__all__ = ["ChatWire"]
