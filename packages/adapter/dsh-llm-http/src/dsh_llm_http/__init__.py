"""What the HTTP model adapters share.

A provider needs only the names here. `dsh_llm_http.wire` is for the authors of wires, and is not
loaded until the first request.
"""

from dsh_llm_http._adapter import HttpAdapter
from dsh_llm_http._catalogue import catalogued
from dsh_llm_http._settings import EndpointConfig, ModelConfig, SendReasoning, Vendor

__all__ = ["EndpointConfig", "HttpAdapter", "ModelConfig", "SendReasoning", "Vendor", "catalogued"]
