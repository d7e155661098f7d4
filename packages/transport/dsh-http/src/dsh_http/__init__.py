"""The HTTP client, the choice of a proxy, and the certificates to trust."""

from dsh_http._client import Client, Response
from dsh_http._errors import HttpError, Wording
from dsh_http._proxies import Proxy, port_of, proxy_for, proxy_variable, read_proxy
from dsh_http._route import Route, route_to

__all__ = [
    "Client",
    "HttpError",
    "Proxy",
    "Response",
    "Route",
    "Wording",
    "port_of",
    "proxy_for",
    "proxy_variable",
    "read_proxy",
    "route_to",
]
