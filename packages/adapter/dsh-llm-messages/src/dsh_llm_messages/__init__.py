"""The Messages wire of Anthropic and DeepSeek."""

from dsh_llm_messages._wire import MessagesWire

__all__ = ["MessagesWire"]
