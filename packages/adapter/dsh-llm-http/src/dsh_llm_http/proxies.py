"""Released names for what is now in `dsh_http`."""

import dsh_http
from dsh_http import HttpError, Proxy, port_of, proxy_variable
from dsh_llm import LlmError

__all__ = ["Proxy", "port_of", "proxy_variable", "read_proxy"]


def read_proxy(variable: str) -> Proxy:
    try:
        return dsh_http.read_proxy(variable)
    except HttpError as error:
        raise LlmError.of(error.code, str(error)) from None
