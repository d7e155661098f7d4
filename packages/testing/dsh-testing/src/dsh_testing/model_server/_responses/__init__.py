"""OpenAI's Responses wire."""

from dsh_testing.model_server._responses.request import read
from dsh_testing.model_server._responses.stream import fail, write

__all__ = ["fail", "read", "write"]
