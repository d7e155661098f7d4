"""A JSON-RPC 2.0 peer over byte streams. Either end may ask, answer and notify."""

from dsh_jsonrpc._errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    ConnectionLostError,
    RpcError,
)
from dsh_jsonrpc._framing import Framing
from dsh_jsonrpc._peer import Dialect, NotificationHandler, Peer, RequestHandler, connect

__all__ = [
    "INTERNAL_ERROR",
    "INVALID_PARAMS",
    "INVALID_REQUEST",
    "METHOD_NOT_FOUND",
    "PARSE_ERROR",
    "ConnectionLostError",
    "Dialect",
    "Framing",
    "NotificationHandler",
    "Peer",
    "RequestHandler",
    "RpcError",
    "connect",
]
